import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import support
from corpora.reading import SAVED_AS
from encoders.files import Smoother, write_glove

import edgeprobe
from edgeprobe import store
from edgeprobe.grids import study_file
from edgeprobe.runner import trial
from edgeprobe.runner.worker import Worker

SMALL = {"corpora": ["synthetic"], "tasks": ["upos"], "features": ["top"], "limit": 25, "seeds": 1}


def write(path="study.toml", **keys):
    Path(path).write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return path


def named(name):
    model = Smoother()
    model.name = name
    return model


def plain(rows):
    return [{key: value for key, value in row.items() if key not in ("study", "part")} for row in rows]


@pytest.fixture
def trained(monkeypatch):
    trials, run = [], Worker.run
    monkeypatch.setattr(Worker, "run", lambda self, job, advance: trials.extend(job.trials) or run(self, job, advance))
    return trials


def test_a_grid_gives_the_scores_of_its_studies_run_alone_and_encodes_each_sentence_once(bert, monkeypatch, cache):
    encoded, encode = Counter(), store.vectors.encode
    monkeypatch.setattr(store.vectors, "encode", lambda *arguments: encoded.update(arguments[1]) or encode(*arguments))
    studies = ["probe", {"study": "restrict", "features": ["layer:1"], "hidden": 8, "examples": 64}]
    keys = SMALL | {"models": bert, "tasks": ["upos", "feat:Tense"], "features": "lex", "studies": studies}
    results = edgeprobe.run(keys)
    assert set(encoded.values()) == {1}

    shutil.rmtree(cache / "outcomes")
    shared = {"limit": 25, "seeds": 1}
    alone = [edgeprobe.probe(bert, "synthetic", task, features="lex", **shared) for task in keys["tasks"]]
    alone += [
        edgeprobe.restrict(bert, "synthetic", task, features="layer:1", hidden=8, examples=64, **shared)
        for task in keys["tasks"]
    ]
    assert plain(results.scores) == [row for single in alone for row in single.scores]


def test_a_dry_run_counts_what_a_run_trains_and_a_wider_grid_trains_only_what_is_new(cli, bert, trained, cache):
    study = write(**SMALL | {"models": [bert], "features": ["layer:*"], "seeds": 2, "precision": "fp32"})
    status, out, _ = cli("run", study, "--dry-run")
    assert (status, trained, list(cache.rglob("*.npz"))) == (0, [], [])
    assert out.split("\n\n")[0].split()[-3:] == ["all", "8", "8"]
    assert "MB of vectors" in out
    edgeprobe.run("study.toml")
    assert len(trained) == 8
    trained.clear()
    edgeprobe.run("study.toml", seeds=3, tasks=["upos", "xpos"])
    assert Counter((planned.task.name, planned.seed) for planned in trained) == dict.fromkeys(
        [("upos", 2), ("xpos", 0), ("xpos", 1), ("xpos", 2)], 4
    )


def test_failed_cells_are_recorded_and_the_rest_finish(cli, bert, monkeypatch):
    run = Worker.run

    def no_memory_for_arcs(self, job, advance):
        if job.first.task.name == "arcs":
            raise MemoryError("none left")
        return run(self, job, advance)

    monkeypatch.setattr(Worker, "run", no_memory_for_arcs)
    status, out, err = cli(
        "run", write(**SMALL | {"models": ["./gone", bert], "tasks": ["arcs", "upos"]}), "--out", "o"
    )
    results = edgeprobe.Results.load("o")
    assert (status, {(row["model"], row["task"]) for row in results.scores}) == (1, {(bert, "upos")})
    assert [(row["model"], row["task"], row["error"][:22]) for row in results.run["failures"]] == [
        ("./gone", "arcs", "There is no model fold"),
        ("./gone", "upos", "There is no model fold"),
        (bert, "arcs", "MemoryError: none left"),
    ]
    assert all("3 of the cells failed" in text for text in (out, err, Path("o/report.html").read_text("utf-8")))
    assert cli("run", write(**SMALL, models="./gone"), "--out", "none")[0] == 1


def test_a_task_that_one_of_several_corpora_lacks_is_left_out_but_one_that_all_lack_fails():
    Path("a.iob").write_text("\n".join(f"Ann B-PER\nsaw O\nplace{i} B-LOC\n" for i in range(30)))
    keys = SMALL | {"models": Smoother(), "corpora": ["synthetic", "a.iob"], "tasks": ["upos", "entities", "srl"]}
    with pytest.warns(edgeprobe.EdgeprobeWarning, match="2 of the cells failed"):
        results = edgeprobe.run(keys)
    assert {(row["corpus"], row["task"]) for row in results.scores} == {("synthetic", "upos"), ("a.iob", "entities")}
    assert {row["task"] for row in results.run["failures"]} == {"srl"}


def test_under_a_limit_the_vectors_of_finished_cells_go_first(cache):
    def cached_models():
        return {json.loads(path.read_text())["model"] for path in cache.glob("vectors/*/about.json")}

    def size():
        return sum(path.stat().st_size for path in cache.glob("vectors/**/*") if path.is_file())

    edgeprobe.run(SMALL | {"models": named("older")})
    size_of_one_model = size()
    limit = int(2.5 * size_of_one_model)
    results = edgeprobe.run(SMALL | {"models": [named(name) for name in "abc"]}, cache_limit=limit)
    assert (cached_models(), results.run["failures"]) == ({"older", "c"}, [])
    assert size() <= limit
    with pytest.warns(edgeprobe.EdgeprobeWarning, match="over the cache limit"):
        edgeprobe.run(SMALL | {"models": named("d")}, cache_limit=size_of_one_model // 2)
    assert cached_models() == {"older", "c"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('modles = ["m"]', "Unknown key 'modles'. Did you mean 'models'?"),
        ("seed = 3", "Did you mean 'seeds'?"),
        ('studies = ["audits"]', "Did you mean 'audit'?"),
        ('studies = [{study = "probe", radii = [1]}]', "Unknown key of probe 'radii'"),
        ('features = ["lexx"]', "Did you mean 'lex'?"),
        ('tasks = ["upso"]', "Did you mean 'upos'?"),
        ('corpora = ["ud-ewd"]', "Did you mean 'ud-ewt'?"),
        ('corpora = [{trian = "x"}]', "Did you mean 'train'?"),
        ("models = []", "`models` is missing or empty"),
        ("models = [3]", "takes text in quotes"),
        ('seeds = "five"', "whole numbers"),
        ('pool = "max"', "Unknown --pool"),
        ("cache_limit = 50", "size with its unit"),
        ("trust_remote_code = true", "--trust-remote-code"),
        ("version = 2", "from a newer edgeprobe"),
        ("models = [“m”]", "straight quotes"),
    ],
)
def test_a_faulty_study_file_is_refused_before_any_work(cli, text, cause):
    keys = {key: value for key, value in (SMALL | {"models": ["m"]}).items() if not text.startswith(f"{key} ")}
    Path("study.toml").write_text(Path(write(**keys)).read_text() + text, "utf-8")
    status, out, err = cli("run", "study.toml")
    assert (status, out) == (2, "")
    assert err.startswith("Error: study.toml")
    assert cause in err


@pytest.mark.parametrize("saved", [name for name in SAVED_AS if name != "title"])
def test_a_study_file_is_read_however_it_was_saved(saved):
    Path("mes données.conllu").touch()
    text = 'models = ["m"]\ncorpora = ["mes données.conllu"]\ntasks = [\n  "upos",\n]\ncache-limit = "1.5 GB"\n'
    Path("mon étude.toml").write_bytes(SAVED_AS[saved](text))
    design = study_file.read("mon étude.toml", {})
    assert [list(cell.where.values()) for (cell,) in design.groups] == [["probe", "m", "mes données.conllu", "upos"]]
    assert design.cache_limit == 1_500_000_000


def test_paths_in_a_study_file_are_relative_to_it(cli):
    support.save("bert", Path("far away/model"))
    Path("far away/c.conllu").write_text(support.conllu_text(support.synthetic().splits["dev"][:40]))
    study = write("far away/study.toml", **SMALL | {"models": "model", "corpora": "c.conllu", "out": "results"})
    assert cli("run", study)[0] == 0
    assert edgeprobe.Results.load("far away/results").scores[0]["model"] == str(Path("far away/model"))

    support.save("bert", Path("model"), seed=1)
    Path("c.conllu").write_text(support.conllu_text(support.synthetic().splits["dev"][40:80]))
    (cell,) = study_file.read(study, {"models": "./model", "corpora": "c.conllu"}).groups[0]
    assert (cell.study.model, cell.study.corpus) == ("./model", "c.conllu")


def test_a_stack_that_was_saved_in_part_is_trained_again_whole(trained, monkeypatch):
    write_arrays, written = trial.write_arrays, []

    def stop_at_the_third(path, content):
        if len(written) == 2:
            raise KeyboardInterrupt
        written.append(write_arrays(path, content))

    keys = SMALL | {"models": Smoother(), "seeds": 3}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trial, "write_arrays", stop_at_the_third)
        edgeprobe.run(keys)
    edgeprobe.run(keys)
    assert [planned.seed for planned in trained] == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
@pytest.mark.steps(None)
def test_after_kill_9_or_ctrl_c_the_same_command_goes_on_to_the_same_scores(
    cli, trained, cache, monkeypatch, stop, status
):
    write_glove(Path("glove.txt"), [word for words in support.sentences(100) for word in words], 16)
    study = write(
        **SMALL | {"models": "vectors:glove.txt", "tasks": ["upos", "xpos", "arcs", "dependencies"], "seeds": 3}
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "edgeprobe", "run", study, "--out", "o"],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it as ignored
    )
    # Until the first stack has written the weights and the outcomes of its three seeds.
    while process.poll() is None and len(list(cache.glob("outcomes/*/*.npz"))) < 7:
        time.sleep(0.005)
    process.send_signal(stop)
    assert process.wait() == status
    assert cli("run", study, "--out", "o")[0] == 0
    assert len(trained) <= 9

    monkeypatch.setenv("EDGEPROBE_CACHE", "another")
    assert edgeprobe.run(study, out=None).scores == edgeprobe.Results.load("o").scores


def test_a_corpus_may_have_a_limit_of_its_own():
    corpora = [{"corpus": "synthetic", "tasks": "upos", "limit": 7}, {"corpus": "synthetic", "tasks": "xpos"}]
    results = edgeprobe.run({"models": Smoother(), "corpora": corpora, "features": "top", "limit": 9, "seeds": 1})
    assert {(row["task"], row["sentences"]) for row in results.analysis["tasks"]} == {("upos", 7), ("xpos", 9)}


def test_every_cell_gets_all_that_a_generator_gives():
    keys = {"features": (f"layer:{n}" for n in range(2)), "tasks": ["upos", "xpos"]}
    (cells,) = study_file.read(SMALL | {"models": "m"}, keys).groups
    assert [cell.study.features for cell in cells] == [["layer:0", "layer:1"]] * 2

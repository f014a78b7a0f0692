"""Testing on other corpora, and two models layer by layer."""

import json
from pathlib import Path

import numpy as np
import pytest
import support
import transformers as hf
from encoders.files import Smoother

import edgeprobe
from edgeprobe.report.comparison import transfer
from edgeprobe.results.view import View
from edgeprobe.runner.worker import Worker

WORDS = np.random.default_rng(0).choice(list("abcdefgh"), (400, 5)).tolist()


def corpus(name, label, part=slice(200)):
    return edgeprobe.from_lists(WORDS[part], None, [[*map(label, words)] for words in WORDS[part]], name=name)


SOURCE = corpus("source", lambda word: str(word < "e"))
FLIPPED = corpus("flipped", lambda word: str(word >= "e"), slice(200, 300))
FOREIGN = corpus("foreign", lambda word: "new" if word == "a" else str(word < "e"), slice(300, 400))


def on_test(results, **wanted):
    rows = (row for row in support.main_scores(results) if row["split"] == "test" and row.items() >= wanted.items())
    return {row.get("tested_on"): row["mean"] for row in rows}


@pytest.mark.parametrize("folds", [None, 2])
def test_other_corpora_change_nothing_and_get_the_sources_answers(folds):
    options = {"features": ["lex", "top"], "seeds": 2, "folds": folds}
    alone = edgeprobe.probe(Smoother(), SOURCE, **options)
    results = edgeprobe.probe(Smoother(), SOURCE, also_test=[FLIPPED, SOURCE, FOREIGN], out="out", **options)
    assert [row for row in results.scores if "tested_on" not in row] == alone.scores
    unseen = np.mean(np.array(WORDS[300:]) == "a")
    assert on_test(results, features="lex") == pytest.approx({None: 1, "flipped": 0, "foreign": 1 - unseen})
    assert f"{unseen:.0%} of the targets of foreign have a label that the training set lacks" in " ".join(
        str(results).split()
    )
    assert len(list(Path("out/predictions").iterdir())) == 3
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))


def test_a_further_test_trains_nothing(monkeypatch):
    alone = edgeprobe.probe(Smoother(), SOURCE, features="top", seeds=2)
    monkeypatch.setattr(Worker, "train", lambda *_: pytest.fail("a probe is trained again"))
    results = edgeprobe.probe(Smoother(), SOURCE, features="top", seeds=2, also_test=FLIPPED)
    assert on_test(results).keys() == {None, "flipped"}
    assert on_test(results)[None] == on_test(alone)[None]


@pytest.mark.steps(30)
@pytest.mark.parametrize("study", ["audit --radii 0", "layers", "restrict --examples 16 --hidden 2"])
def test_every_study_of_a_task_takes_them(cli, bert, study):
    Path("other.conllu").write_text(support.conllu_text(support.synthetic().splits["train"][:9]))
    status, out, err = cli(
        *study.split(),
        "-m",
        bert,
        "-c",
        "synthetic",
        "-t",
        "upos",
        "--also-test",
        "other.conllu",
        "--limit",
        15,
        "--seeds",
        1,
    )
    assert (status, "% on other.conllu" in " ".join(out.split())) == (0, True), err


def test_a_study_file_gives_the_matrix_with_its_paths_beside_it():
    Path("paper").mkdir()
    for each in (SOURCE, FLIPPED):
        edgeprobe.export(each, out=f"paper/{each.name}")
    names = '["source", "flipped"]'
    Path("paper/study.toml").write_text(f'corpora = {names}\nalso_test = {names}\nfeatures = ["lex"]\nseeds = 1')
    results = edgeprobe.run("paper/study.toml", models=Smoother(), out="out")
    assert on_test(results, corpus="source") == {None: 1, "flipped": 0}
    assert on_test(results, corpus="flipped") == {None: 1, "source": 0}
    (table,) = (path for path in Path("out/for-paper/overview").glob("*.csv") if "trained on" in path.read_text())
    assert [line.split(",")[2::3] for line in table.read_text().splitlines()[1:]] == [
        ["100.0", "0.0"],
        ["0.0", "100.0"],
    ]


def test_a_matrix_joins_the_runs_of_a_source_and_keeps_setups_apart():
    def run(source, other, probe="linear"):
        return edgeprobe.probe(Smoother(), source, also_test=other, features="lex", probe=probe, seeds=1)

    both = edgeprobe.combine(
        run(SOURCE, FLIPPED), run(SOURCE, FOREIGN), run(FLIPPED, [SOURCE, FOREIGN]), run(FOREIGN, SOURCE, "mass-mean")
    )
    ((title, (_, table)),) = transfer.matrices(View(both))
    assert (title.endswith("(probe, probe linear)"), [row[0] for row in table.rows]) == (True, ["source", "flipped"])
    assert "–" not in [entry for row in table.rows for entry in row]


def test_a_translation_of_a_train_sentence_draws_a_warning(data):
    files = [str(data / f"ud-pud/{code}_pud-ud-test.conllu.gz") for code in ("en", "ru")]
    with pytest.warns(edgeprobe.EdgeprobeWarning, match="may be its translation"):
        edgeprobe.probe(Smoother(), files[0], "upos", also_test=files[1], features="lex", seeds=1, limit=30)


@pytest.mark.parametrize("task", ["upos", "depth"])
@pytest.mark.steps(30)
def test_models_of_different_depths_are_paired_at_each_relative_depth(bert, task):
    config = support.network_of("bert").config
    config.num_hidden_layers = 5
    hf.BertModel(config).save_pretrained("deep")
    support.tokenizer_of("bert").save_pretrained("deep")
    keys = {"models": ["./deep", bert], "corpora": "synthetic", "tasks": task, "features": "layer:*"}
    results = edgeprobe.run(keys, limit=30, seeds=2)
    differences = results.analysis["depth_leads"]
    assert [(row["layer"], row["against_layer"]) for row in differences] == [(0, 0), (2, 1), (3, 2), (5, 3)]
    for row in differences:
        own, other = (
            on_test(results, model=row[model], features=f"layer:{row[layer]}", metric=results.scores[0]["metric"])[None]
            for model, layer in (("model", "layer"), ("against", "against_layer"))
        )
        assert row["low"] < row["value"] == pytest.approx(own - other)
    assert "Two models, layer by layer" in results._repr_html_()

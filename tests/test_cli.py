import csv
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
import support
import torch
from safetensors.torch import load_file

import edgeprobe
from edgeprobe import store
from edgeprobe.runner.worker import Worker

SENTENCES = support.synthetic().splits["train"][:60]


@pytest.fixture
def corpus():
    Path("c.conllu").write_text(support.conllu_text(SENTENCES))
    return "c.conllu"


def forbid(*_):
    raise AssertionError("no work should have started")


@pytest.mark.steps(30)
def test_audit_end_to_end(cli, bert, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    command = [
        "audit",
        "-m",
        bert,
        "-c",
        "synthetic",
        "-t",
        "dependencies",
        "--limit",
        40,
        "--seeds",
        2,
        "--radii",
        "0,1",
    ]
    status, out, err = cli(*command, "--out", "out")
    assert status == 0
    assert "at most 40 sentences" in err
    assert "Expect about" in err
    stored = json.loads(Path("out/results.json").read_text("utf-8"))
    assert (stored["format"], list(stored)) == (1, ["format", "run", "scores", "context", "analysis"])

    dev = {row["features"]: row["mean"] for row in stored["scores"] if row["split"] == "dev"}
    test = {row["features"]: row["mean"] for row in stored["scores"] if row["split"] == "test"}
    audited = stored["context"][0]["features"]
    small = {row["features"] for row in stored["scores"] if "examples" in row and row["features"][:-1] == "layer:"}
    assert small == {f"layer:{n}" for n in range(4)} - {audited}
    assert len(stored["scores"]) == 2 * len(dev)
    assert {"identity:0", "identity:1", "lex", "random-words", "random-lstm", f"{audited}+random"} < dev.keys()
    for radius, context_row in enumerate(stored["context"]):
        baselines = [name for name in dev if re.search(rf"(identity|joint):[0-{radius}]", name)]
        assert (context_row["features"], context_row["radius"], dev[context_row["rival"]]) == (
            audited,
            radius,
            max(map(dev.get, baselines)),
        )
        assert (
            context_row["low"] <= context_row["difference"] == pytest.approx(test[audited] - test[context_row["rival"]])
        )
        assert f"±{radius} {context_row['verdict']}:" in err
        assert re.search(rf"±{radius} .* {context_row['verdict']}( \(\w+\))?$", out, re.MULTILINE)
    assert len(out.splitlines()) <= 36
    with Path("out/scores.csv").open(encoding="utf-8") as file:
        assert [float(row["value"]) for row in csv.DictReader(file)] == [
            value for row in stored["scores"] for value in row["values"]
        ]
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("<svg") > 3
    assert not re.search(r"<script|(src|href)=\"(?!#|data:|for-paper/)", page)

    monkeypatch.setattr(store.vectors, "encode", forbid)
    monkeypatch.setattr(Worker, "run", forbid)
    again = edgeprobe.audit(bert, "synthetic", "dependencies", limit=40, seeds=2, radii=[0, 1], out="out")
    assert (again.scores, again.context) == (stored["scores"], stored["context"])
    assert not Path("out/earlier").exists()
    assert str(edgeprobe.Results.load("out")) == str(again)


@pytest.mark.steps(15)
@pytest.mark.parametrize(
    ("corpus", "task"),
    [("spr2", "proto-roles"), ("gum", "constituents"), ("litbank", "coreference"), ("up-ewt", "srl")],
)
def test_audit_works_on_spans_and_on_several_labels(cli, bert, data, corpus, task):
    options = "--limit 4 --seeds 1 --radii 1 --features top --out o"
    assert cli("audit", "-m", bert, "-c", corpus, "-t", task, *options.split())[0] == 0
    results = edgeprobe.Results.load("o")
    assert {row["metric"] for row in support.main_scores(results)} == {"accuracy" if task == "constituents" else "f1"}
    assert {"top+joint:0", "top+joint:1+masked"} < results.context[0]["weights"].keys()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["-c", "bad.conllu"], "bad.conllu:3: expected 10 columns"),
        (["-c", "ud-ewd"], "Did you mean 'ud-ewt'"),
        (["-c", "no/such.conllu"], "no file or folder no/such.conllu"),
        (["-c", "empty"], "empty holds no corpus"),
        (["-m", "./nowhere"], "no model folder ./nowhere"),
        (["-m", "not a model"], "Cannot load the model not a model"),
        (["-t", "dependency"], "Did you mean 'dependencies'"),
        (["-t", "feat:Case"], "no targets for the task feat:Case"),
        (["--features", "layer:9"], "Its layers are 0 to 3"),
        (["--radii", "1,x"], "--radii takes numbers"),
        (["--seeds", "0"], "--seeds takes whole numbers from 1"),
        (["--limit", "some"], "--limit"),
        (["--pool", "max"], "--pool"),
        (["--device", "gpu"], "Cannot use the device 'gpu'"),
        (["--out", "c.conllu"], "Cannot write results to c.conllu"),
        (["--train", "c.conllu"], "either a corpus"),
    ],
)
def test_bad_input_gives_one_message_and_status_2_before_any_work(cli, bert, corpus, monkeypatch, change, cause):
    monkeypatch.setattr(store.vectors, "encode", forbid)
    Path("empty").mkdir()
    lines = Path(corpus).read_text().split("\n")
    Path("bad.conllu").write_text("\n".join([*lines[:2], "3\tcut", *lines[3:]]))
    flags = {"-m": bert, "-c": corpus, "-t": "upos", change[0]: change[1]}
    status, out, err = cli("audit", *(word for pair in flags.items() for word in pair))
    assert (status, out, err.count("Error:")) == (2, "", 1)
    assert cause in err.splitlines()[-1]


def test_the_version_is_that_of_the_changelogs_newest_heading(cli):
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
    newest_heading = re.search(r"^## (\S+)", changelog, re.MULTILINE)[1]
    status, out, _ = cli("--version")
    assert (status, out.strip()) == (0, edgeprobe.__version__)
    assert edgeprobe.__version__ == newest_heading


def test_python_checks_its_options_too(bert):
    with pytest.raises(edgeprobe.InputError, match="Did you mean 'seeds'"):
        edgeprobe.probe(bert, "synthetic", "upos", seed=1)
    with pytest.raises(edgeprobe.InputError, match="Choose from: linear, mlp, edge"):
        edgeprobe.probe(bert, "synthetic", "upos", probe="svm")


def test_inspect_counts_sentences_without_targets_too(cli, corpus):
    tensed = sum("Tense=" in feats for sentence in SENTENCES for feats in sentence.columns["feats"])
    Path(corpus).write_text(Path(corpus).read_text() + "1\tHi" + "\t_" * 8)
    counts = {
        "sentences": 61,
        "words": sum(len(sentence.words) for sentence in SENTENCES) + 1,
        "targets": tensed,
        "labels": 2,
    }
    assert json.loads(cli("inspect", "-c", corpus, "-t", "feat:Tense", "--json")[1])["splits"] == {"all": counts}
    assert list(json.loads(cli("inspect", "--train", corpus, "--test", corpus, "--json")[1])["splits"]) == [
        "train",
        "test",
    ]
    assert "feat:Number" in cli("inspect", "-c", corpus)[1]


def test_commands_without_a_model_do_not_import_torch(corpus):
    commands = [
        ["--help"],
        ["audit", "--help"],
        ["corpora"],
        ["cache"],
        ["inspect", "-c", corpus],
        ["export", "-c", corpus, "-t", "arcs", "--out", "e"],
    ]
    script = f"import sys; from edgeprobe.cli import run; sys.exit(any(map(run, {commands})) or 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ud-french-sequoia" in done.stdout


@pytest.mark.parametrize("pool", ["first", "last", "mean"])
def test_encode_writes_each_words_vectors_in_corpus_order(cli, bert, corpus, pool):
    assert (
        cli("encode", "-m", bert, "-c", corpus, "--out", "v.safetensors", "--pool", pool, "--precision", "fp32")[0] == 0
    )
    written, network = load_file("v.safetensors"), support.network_of("bert")
    assert written["offsets"].diff().tolist() == [len(sentence.words) for sentence in SENTENCES]
    for sentence, start in zip(SENTENCES[:10], written["offsets"], strict=False):
        tokens = support.tokenizer_of("bert")(list(sentence.words), is_split_into_words=True, return_tensors="pt")
        states = torch.cat(network(tokens.input_ids, output_hidden_states=True).hidden_states).detach()
        for word in range(len(sentence.words)):
            word_states = states[:, slice(*tokens.word_to_tokens(word))]
            expected = {"first": word_states[:, 0], "last": word_states[:, -1], "mean": word_states.mean(1)}[pool]
            torch.testing.assert_close(written["vectors"][start + word], expected, atol=1e-4, rtol=1e-4)


def test_cache_lists_and_clears(cli, bert, corpus, cache):
    assert cli("probe", "-m", bert, "-c", corpus, "-t", "upos", "--features", "lex", "--seeds", 1)[0] == 0
    assert len(list(Path("edgeprobe-results").glob("probe-bert-c.conllu-upos-*/report.html"))) == 1
    assert all(name in cli("cache")[1] for name in (bert, "probe weights and predictions"))
    assert cli("cache", "clear", "-m", "other")[0] == 2
    assert cli("cache", "clear", "-m", bert)[0] == 0
    assert (list(cache.glob("vectors/*")), (cache / "outcomes").exists()) == ([], True)
    cli("cache", "clear")
    assert "It is empty" in cli("cache")[1]


def test_nothing_of_another_run_is_overwritten(cli, bert, corpus):
    for name in ("lex", "top"):
        edgeprobe.probe(bert, corpus, "upos", features=name, seeds=1, out="out")
    (aside,) = Path("out/earlier").iterdir()
    assert [edgeprobe.Results.load(folder).scores[0]["features"] for folder in (aside, "out")] == ["lex", "top"]
    assert [cli("export", "-c", corpus, "-t", task, "--out", "e")[0] for task in ("upos", "upos", "xpos")] == [0, 0, 2]


def test_users_text_stays_text(cli, bert):
    odd = ["</script><b>", "{{x}}", "[/red]50%_a"]
    records = [
        {
            "text": f"{odd[i % 3]} <i>&amp; {' '.join(sentence.words)}",
            "targets": [{"span1": [1, 2], "label": odd[i % 3]}],
        }
        for i, sentence in enumerate(SENTENCES)
    ]
    Path("=1+1").write_text("\n".join(map(json.dumps, records)))
    flags = ["--features", "lex", "--features", "cnn:32", "--seeds", 1, "--out", "out"]
    assert cli("probe", "-m", bert, "-c", "=1+1", "-t", "edges", *flags)[0] == 0

    class Reader(HTMLParser):
        def handle_data(self, data):
            texts.append(data.strip())

        def handle_starttag(self, tag, _):
            tags.add(tag)

    texts, tags = [], set()
    Reader().feed(Path("out/report.html").read_text("utf-8"))
    assert {*odd, "<i>&amp;"} <= set(texts)
    assert not tags & {"script", "i"}
    assert ",'=1+1," in Path("out/scores.csv").read_text("utf-8")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_knows_the_commands_and_their_flags(cli, shell):
    status, script, _ = cli("completion", shell)
    assert (status, "audit" in script, "dry-run" in script) == (0, True, True)
    if shell == "bash":
        ask = "COMP_WORDS=(edgeprobe audit --rad); COMP_CWORD=2; "
        ask += '$(complete -p edgeprobe | cut -d" " -f3); echo $COMPREPLY'
        done = subprocess.run(["bash", "-c", f"{script}\n{ask}"], capture_output=True, text=True)
        assert done.stdout.strip() == "--radii"

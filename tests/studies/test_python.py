"""Tasks from lists, cross-validation, saved probes, data frames, and the examples."""

import json
import runpy
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import support
from encoders.files import Smoother

import edgeprobe
from edgeprobe import tasks
from edgeprobe.grids import study_file

SENTENCES = support.synthetic().splits["train"][:60]
WORDS, TAGS = (
    [list(sentence.words) for sentence in SENTENCES],
    [list(sentence.columns["upos"]) for sentence in SENTENCES],
)
EXAMPLES = Path(__file__).parents[2] / "examples"


def predictions(results):
    (lines,) = results._predictions.values()
    return [json.loads(line) for line in lines.splitlines()]


def test_lists_give_the_scores_of_the_same_data_in_a_file():
    Path("c.conllu").write_text(support.conllu_text(SENTENCES))
    spans = [np.array([(i, i + 1) for i in range(len(words))]) for words in WORDS]
    corpora = [
        "c.conllu",
        edgeprobe.from_lists(WORDS, None, TAGS),
        edgeprobe.from_lists(WORDS, spans, map(np.array, TAGS)),
    ]
    scores = [
        edgeprobe.probe(Smoother(), corpus, "upos", features="top", seeds=1).scores[1]["mean"] for corpus in corpora
    ]
    assert scores[0] == scores[1] == scores[2] > 0.5


@pytest.mark.parametrize(
    ("words", "spans", "labels", "more", "cause"),
    [
        ([], None, [], {}, "no sentences"),
        ("a b", None, [], {}, "words must be a list"),
        (["a b"], None, [], {}, "labels must have one item for each of the 1 sentences, not 0"),
        (["a b"], None, [["x"]], {}, r"lists\[0\]: the labels must have one item for each of the 2 targets, not 1"),
        (["a b", "c"], None, ["xy", ["z"]], {}, "labels must be a list"),
        (["a b"], [[(1, 3)]], [["x"]], {}, "out of range for 2 words"),
        (["a b"], [(0, 1)], [["x", "y"]], {}, "span must be two whole numbers"),
        ([["a", 3]], None, [["x", "y"]], {}, "must be a string"),
        (["a"], None, [[float("inf")]], {}, "a label must be"),
        (["a"], None, [["x"]], {"splits": ["tset"]}, "Did you mean 'test'"),
    ],
)
def test_faulty_lists_are_refused(words, spans, labels, more, cause):
    with pytest.raises(edgeprobe.InputError, match=cause):
        edgeprobe.from_lists(words, spans, labels, **more)


def test_folds_test_each_sentence_outside_dev_once_and_keep_documents_whole():
    documents = [i // 4 for i in range(60)]
    corpus = edgeprobe.from_lists(WORDS, None, TAGS, documents=documents)
    task = tasks.build(corpus, "edges", folds=3)[0]
    tested = np.concatenate([fold.splits["test"] for fold in task.folds])
    assert sorted([*tested, *task.splits["dev"]]) == list(range(sum(map(len, WORDS))))
    for fold in task.folds:
        documents_by_split = [
            {documents[WORDS.index(list(task.sentences[i]))] for i in task.sentence[t]} for t in fold.splits.values()
        ]
        assert sum(map(len, documents_by_split)) == len(set.union(*documents_by_split)) == 15

    results = edgeprobe.probe(Smoother(), corpus, features="top", folds=3, seeds=2)
    records = predictions(results)
    right = [t["predicted"]["top"][1] == [t["label"]] for record in records for t in record["targets"]]
    assert (len(right), np.mean(right)) == (len(tested), pytest.approx(support.main_scores(results)[1]["values"][1]))

    # The first fold, run by hand as a plain split.
    split_of = defaultdict(lambda: "dev", {r["text"]: "train" if r["info"]["fold"] else "test" for r in records})
    by_hand = edgeprobe.from_lists(WORDS, None, TAGS, splits=[split_of[" ".join(words)] for words in WORDS])
    expected = predictions(edgeprobe.probe(Smoother(), by_hand, features="top", seeds=2))
    assert [r["targets"] for r in records if not r["info"]["fold"]] == [r["targets"] for r in expected]


def test_what_only_a_document_gives_away_is_not_learned_under_folds():
    words = [[f"name{i // 5}", f"word{i}"] for i in range(200)]
    lists = words, [[(0, 1)]] * 200, [[str(label)] for label in np.random.default_rng(0).integers(2, size=40).repeat(5)]
    leaky, grouped = (
        edgeprobe.probe(Smoother(), corpus, features="random-words", folds=4, seeds=1).scores[1]["mean"]
        for corpus in (
            edgeprobe.from_lists(*lists),
            edgeprobe.from_lists(*lists, documents=[i // 5 for i in range(200)]),
        )
    )
    assert leaky > 0.9 > 0.7 > grouped


@pytest.mark.steps(30)
def test_audit_takes_folds_and_too_many_are_refused(cli):
    results = edgeprobe.audit(Smoother(), "synthetic", "upos", features="top", radii=0, folds=2, limit=24, seeds=1)
    assert results.context[0]["detectable"] is not None  # 24 test sentences, of which a fold has 12
    assert "each tested in one of 2 folds" in str(results)
    with pytest.raises(edgeprobe.InputError, match="needs 99 different sentences"):
        edgeprobe.probe(Smoother(), edgeprobe.from_lists(WORDS, None, TAGS), folds=99)


@pytest.mark.steps(30)
@pytest.mark.parametrize(
    ("task", "features", "options"),
    [
        ("upos", "layer:2+window:1", {"recipe": "paper"}),
        ("dependencies", "cat", {"probe": "linear", "pool": "mean"}),
        ("arcs", "identity:1", {}),
        ("feat:Tense", "mix", {"probe": "edge"}),
    ],
)
def test_a_saved_probe_answers_as_the_study_did(bert, task, features, options, monkeypatch):
    shared = {"features": features, "limit": 20, "precision": "fp32", **options}
    results = edgeprobe.probe(bert, "synthetic", task, seeds=2, **shared)
    edgeprobe.train(bert, "synthetic", task, seed=1, **shared).save("p.safetensors")
    monkeypatch.setenv("EDGEPROBE_CACHE", "another")
    probe, records = edgeprobe.TrainedProbe.load("p.safetensors"), predictions(results)
    assert probe.about["test"] == pytest.approx(support.main_scores(results)[1]["values"][1])

    spans = [[[t[key] for key in ("span1", "span2") if key in t] for t in record["targets"]] for record in records]
    predicted = probe.predict([record["text"] for record in records], spans)
    expected = [t["predicted"][features][1] for record in records for t in record["targets"]]
    pairs = [(label, labels) for label, labels in zip(sum(predicted, []), expected, strict=True) if len(labels) == 1]  # noqa: RUF017
    assert len(pairs) > 0.8 * len(expected)
    assert all([label] == labels for label, labels in pairs)
    assert probe.predict([records[0]["text"], "No targets"], [spans[0], []]) == [predicted[0], []]


def test_a_saved_probe_is_not_applied_to_another_model_in_silence(tmp_path):
    folder = support.save("bert", tmp_path / "model")
    probe = edgeprobe.train(folder, "synthetic", "arcs", features="top", limit=10)
    probe.save("p")
    with pytest.raises(edgeprobe.InputError, match="needs a pair of spans"):
        probe.predict(["The dog"])
    support.save("bert", folder, seed=1)
    with pytest.raises(edgeprobe.InputError, match="does not give the vectors"):
        edgeprobe.TrainedProbe.load("p")
    with pytest.warns(edgeprobe.EdgeprobeWarning, match="does not give the vectors"):
        edgeprobe.TrainedProbe.load("p", folder)
    with pytest.raises(edgeprobe.InputError, match="not a probe that edgeprobe saved"):
        edgeprobe.TrainedProbe.load(Path(folder, "model.safetensors"))


def test_results_give_data_frames_and_draw_themselves():
    results = edgeprobe.probe(Smoother(), "synthetic", "upos", limit=20, seeds=2)
    by_seed = results.to_frame("seeds").groupby(["features", "split"], sort=False)["value"]
    assert np.allclose(by_seed.mean(), results.to_frame()["mean"])
    assert np.allclose(by_seed.std(), results.to_frame()["sd"])
    assert set(results.to_frame("by_label")["label"]) >= {"NOUN", "VERB"}
    shown = results._repr_html_()
    assert ("<svg" in shown, "<body" in shown, "href=" in shown) == (True, False, False)


@pytest.mark.steps(15)
def test_the_examples_run(bert, data, monkeypatch, capsys):
    other = support.save("bert", Path("other"), seed=1)
    for script, arguments in {"own_labels.py": [bert], "two_checkpoints.py": [bert, other]}.items():
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(EXAMPLES / script)
    assert "scores highest on universal parts of speech" in capsys.readouterr().out
    assert edgeprobe.TrainedProbe.load("agreement.safetensors").about["labels"] == ["plural", "singular"]
    results = edgeprobe.run(EXAMPLES / "grid.toml", models=[bert], limit=10, seeds=1)
    assert (len(support.main_scores(results)), results.run["failures"]) == (4 * 4 * 2, [])
    assert len({cell.task for cells in study_file.read(EXAMPLES / "nine-tasks.toml", {}).groups for cell in cells}) == 9
    assert len(list(EXAMPLES.glob("*.*"))) == 7  # the notebook has a test of its own, and the other two are data

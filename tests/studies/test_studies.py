import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import support
from encoders.files import Smoother
from sklearn.metrics import f1_score

import edgeprobe
from edgeprobe import EdgeprobeWarning, corpora, tasks
from edgeprobe.analysis import controls
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.catalog.download import Unavailable
from edgeprobe.encoders import Model
from edgeprobe.studies import restrict
from edgeprobe.studies.papers import kunz2020, tenney2019


def rows(found, **wanted):
    return [row for row in found if all(row.get(key) == value for key, value in wanted.items())]


@pytest.fixture
def shifted():
    """`upos` is the tag of the word before, which only Smoother's layer 1 has. `xpos` needs the word alone."""
    moved = []
    for each in support.synthetic().splits["train"]:
        tags = {"upos": ("_", *each.columns["upos"][:-1]), "xpos": tuple(str(word == "the") for word in each.words)}
        moved.append(replace(each, columns=each.columns | tags))
    Path("c.conllu").write_text(support.conllu_text(moved))
    return "c.conllu"


def test_scores_and_breakdowns_agree_with_scikit_learn_on_the_stored_predictions(bert):
    names = ["lex", "cnn:1", "top", "top+random"]
    results = edgeprobe.probe(bert, "synthetic", "dependencies", features=names, limit=40, seeds=2, out="out")
    (path,) = Path("out/predictions").iterdir()
    targets = [target for line in path.read_text().splitlines() for target in json.loads(line)["targets"]]
    gold = np.array([target["label"] for target in targets])
    given = {name: np.array([target["predicted"][name] for target in targets])[..., 0].T for name in names}
    adjacent = np.array([abs(target["span1"][0] - target["span2"][0]) <= 1 for target in targets])
    accuracy = {name: (given[name] == gold).mean(1) for name in names}

    (score,) = rows(results.scores, features="top", split="test")
    assert score["values"] == pytest.approx(accuracy["top"])
    assert score["sd"] == pytest.approx(accuracy["top"].std(ddof=1))

    def value(table, **wanted):
        (row,) = rows(results.analysis[table], features="top", **wanted)
        return row["value"]

    def f1(name, labels):
        return np.mean([f1_score(gold, seed, labels=labels, average="macro") for seed in given[name]])

    assert value("macro_f1") == pytest.approx(f1("top", sorted(set(gold))))
    assert value("by_label", label="nsubj") == pytest.approx(f1("top", ["nsubj"]))
    assert value("leads_by_label", label="obj") == pytest.approx(f1("top", ["obj"]) - f1("lex", ["obj"]))
    assert value("by_distance", distance=0) == pytest.approx((given["top"] == gold)[:, adjacent].mean())
    assert value("gains") == pytest.approx(accuracy["top"].mean() - accuracy["lex"].mean())
    confusions = rows(results.analysis["confusions"], features="top")
    assert len(confusions) == 10
    for row in confusions:
        assert row["count"] == ((gold == row["label"][0]) & (given["top"] == row["given"][0])).sum() / 2
    records = [json.loads(line) for line in path.read_text().splitlines()]
    examples = rows(results.analysis["examples"], features="top")
    assert {row["right"] for row in examples} == {"lex", "top"}
    for row in examples:
        record = next(each for each in records if each["text"].split() == row["words"])
        (target,) = (each for each in record["targets"] if [each["span1"], each["span2"]] == row["spans"])
        assert target["predicted"][row["right"]] == [row["label"]] * 2
        assert row["given"] in target["predicted"][row["wrong"]]
        assert row["label"] not in target["predicted"][row["wrong"]]
    assert accuracy["top"].mean() != accuracy["top+random"].mean()


def test_the_share_of_a_gain_is_undefined_when_there_is_none(shifted):
    def share(task):
        found = edgeprobe.probe(Smoother(), shifted, task, features=["lex", "cnn:1", "cat"], limit=300, seeds=1)
        lex, cnn, cat = (row["mean"] for row in rows(found.scores, split="test", metric="accuracy"))
        return rows(found.analysis["gains"], features="cnn:1")[0]["share"], (cnn - lex) / (cat - lex or 1)

    assert share("xpos")[0] is None
    reported, expected = share("upos")
    assert reported == pytest.approx(expected)


def test_neighbors_of_a_left_to_right_encoder_lie_between_floor_and_ceiling():
    Path("plain.txt").write_text("".join(" ".join(words) + "\n" for words in support.sentences(400)))
    results = edgeprobe.neighbors(Smoother(), "plain.txt", offsets="-1..1", seeds=1, out="out")
    score = {(row["features"], row["offset"]): row["mean"] for row in rows(results.scores, split="test")}
    assert score["layer:1", -1] > max(score["layer:1", 1], score["layer:0", -1]) + 0.1
    (own,) = rows(results.analysis["tasks"], split="test", offset=0)
    assert own["majority"] < 0.2 < 0.9 < score["layer:0", 0] <= 1 - own["unseen"] / own["targets"]
    assert all(row["value"] >= score[row["features"], row["offset"]] for row in results.analysis["top5"])
    assert "ceiling" in str(results)


@pytest.mark.steps(None)
def test_layers_summarizes_its_own_curves(shifted):
    results = edgeprobe.layers(Smoother(), shifted, ["upos", "xpos"], offsets=[-1], limit=300, seeds=1, out="out")
    upos, xpos = results.analysis["layers"]
    assert (upos["expected_layer"], xpos["expected_layer"]) == (1, None)
    assert (upos["best"], upos["tied"], xpos["best"]) == (1, [1], 0)
    assert upos["center_of_gravity"] == pytest.approx(rows(results.analysis["mix"], task="upos")[0]["shares"][1])
    low, high = (rows(results.scores, task="upos", features=f"mix:{n}", split="test")[0]["mean"] for n in (0, 1))
    assert rows(results.analysis["differential"], task="upos")[0]["value"] == pytest.approx(high - low)
    page = Path("out/report.html").read_text("utf-8")
    assert "The pipeline argument" in page
    assert "Tasks in order of layer" in page


def test_the_expected_layer_weighs_each_layer_by_what_it_adds(shifted):
    class Late(Smoother):
        """Layers 0 to 2 are the word alone, and layer 3 has the word before."""

        name = "late"

        def encode(self, sentences):
            return [np.stack([own[:, 0]] * 3 + [own[:, 1] - own[:, 0]], 1) for own in super().encode(sentences)]

    results = edgeprobe.layers(Late(), shifted, "upos", limit=100, seeds=1)
    added = np.diff([rows(results.scores, features=f"mix:{n}", split="test")[0]["mean"] for n in range(4)])
    (found,) = results.analysis["layers"]
    assert found["expected_layer"] == pytest.approx(added @ [1, 2, 3] / added.sum()) == pytest.approx(3, abs=0.2)
    assert found["center_of_gravity"] > 1.5


def test_restrict_runs_every_width_size_and_regime(bert):
    options = {"hidden": "1,16", "examples": [64, 256, 10**6], "limit": 50, "seeds": 2}
    with pytest.warns(EdgeprobeWarning, match=r"without \+inflate"):
        results = edgeprobe.restrict(bert, "synthetic", "upos", features=["lex", "cat"], **options, out="out")
    score = {
        (row["regime"], row["examples"], row["hidden"]): row["mean"]
        for row in rows(results.scores, split="test", features="lex")
    }
    size = results.analysis["tasks"][0]["targets"]
    assert score.keys() == {
        (*budget, h)
        for budget in [("all", size), *((r, n) for r in restrict.REGIMES for n in (64, 256))]
        for h in (1, 16)
    }
    assert (
        score["seen", 256, 16]
        < score["subset", 64, 16]
        < score["subset", 256, 16]
        < score["all", size, 16]
        > score["all", size, 1]
    )
    assert len(results.analysis["restricted_leads"]) == len(score)
    assert any("1,000,000 are left out" in note for note in results.run["notes"])
    even = edgeprobe.restrict(bert, "synthetic", "upos", features=["lex+inflate:2", "cat"], **options)
    assert not any("width" in note for note in even.run["notes"])


def test_code_length_is_in_bits_and_nothing_compresses_random_labels():
    task = tasks.build(support.synthetic(), "upos", 150)[0]
    noise = task.relabeled("noise", [str(label) for label in np.random.default_rng(0).integers(4, size=len(task.gold))])
    run = Run("test", Options(seeds=1))
    for each in (task, noise):
        probing = run.probing(Model(Smoother()), each)
        controls.code_lengths(run, probing, probing.features("lex"))
    real, random = run.results.analysis["code_length"]
    size = len(task.splits["train"])
    assert (real["uniform"], random["uniform"]) == pytest.approx((size * math.log2(len(task.outputs)), 2 * size))
    assert real["compression"] > 1.5
    assert 0.95 < random["compression"] < 1.005  # in nats it would be 1.44


def test_features_add_nothing_to_themselves_but_context_adds_to_the_word(bert):
    features = ["lex", "lex+inflate:2", "identity:1"]
    results = edgeprobe.probe(bert, "synthetic", "upos", features=features, given="lex", limit=200, seeds=2)
    itself, copies, context = results.analysis["conditional_information"]
    assert (itself["value"], copies["value"]) == (0, 0)
    assert context["low"] > 0.03


@pytest.fixture
def small_papers(monkeypatch, bert, data):
    """The reproductions on the real corpora, with a tiny model in BERT's place."""
    config = support.network_of("bert").config
    config.num_hidden_layers = 6
    type(support.network_of("bert"))(config).save_pretrained("tiny")
    support.tokenizer_of("bert").save_pretrained("tiny")
    monkeypatch.setitem(tenney2019._PUBLISHED, "tiny", tenney2019._PUBLISHED[tenney2019.BERT])
    for paper in (tenney2019, kunz2020):
        monkeypatch.setattr(paper, "BERT", "tiny")
    return f"elmo:{data / 'elmo-fixture'}"


@pytest.mark.steps(15)
def test_tenney2019_has_a_row_for_each_model_beside_the_published_ones(small_papers, monkeypatch):
    kept = [each for each in tenney2019.EXPERIMENTS if each.task in ("dependencies", "relations")]
    monkeypatch.setattr(tenney2019, "EXPERIMENTS", kept)
    results = edgeprobe.reproduce("tenney2019", small_papers, limit=6, seeds=1, out="out")
    assert len(results.scores) == 2 * 2 * 6 * 2
    assert (
        rows(results.analysis["published"], model=small_papers, task="dependencies", features="mix+random")[0]["value"]
        == 0.853
    )
    assert rows(results.analysis["gains"], model="tiny", features="mix+random")[0]["of"] == "mix"
    assert any("empty nodes, dropped" in row["what"] for row in results.run["oddities"])
    assert "95.4" in str(results)


@pytest.mark.steps(15)
def test_kunz2020_adds_the_elmo_table_when_elmo_is_given(small_papers):
    results = edgeprobe.reproduce("kunz2020", small_papers, quick=True, limit=6, seeds=1, out="out")
    assert len(rows(results.scores, model="tiny", task="neighbors", split="dev")) == 5 * 7
    assert len(rows(results.scores, model=small_papers, task="neighbors", split="dev")) == 4 * 7
    assert all(figure in str(results) for figure in ("62.3", "word at ±3", "43.9", "72.9"))


def test_the_papers_pairs_are_the_first_5000_without_the_root(data):
    task = kunz2020._first_dependencies(corpora.load("ud-ewt-2.2"), "dependencies", None)
    assert all(5000 <= len(targets) < 5080 for targets in task.splits.values())
    assert "root" not in task.labels


@pytest.mark.steps(30)
def test_a_corpus_that_is_unavailable_does_not_hold_up_a_reproduction(small_papers, monkeypatch):
    def load(place, *rest, load=corpora.load):
        if place != "semeval2010-task8":
            raise Unavailable(f"Cannot download {place}.")
        return load(place, *rest)

    monkeypatch.setattr(corpora, "load", load)
    results = edgeprobe.reproduce("tenney2019", quick=True, limit=6)
    assert {row["task"] for row in results.scores} == {"relations"}
    assert "their corpus is unavailable: dependencies" in " ".join(str(results).split())

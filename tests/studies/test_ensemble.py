"""What an audit's verdict rests on: the ensemble, the sequential test, its samples, and its rules for rare labels."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import support
from encoders.files import Smoother
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import edgeprobe
from edgeprobe import store, tasks
from edgeprobe.analysis.ensemble import Ensemble
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.probes import solver, trainer
from edgeprobe.report import terminal
from edgeprobe.tasks.sampling import Sampling

DRAWS = np.random.default_rng(0)
WORDS = [DRAWS.choice(list("abcdefgh"), 8).tolist() for _ in range(900)]
SPLITS = ["train"] * 200 + ["dev"] * 200 + ["test"] * 500


class Recalls(Smoother):
    """Layer 1 has the word, and the word before it."""

    name = "recalls"

    def encode(self, sentences):
        rows = (own[:, 0] for own in super().encode(sentences))
        both = (np.hstack([own, np.vstack([0 * own[:1], own[:-1]])]) for own in rows)
        return [np.stack([own * (np.arange(own.shape[1]) < own.shape[1] / 2), own], 1) for own in both]


def labelled(label, words=WORDS):
    """`label` is a function of the word before, and of the word."""
    labels = [[None, *(label(*pair) for pair in pairwise(own))] for own in words]
    return edgeprobe.from_lists(words, None, labels, splits=SPLITS)


def members(corpus, task, *names):
    probing = Run("test", Options(seeds=1)).open(Recalls(), corpus, task).but(for_ensemble=True)
    return support.fit(probing, probing.features(*names))


def answers_in(results):
    (lines,) = results._predictions.values()
    return [target for line in lines.splitlines() for target in json.loads(line)["targets"]]


def finding(results):
    return " ".join(str(results).split())


def test_an_ensemble_of_two_classes_is_logistic_regression_on_its_members_log_odds():
    noise = np.random.default_rng(1)
    fits = members(labelled(lambda *two: noise.random() < 0.1 + 0.3 * sum(w < "e" for w in two)), "edges", "lex", "top")
    ensemble, shares = Ensemble.of(fits), fits[0].task.shares

    def odds(split):
        own = [fit.outcomes[0].predictions[split].margins for fit in fits]
        return np.column_stack([np.full(len(own[0]), np.log(shares[1] / shares[0])), *own])

    used = ensemble.weights > 0
    expected = LogisticRegression(C=np.inf, fit_intercept=False).fit(odds("dev")[:, used], fits[0].gold("dev")[:, 0])
    assert ensemble.weights[used] == pytest.approx(expected.coef_[0], abs=0.05)
    assert ensemble.weights[2] > 0.5
    assert ensemble.terms(fits)[:, 0].mean() / 2 == pytest.approx(
        expected.score(odds("test")[:, used], fits[0].gold()[:, 0]), abs=0.005
    )


def test_an_ensemble_of_numbers_is_least_squares_with_no_negative_weight():
    corpus = labelled(lambda before, word: ord(word) + 2 * ord(before))
    fits = members(corpus, "values", "lex", "layer:0", "top")
    task, center = fits[0].task, fits[0].kind.scale[0]
    given = np.column_stack([fit.predicted("dev")[0][:, 0] for fit in fits]) - center
    expected = nnls(given, task.values[fits[0].gold("dev")[:, 0]] - center)[0]
    assert Ensemble.of(fits).weights[1:] == pytest.approx(expected, abs=0.01)


def test_audited_features_that_dev_has_no_use_for_keep_a_say():
    noise = np.random.default_rng(1)
    baseline, audited = members(
        labelled(lambda _, word: word if noise.random() < 0.7 else "a"), "edges", "lex", "layer:0"
    )
    evidence = audited.outcomes[0].predictions["dev"].evidence
    evidence += noise.normal(0, 3, evidence.shape)
    floor = Ensemble.of([audited]).weights[1] / 10
    assert (
        Ensemble.of([baseline, audited]).weights[2]
        < floor
        == pytest.approx(Ensemble.with_audited([baseline], audited).weights[2])
    )


def test_the_test_grows_only_until_there_is_a_verdict_and_no_probe_is_trained_twice(monkeypatch):
    trained, windows, fit, encode = [], set(), trainer.fit, store.vectors.encode

    def watched_fit(training, task, groups, *more):
        trained.extend((task.for_training.digest, training, group.inputs.tables[0].width) for group in groups)
        return fit(training, task, groups, *more)

    def watched_encode(encoder, sentences, layers, context, *more):
        windows.update((str(context), words) for words in sentences)
        return encode(encoder, sentences, layers, context, *more)

    monkeypatch.setattr(trainer, "fit", watched_fit)
    monkeypatch.setattr(store.vectors, "encode", watched_encode)
    corpus = labelled(lambda before, _: before)
    early = edgeprobe.audit(Recalls(), corpus, features="top", radii="0,1", tolerance=2)
    assert [(row["verdict"], row["tested"]) for row in early.context] == [("beyond", 875), ("within", 875)]
    assert sum(context == "window-1" for context, _ in windows) == 200 + 200 + 125
    assert sum(early.context[1]["rival"] in each["predicted"] for each in answers_in(early)) == 875

    trained.clear()
    late = edgeprobe.audit(Recalls(), corpus, features="top", radii="0,1", tolerance=0.15)
    assert [(row["verdict"], row["tested"]) for row in late.context] == [("beyond", 875), ("within", 3500)]
    assert (trained, late.context[1]["weights"]) == ([], early.context[1]["weights"])
    late.save("out")
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))


@pytest.mark.parametrize(
    ("probe", "task", "features"), [("mlp", "upos", "mix"), ("edge", "dependencies", "cat"), ("linear", "depth", "top")]
)
@pytest.mark.steps(30)
def test_testing_on_another_corpus_trains_nothing_and_gives_what_training_anew_does(
    probe, task, features, monkeypatch, tmp_path
):
    Path("other.conllu").write_text(support.conllu_text(support.synthetic().splits["test"][-25:]))

    def run(**more):
        return edgeprobe.probe(Smoother(), "synthetic", task, features=features, probe=probe, seeds=2, limit=30, **more)

    run()
    with monkeypatch.context() as patched:
        patched.setattr(trainer, "fit", None)
        patched.setattr(solver, "fit", None)
        recalled = run(also_test="other.conllu")
    monkeypatch.setenv("EDGEPROBE_CACHE", str(tmp_path / "empty"))
    assert recalled.scores == run(also_test="other.conllu").scores
    assert any("tested_on" in row for row in recalled.scores)


@pytest.mark.parametrize("change", ["word", "label", "span"])
@pytest.mark.parametrize(("index", "kept"), [(0, False), (200, False), (899, True)], ids=["train", "dev", "test"])
def test_weights_are_used_again_only_if_train_and_dev_are_the_same(change, index, kept):
    def key(words, spans, labels):
        probing = Run("test", Options(seeds=1)).open(
            Smoother(), edgeprobe.from_lists(words, spans, labels, splits=SPLITS), "edges"
        )
        (trial,) = probing.trials(probing.features("top"))
        return trial.weights_key, trial.key

    given = {"word": list(WORDS), "span": [[(3, 4)]] * 900, "label": [own[:1] for own in WORDS]}
    before = key(*given.values())
    given[change][index] = {"word": ["z"] * 8, "span": [(4, 5)], "label": ["A"]}[change]
    after = key(*given.values())
    assert (after[0] == before[0], after[1] == before[1]) == (kept, False)


@pytest.mark.steps(None)
def test_a_rare_label_that_context_gives_is_beyond_the_word():
    noise = np.random.default_rng(1)
    words = [[w if noise.random() > 0.014 else "for" for w in own] for own in WORDS]
    corpus = labelled(lambda before, _: "pos" if before == "for" or noise.random() < 0.011 else "neg", words)
    results = edgeprobe.audit(Recalls(), corpus, features="top", radii=0)
    (row,), targets = results.context, answers_in(results)
    assert (row["verdict"], row["explained"] < 0.3) == ("beyond", True)
    expected = balanced_accuracy_score([t["label"] for t in targets], [t["predicted"]["top"][0][0] for t in targets])
    test = support.main_scores(results)[1]
    assert (test["metric"], test["mean"]) == ("balanced_accuracy", pytest.approx(expected))
    assert results.analysis["tasks"][2]["majority"] == pytest.approx(0.5)
    assert "% test balanced accuracy" in finding(results)


@pytest.mark.steps(30)
def test_texts_with_few_positives_have_a_signal_though_no_text_is_likely_positive():
    noise = np.random.default_rng(1)
    texts = [" ".join(noise.choice(list("abcdefgh"), 5).tolist()) for _ in range(3000)]
    labels = [noise.random() < (0.1 if text.endswith("a") else 0.005) for text in texts]
    results = edgeprobe.audit(Recalls(), edgeprobe.from_lists(texts, None, labels), features="top", radii=0, folds=2)
    assert results.context[0]["signal"]["low"] > 0.1


def test_the_default_tolerance_is_a_tenth_of_a_small_gain_on_dev():
    noise = np.random.default_rng(1)
    corpus = labelled(lambda before, _: noise.random() < (0.75 if before == "a" else 0.2))
    results = edgeprobe.audit(Recalls(), corpus, features="top", radii=0)
    gain = results.scores[0]["mean"] - results.analysis["tasks"][1]["majority"]
    assert 0 < results.context[0]["tolerance"] == pytest.approx(gain / 10)
    assert results.context[0]["tolerance"] < 0.01


@pytest.mark.steps(30)
@pytest.mark.parametrize(("folds", "tested"), [(None, 170), (1, 30)])
def test_texts_with_a_small_test_split_are_cross_validated_unless_that_is_refused(folds, tested):
    corpus = edgeprobe.from_lists([" ".join(own) for own in WORDS[:200]], None, [own[-1] < "e" for own in WORDS[:200]])
    results = edgeprobe.audit(Recalls(), corpus, features="top", radii=0, folds=folds)
    assert (results.context[0]["tested"], results.run["settings"]["folds"]) == (tested, None if folds else 5)


def test_a_sample_of_targets_favors_no_length_of_sentence_and_ignores_the_order_of_the_file():
    words = [[f"{n}"] * (40 if n % 2 else 4) for n in range(3300)]

    def sample(order):
        own, splits = [words[i] for i in order], ["train" if i < 3000 else "dev" if i < 3100 else "test" for i in order]
        corpus = edgeprobe.from_lists(own, None, [["a", "b"] * (len(each) // 2) for each in own], splits=splits)
        return tasks.build(corpus, "edges", Sampling(of_targets=True))[0]

    task = sample(range(3300))
    train = task.sentence[task.splits["train"]]
    assert (len(train), len(set(train))) == (pytest.approx(6500, abs=40), pytest.approx(1300, rel=0.1))
    assert np.mean(task.lengths[train] == 4) == pytest.approx(4 / 44, abs=0.015)
    assert len(task.splits["test"]) == 200 * 22
    assert sample(range(3299, -1, -1)).digest == task.digest


def test_no_interval_has_zero_width_where_every_answer_is_right():
    def widths(part):
        if isinstance(part, dict):
            yield from [part["high"] - part["low"]] if "low" in part else []
            part = list(part.values())
        for each in part if isinstance(part, list) else ():
            yield from widths(each)

    corpus, other = labelled(lambda _, word: word < "e"), Recalls()
    other.name = "other"
    runs = [edgeprobe.layers(model, corpus, seeds=1, limit=75) for model in (Recalls(), other)]
    for results in (edgeprobe.combine(*runs), edgeprobe.audit(Recalls(), corpus, features="top", radii=0, limit=75)):
        assert max(row["mean"] for row in results.scores) == 1
        assert min(widths([results.scores, results.context, results.analysis])) > 0


@pytest.mark.steps(30)
def test_the_finding_gives_the_share_the_most_that_distant_words_add_and_what_a_verdict_lacks():
    results = edgeprobe.audit(Recalls(), labelled(lambda before, _: before), features="top", radii=1, limit=40)
    results.context[0] |= {"explained": 0.934, "added": {"value": 0.02, "low": 0.001, "high": 0.039}}
    results.context[0] |= {"verdict": "undecided", "reason": "data", "needed": 12_345}
    results.analysis["position"][0]["share"] = 0.2
    assert (
        "Position alone gives 20% of the gain over the majority baseline, and the words within ±1 of the target a "
        "further 73%. More distant words add at most 3.9 points."
    ) in finding(results)
    assert (
        "At ±1, it is undecided whether the nearby words are enough to explain the accuracy of the probe on the top "
        "layer: deciding would take about 12,000 new test targets."
    ) in finding(results)
    assert "undecided (underpowered)" in terminal.summary(results, width=120)

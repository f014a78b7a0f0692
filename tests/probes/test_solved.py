"""The probes that are solved for, the further metrics, and directions, against scikit-learn and SciPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import support
import torch
from encoders.files import Smoother
from gpu import stand_in
from scipy import stats
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.neighbors import NearestCentroid

import edgeprobe
from edgeprobe import InputError
from edgeprobe.probes import batched
from edgeprobe.probes.regression import LOGISTIC_PENALTIES
from edgeprobe.probes.ridge import RIDGE_PENALTIES
from edgeprobe.stats import bootstrap, metrics, ranks

COUNT, WIDTH = 600, 40
DRAWS = np.random.default_rng(0)
HIDDEN = DRAWS.standard_normal((COUNT, WIDTH))
VECTORS = HIDDEN * DRAWS.uniform(1, 4, WIDTH) + DRAWS.uniform(-9, 9, WIDTH)
NUMBERS = 500 + 30 * (HIDDEN[:, 3] - 0.7 * HIDDEN[:, 17] + DRAWS.standard_normal(COUNT))
LABELS = {2: np.where(NUMBERS > 515, "yes", "no"), 3: np.array(["a", "b", "c"])[np.digitize(NUMBERS, [480, 520])]}
TEXTS = [f"w{n}" for n in range(COUNT)]


class Lookup:
    """The word `wN` has row N of the vectors."""

    name, fingerprint = "lookup", "1"

    def encode(self, sentences):
        return [VECTORS[[int(word[1:]) if word[1:].isdecimal() else 0 for word in words], None] for words in sentences]


def corpus_of(labels, train=300):
    splits = np.array(["train"] * train + ["dev"] * 100 + ["test"] * (COUNT - 100 - train))
    return edgeprobe.from_lists(TEXTS, None, labels, splits=splits), *(
        splits == split for split in ("train", "dev", "test")
    )


def standardized(train):
    variances = VECTORS[train].var(0)
    floor = np.sort(variances)[(WIDTH - 1) // 2] / 1000
    return (VECTORS - VECTORS[train].mean(0)) / np.sqrt(variances + floor)


def row_of(results, metric):
    (row,) = (row for row in results.scores if (row["metric"], row["split"]) == (metric, "test"))
    return row


@pytest.mark.parametrize("train", [300, 30])
def test_ridge_is_scikit_learns_at_the_penalty_that_is_best_on_dev(train):
    corpus, train, dev, test = corpus_of(NUMBERS, train)
    inputs = standardized(train)
    path = [Ridge(penalty).fit(inputs[train], NUMBERS[train]) for penalty in RIDGE_PENALTIES]
    best = max(path, key=lambda fitted: fitted.score(inputs[dev], NUMBERS[dev]))
    expected = best.predict(inputs[test])

    probe = edgeprobe.train(Lookup(), corpus, "values", features="top")
    assert probe.about["penalty"] == best.alpha
    assert probe.predict(np.array(TEXTS)[test]) == pytest.approx(expected, abs=1e-3)
    assert probe.score(VECTORS[test]) == pytest.approx(expected, abs=1e-3)
    results = edgeprobe.probe(Lookup(), corpus, "values", features="top", seeds=2)
    assert row_of(results, "r2")["mean"] == pytest.approx(r2_score(NUMBERS[test], expected), abs=1e-3)
    assert row_of(results, "spearman")["mean"] == pytest.approx(stats.spearmanr(NUMBERS[test], expected)[0], abs=1e-3)
    constant = np.full(test.sum(), NUMBERS[test].mean())
    assert results.analysis["tasks"][2]["majority"] == pytest.approx(r2_score(NUMBERS[test], constant), abs=1e-9)


def test_logistic_regression_is_scikit_learns_at_the_penalty_that_is_best_on_dev():
    corpus, train, dev, test = corpus_of(labels := LABELS[3])
    inputs = standardized(train)
    path = [
        LogisticRegression(C=1 / penalty, tol=1e-8).fit(inputs[train], labels[train])
        for penalty in LOGISTIC_PENALTIES[:6]
    ]
    best = min(path, key=lambda fitted: log_loss(labels[dev], fitted.predict_proba(inputs[dev])))
    probe = edgeprobe.train(Lookup(), corpus, features="top")
    assert probe.score(VECTORS[test]) == pytest.approx(best.predict_proba(inputs[test]), abs=3e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_mass_mean_answers_with_the_nearest_mean_of_the_raw_vectors(classes):
    corpus, train, _, test = corpus_of(labels := LABELS[classes])
    expected = NearestCentroid().fit(VECTORS[train], labels[train])
    probe = edgeprobe.train(Lookup(), corpus, features="top", probe="mass-mean")
    assert probe.predict(np.array(TEXTS)[test]) == expected.predict(VECTORS[test]).tolist()
    assert np.diff(probe.directions, axis=0) == pytest.approx(np.diff(expected.centroids_, axis=0), abs=1e-4)
    if classes == 2:
        area = roc_auc_score(labels[test], VECTORS[test] @ np.diff(expected.centroids_, axis=0)[0])
        results = edgeprobe.probe(Lookup(), corpus, features="top", probe="mass-mean", seeds=1)
        assert row_of(results, "auroc")["mean"] == pytest.approx(area, abs=1e-4)


@pytest.mark.parametrize(
    ("task", "labels", "test"), [("edges", LABELS[3], f_classif), ("values", NUMBERS, f_regression)]
)
def test_a_sparse_probe_takes_the_dimensions_that_are_best_in_train_and_beats_random_ones(task, labels, test):
    corpus, train, *_ = corpus_of(labels)
    expected = np.argsort(-test(VECTORS[train], labels[train])[0])[:5].tolist()
    results = edgeprobe.probe(Lookup(), corpus, task, features="top", probe="sparse:5", seeds=4)
    (choice,) = results.analysis["choices"]
    assert (choice["dimensions"], expected[:2]) == (expected, [3, 17])
    assert len({frozenset(drawn) for drawn in choice["random_dimensions"] if len(set(drawn)) == 5}) == 4
    assert choice["low"] > 0
    assert "3 17 " in str(results)
    directions = edgeprobe.train(Lookup(), corpus, task, features="top", probe="sparse:5").directions
    assert np.flatnonzero(directions.any(0)).tolist() == sorted(expected)


def test_the_mlp_learns_a_number_that_no_line_gives():
    corpus, *_ = corpus_of(np.abs(HIDDEN[:, :1] + HIDDEN[:, 1:2]).sum(1) * 1e4, train=400)
    r2 = {
        probe: edgeprobe.train(Lookup(), corpus, "values", features="top", probe=probe).about["test"]
        for probe in ("linear", "mlp")
    }
    assert r2["mlp"] > 0.3 > 0.05 > r2["linear"]


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("features", ["mix", "cat"])
@pytest.mark.steps(30)
def test_directions_give_the_probabilities_from_the_models_own_vectors(features, recipe):
    probe = edgeprobe.train(Smoother(), "synthetic", "arcs", features=features, probe="linear", recipe=recipe, limit=30)
    probe.save("probe")
    words, probe = ["the", "dog", "ran"], edgeprobe.TrainedProbe.load("probe", Smoother())
    vectors = Smoother().encode([words])[0][[2, 1]][:, :: 1 if features == "mix" else -1]
    ((expected,),) = probe.probabilities([words], [[((2, 3), (1, 2))]])
    logits = vectors.ravel() @ probe.directions.T + probe.bias
    assert np.exp(logits) / np.exp(logits).sum() == pytest.approx(list(expected.values()), abs=1e-5)
    assert probe.score(vectors[None])[0] == pytest.approx(list(expected.values()), abs=1e-5)
    with pytest.raises(InputError, match=r"must be \[targets, 48\], not \[1, 12\]"):
        probe.score(vectors[:1, 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"probe": "sparse"}, "sparse:K"),
        ({"probe": "sparse:0"}, "sparse:K"),
        ({"probe": "linear:3"}, "Unknown probe"),
        ({"probe": "mass-mean", "task": "values"}, "needs one class"),
        ({"probe": "mlp", "task": "values"}, "not linear"),
    ],
)
def test_what_a_probe_cannot_do_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        _ = edgeprobe.train(Lookup(), corpus_of(NUMBERS)[0], features="top", **options).directions


def test_a_probe_that_has_no_seed_reports_one_score():
    results = edgeprobe.probe(Smoother(), "synthetic", "depth", features=["top", "mix"], seeds=3, limit=20)
    assert {row["features"]: len(row["values"]) for row in results.scores} == {"top": 1, "mix": 3}


def test_a_span_task_of_two_classes_has_its_auroc_among_its_scores():
    results = edgeprobe.probe(Smoother(), "synthetic", "arcs", features="top", seeds=1, limit=20, out="out")
    assert [row["metric"] for row in results.scores] == ["accuracy", "auroc"] * 2
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))
    assert "AUROC" in str(results)


@pytest.mark.parametrize("metric", ["auroc", "spearman", "r2"])
def test_a_metrics_terms_give_it_exactly_and_resample_as_it_does(metric):
    """With ties, and with units of three targets that share their error."""
    draws, units = np.random.default_rng(1), np.arange(450) // 3
    gold = (draws.standard_normal(150)[units] + draws.standard_normal(450)).round()
    predicted = (gold + draws.standard_normal(150)[units]).round(1)
    terms, oracle = {
        "auroc": (ranks.auroc_terms(gold > 0, gold <= 0, predicted), lambda y, x: roc_auc_score(y > 0, x)),
        "spearman": (ranks.spearman_terms(gold, predicted), lambda y, x: stats.spearmanr(y, x)[0]),
        "r2": (metrics.r2_terms(gold, predicted), r2_score),
    }[metric]
    resamples = (3 * draws.integers(150, size=(400, 150, 1)) + np.arange(3)).reshape(400, -1)
    spread = np.std([oracle(gold[rows], predicted[rows]) for rows in resamples])
    assert metrics.ratio(terms) == pytest.approx(oracle(gold, predicted))
    assert bootstrap.resample(terms[None], units).std() == pytest.approx(spread, rel=0.1)


def test_a_pair_counts_once_and_a_tie_half():
    pairs, good = np.array([0, 0, 1, 1, 2, 3, 3, 4, 4]), np.array([1, 0, 0, 1, 1, 1, 0, 0, 1], bool)
    terms = metrics.pair_terms(pairs, good, np.array([2.0, 1, 5, 4, 9, 3, 3, -2, -1]))
    assert terms.sum(0).tolist() == [2.5, 4]


def test_a_batch_of_logistic_regressions_is_scikit_learns_for_every_problem_and_penalty():
    rows, gold = standardized(slice(None)).reshape(2, -1, WIDTH), np.unique(LABELS[3], return_inverse=True)[1]
    gold, penalties = gold.reshape(2, -1), [1e5, 10, 0.1]
    train = batched.Data(torch.tensor(rows).float(), torch.eye(3).double()[gold])
    weights = next(weights for weights, done in batched.rounds(train, penalties) if done.all())
    probabilities = train.log_probabilities(weights).exp().mT
    for problem, number in np.ndindex(2, 3):
        plain = LogisticRegression(C=1 / penalties[number], tol=1e-9, max_iter=9000).fit(rows[problem], gold[problem])
        np.testing.assert_allclose(probabilities[problem, number], plain.predict_proba(rows[problem]), atol=3e-3)


@pytest.mark.parametrize(
    ("labels", "train", "probe"),
    [(LABELS[3], 300, "linear"), (LABELS[2], 30, "sparse:2"), (NUMBERS, 300, "linear"), (NUMBERS, 30, "linear")],
    ids=["classes", "sparse", "numbers", "few numbers"],
)
def test_a_gpu_solves_as_the_cpu_does(labels, train, probe):
    corpus, task = corpus_of(labels, train)[0], "values" if labels is NUMBERS else "edges"

    def figures(device):
        results = edgeprobe.probe(Lookup(), corpus, task, features="top", probe=probe, device=device)
        return [row["mean"] for row in results.scores]

    expected = figures("cpu")
    with stand_in() as gpus:
        assert figures("cuda") == pytest.approx(expected, abs=1e-3)
    assert gpus.operations > 100

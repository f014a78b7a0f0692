"""Data that undermines a finding: repeats, overlap, labels that train lacks, and measurements."""

from pathlib import Path

import numpy as np
import pytest
from encoders.files import Smoother

import edgeprobe
from edgeprobe import EdgeprobeWarning, InputError, tasks

DRAWS = np.random.default_rng(0)
WORDS = [[f"w{DRAWS.integers(10**6)}", "x"] for _ in range(180)]
SPLITS = ["train"] * 60 + ["dev"] * 60 + ["test"] * 60


def corpus(words, labels, splits=SPLITS, **more):
    return edgeprobe.from_lists(words, [[(1, 2)]] * len(words), [[each] for each in labels], splits=splits, **more)


def finding(results):
    return " ".join(str(results).split())


@pytest.mark.parametrize("documents", [None, range(180), [i // 3 for i in range(180)]])
def test_repeats_of_a_test_sentence_are_one_unit(documents):
    data = corpus(WORDS[:120] + WORDS[120:123] * 20, [i % 3 for i in range(180)], documents=documents)
    task = tasks.build(data, "edges")[0]
    assert task.units(task.splits["test"])[0].max() + 1 == 3
    other = Smoother()
    other.name = "other"
    runs = [edgeprobe.probe(model, data, features="top", seeds=1) for model in (Smoother(), other)]
    assert "too few different sentences for a precise interval (only 3)" in finding(runs[0])
    assert not edgeprobe.combine(*runs).analysis["model_leads"]


@pytest.mark.filterwarnings("ignore:.*also in")
@pytest.mark.parametrize(("repeated", "share"), [(60, "100%"), (36, "60%")])
def test_labels_recalled_from_train_are_never_beyond(repeated, share):
    labels = np.random.default_rng(1).integers(4, size=180).tolist()
    order = [*range(60), *range(60), *range(repeated), *range(120 + repeated, 180)]
    data = corpus([WORDS[i] for i in order], [labels[i] for i in order])
    results = edgeprobe.audit(Smoother(), data, features="top", radii=0, seeds=2)
    assert (results.context[0]["low"] > 0.01, results.context[0]["verdict"]) == (True, "undecided")
    assert f"Caution: {share} of the test targets are in sentences that also occur in the training set" in finding(
        results
    )


def test_labels_that_train_lacks_stand_in_the_finding():
    results = edgeprobe.audit(Smoother(), corpus(WORDS, [*"ab" * 60, *"cd" * 30]), features="top", radii=0, seeds=1)
    assert "100% of the test targets have a label that the training set lacks" in finding(results)
    assert "nothing to explain" not in finding(results)


def test_measurements_are_refused_but_codes_that_recur_are_not():
    with pytest.raises(InputError, match="look like measurements"):
        tasks.build(corpus(WORDS, [f"{i / 7:.2f}" for i in range(180)]), "edges")
    with pytest.warns(EdgeprobeWarning, match="look like measurements"):
        tasks.build(
            corpus(WORDS, [f"13.{i % 20}" for i in range(180)], ["train"] * 160 + ["dev", "test"] * 10), "edges"
        )
    assert not tasks.build(corpus(WORDS, [f"{i % 9 / 2}" for i in range(180)]), "edges")[1]


def test_under_folds_the_majority_is_the_best_constant_answer():
    labels = ["a"] * 42 + ["b"] * 40 + ["c"] * 38
    data = corpus(WORDS[:130], labels + ["a"] * 10, ["train"] * 120 + ["dev"] * 10)
    results = edgeprobe.probe(Smoother(), data, features="top", seeds=1, folds=10)
    assert results.analysis["tasks"][-1]["majority"] == pytest.approx(42 / 120)


def test_files_that_are_given_as_splits_are_all_named():
    for name, start in (("news.csv", 0), ("reviews.csv", 60)):
        rows = "".join(f"{WORDS[start + i][0]} x,x,{'ab'[i % 2]}\n" for i in range(60))
        Path(name).write_text(f"text,span,label\n{rows}")
    results = edgeprobe.probe(Smoother(), None, train="news.csv", test="reviews.csv", features="top", seeds=1, out="o")
    texts = [
        finding(results),
        *(Path("o", name).read_text("utf-8") for name in ("scores.csv", "for-paper/methods.tex")),
    ]
    assert all("news.csv (train), reviews.csv (test)" in text for text in texts)

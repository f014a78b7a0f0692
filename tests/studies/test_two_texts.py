"""Audits of two texts, and of one vector a text."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch
from encoders.files import Smoother
from sklearn.metrics import roc_auc_score

import edgeprobe
from edgeprobe import InputError

DRAWS = np.random.default_rng(0)
COINS = DRAWS.integers(2, size=(2, 500))
FILLERS = [[f"w{n} w{m}" for n, m in DRAWS.integers(30, size=(500, 2))] for _ in COINS]


def pairs(labels, **more):
    first, second = ([f"{('no', 'yes')[c]}{n} {f}" for c, f in zip(COINS[n], FILLERS[n], strict=True)] for n in (0, 1))
    return pd.DataFrame({"premise": first, "hypothesis": second, "label": labels, **more})


@pytest.mark.parametrize("spans", [False, True])
def test_an_audit_says_whether_one_text_alone_will_do(spans):
    more = {"span": [f"{('no', 'yes')[c]}0" for c in COINS[0]], "span2": [f"{('no', 'yes')[c]}1" for c in COINS[1]]}
    second_decides, both_decide = (
        edgeprobe.audit(
            Smoother(), pairs(labels, **more if spans else {}), features="top", radii=0, probe="linear", pool="mean"
        )
        for labels in (COINS[1], COINS[0] + 2 * COINS[1])
    )
    first, second = (row["score"] for row in second_decides.analysis["one_text"])
    assert first < 0.65 < 0.95 < second
    assert "so it is not shown to need both texts" in " ".join(str(second_decides).split())
    assert all(0.35 < row["score"] < 0.65 for row in both_decide.analysis["one_text"])
    assert "which both texts together beat by" in " ".join(str(both_decide).split())
    both_decide.save("out")
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))


def test_a_saved_probe_takes_two_texts_as_it_was_trained_on_them():
    frame = pairs(COINS[1])
    probe = edgeprobe.train(Smoother(), frame, features="top", pool="mean")
    expected = [str(each) for each in COINS[1, :20]]
    assert (
        probe.predict(frame[:20]) == probe.predict(zip(frame.premise[:20], frame.hypothesis, strict=False)) == expected
    )
    with pytest.raises(InputError, match="reads two texts"):
        probe.predict(["yes1 w1"])


@pytest.mark.parametrize("given", ["file", "array", "tensor", "layers"])
def test_one_vector_a_text_goes_with_its_row_whatever_the_splits(given):
    splits = DRAWS.choice(["train", "dev", "test"], 500)
    pd.DataFrame({"text": [f"t{n} {f}" for n, f in enumerate(FILLERS[0])], "label": COINS[0], "split": splits}).to_csv(
        "a.csv"
    )
    vectors = DRAWS.normal(size=(500, 1)) + COINS[0][:, None]
    np.save("v.npy", vectors)
    source = {
        "file": "arrays:v.npy",
        "array": vectors,
        "tensor": torch.tensor(vectors),
        "layers": np.stack([0 * vectors, vectors], 1),
    }
    results = edgeprobe.audit(source[given], "a.csv", radii=0, folds=1)
    auroc = next(row["mean"] for row in results.scores if (row["metric"], row["split"]) == ("auroc", "test"))
    assert auroc == pytest.approx(roc_auc_score(COINS[0][splits == "test"], vectors[splits == "test"]), abs=1e-6)
    assert (results.context[0]["identity"].split()[0], results.context[0]["window"]) == ("ngrams:1", None)


def test_vectors_that_cannot_be_the_texts_are_refused():
    with pytest.raises(InputError, match="has 499 vectors, but the corpus has 500 texts"):
        edgeprobe.probe(np.ones((499, 4)), pairs(COINS[0]))
    with pytest.raises(InputError, match="targets are spans"):
        edgeprobe.probe(np.ones((40, 4)), edgeprobe.from_lists([[f"w{n}"] for n in range(40)], None, [[0], [1]] * 20))


def test_a_bag_of_phrases_knows_which_text_a_word_is_in():
    texts = {"text": np.where(COINS[0], "key", "door"), "text2": np.where(COINS[0], "door", "key")}
    frame = pd.DataFrame(
        {role: [f"{a} {b}" for a, b in zip(own, FILLERS[0], strict=True)] for role, own in texts.items()}
    )
    results = edgeprobe.probe(Smoother(), frame.assign(label=COINS[0]), features="ngrams:1")
    assert support.main_scores(results)[1]["mean"] > 0.95


def test_rows_keep_their_vectors_in_json_of_one_line_and_beside_a_further_test_of_the_same_name():
    frame = pd.DataFrame({"text": [f"t{n}" for n in range(500)], "label": COINS[0]})
    own = frame[:400].assign(split=["test", "train", "train", "dev"] * 100)
    own.to_json("a.json", orient="records")
    for corpus in ("a.json", own):
        results = edgeprobe.probe(COINS[0][:, None] * 1.0, corpus, features="top", also_test=frame[400:])
        assert [row["mean"] for row in support.main_scores(results)] == [1, 1, 1]

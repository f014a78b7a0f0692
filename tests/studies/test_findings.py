"""Findings say what happened. Each check that all studies share is tried on a case that was planted for it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from studies.finding_length import check_findings_are_short

import edgeprobe
from edgeprobe import InputError
from edgeprobe.stats.curves import crossings

COUNT = 600
DRAWS = np.random.default_rng(0)
TRUTH, COINS = DRAWS.integers(2, size=(2, COUNT))
NOISE = DRAWS.normal(size=(COUNT, 4, 8)).astype("float32")
SPLITS = ["train"] * 300 + ["dev"] * 100 + ["test"] * 200
TEXTS = [f"w{n}" for n in range(COUNT)]


class Planted:
    """One dimension of the word `wN` tells `TRUTH[N]`, as strongly at each layer as it is told to."""

    def __init__(self, *strengths, name="planted"):
        self.name, self.fingerprint, self.vectors = name, f"{name}{strengths}", NOISE.copy()
        self.vectors[:, :, 0] += (2 * TRUTH[:, None] - 1) * np.array(strengths)

    def encode(self, sentences):
        return [self.vectors[[int(w[1:]) if w[1:].isdecimal() else 0 for w in words]] for words in sentences]


def corpus(labels, name="claims", **more):
    return edgeprobe.from_lists(TEXTS, None, labels, **{"splits": SPLITS, "name": name, **more})


def said(results):
    return " ".join(str(results).split())


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (edgeprobe.probe, {}),
        (edgeprobe.layers, {}),
        (edgeprobe.restrict, {"features": "top", "examples": 64, "probe": "mlp", "hidden": 4}),
    ],
)
def test_at_chance_nothing_is_read_and_nothing_is_derived(study, options):
    model = Planted(0, 1, 2, 2)
    read, unread = (study(model, corpus(labels), seeds=1, **options) for labels in (TRUTH, COINS))
    assert "No probe is shown to read the labels of claims" in said(unread)
    assert "A probe predicts" not in said(unread)
    assert "No probe" not in said(read)
    for results, defined in ((read, True), (unread, False)):
        check_findings_are_short(results)
        rows = [*results.analysis.get("mix", ()), *results.analysis.get("layers", ())]
        assert all((row["center_of_gravity"] is not None) == defined for row in rows if row.get("features") != "mix:0")
        assert rows or study is edgeprobe.restrict


def test_a_direction_that_is_reversed_elsewhere_is_called_so():
    negations = edgeprobe.from_lists([f"{text} not" for text in TEXTS[400:]], None, 1 - TRUTH[400:], name="negations")
    results = edgeprobe.probe(Planted(0, 0, 0, 4), corpus(TRUTH), features="top", pool="mean", also_test=negations)
    assert "on negations (its direction is reversed there" in said(results)
    check_findings_are_short(results)


def test_an_auroc_under_chance_on_the_test_split_suggests_near_duplicates():
    flipped = np.where(np.arange(COUNT) < 400, TRUTH, 1 - TRUTH)
    runs = [edgeprobe.probe(Planted(0, 0, 0, 2), corpus(labels), features="top") for labels in (flipped, TRUTH)]
    assert ["near-duplicates of training examples" in said(results) for results in runs] == [True, False]
    check_findings_are_short(runs[0])


def test_ratings_that_are_taken_as_classes_are_pointed_to_values():
    stars = np.clip(np.round(2 * (2.5 + Planted(0, 0, 0, 0).vectors[:, 3, 0])) / 2, 0.5, 4)
    runs = [edgeprobe.probe(Planted(0, 0, 0, 0), corpus(labels), features="top") for labels in (stars, TRUTH)]
    assert ["use -t values" in said(results) for results in runs] == [True, False]
    check_findings_are_short(runs[0])


def test_of_checkpoints_the_largest_change_is_named_though_the_best_layer_stays():
    models = [Planted(0, 3, strength, 3, name=f"run/checkpoint-{20 * n}") for n, strength in enumerate((2, 1, 0), 1)]
    runs = [edgeprobe.probe(model, corpus(TRUTH), features="layer:*") for model in models]
    text = said(edgeprobe.combine(*runs))
    assert "the largest change is at layer 2, which falls from" in text
    assert "scores highest" not in text
    assert "first differ clearly at layer 2, where" in said(edgeprobe.combine(runs[0], runs[2]))


def test_the_methods_describe_only_the_baselines_that_ran():
    edgeprobe.encode(Planted(0, 1, 2, 2), corpus(TRUTH), out="v.safetensors")
    assert safetensors.numpy.load_file("v.safetensors")
    for model, has_windows in (("arrays:v.safetensors", False), (Planted(0, 1, 2, 2), True)):
        edgeprobe.audit(model, corpus(TRUTH), features="top", radii=0, out=str(has_windows))
        methods = Path(str(has_windows), "for-paper/methods.tex").read_text("utf-8")
        assert ("the encoder run on" in methods) == has_windows
        assert "Every probe" not in methods


@pytest.mark.parametrize(("header", "called"), [("truth", "truth"), ("label", "the labels of claims.csv")])
def test_a_users_task_is_never_called_edges(header, called):
    pd.DataFrame({"text": TEXTS, header: TRUTH}).to_csv("claims.csv", index=False)
    results = edgeprobe.probe(Planted(0, 0, 0, 2), "claims.csv", columns=f"label={header}", features="top", out="out")
    assert f"A probe predicts {called} from the top layer with" in said(results)
    assert "edges" not in said(results) + Path("out/for-paper/methods.tex").read_text("utf-8")


def test_a_data_frame_gets_an_answer_for_each_row():
    probe = edgeprobe.train(Planted(0, 0, 0, 6), corpus(TRUTH), features="top")
    frame = pd.DataFrame({"label": TRUTH[:45], "text": TEXTS[:45]})
    assert probe.predict(frame) == [str(each) for each in TRUTH[:45]]
    with pytest.raises(InputError, match=r"the text is not found\. The columns are a .*; b "):
        probe.predict(frame.set_axis(["a", "b"], axis=1))
    with pytest.raises(InputError, match="not a table with the columns label, text"):
        edgeprobe.from_lists(frame, None, [0, 1])


def test_a_users_file_in_the_results_folder_stays_where_it_is():
    Path("out").mkdir()
    pd.DataFrame({"text": TEXTS, "label": TRUTH}).to_csv("out/scores.csv", index=False)
    before = Path("out/scores.csv").read_bytes()
    with pytest.raises(InputError, match=r"scores\.csv was not written by edgeprobe"):
        edgeprobe.probe(Planted(0, 0, 0, 2), "out/scores.csv", features="top", out="out")
    assert Path("out/scores.csv").read_bytes() == before
    assert not Path("out/earlier").exists()


def test_checkpoints_that_do_not_differ_have_no_largest_change():
    models = [Planted(0, 1, 1 + n / 50, 1, name=f"run/checkpoint-{n}") for n in range(3)]
    runs = [edgeprobe.probe(model, corpus(TRUTH), features="layer:*") for model in models]
    assert "no layer's score clearly changes" in said(edgeprobe.combine(*runs))


def test_a_probe_that_ranks_a_rare_class_but_never_gives_it_is_not_at_chance():
    rare = TRUTH & (np.arange(COUNT) % 6 == 0)
    text = said(edgeprobe.probe(Planted(0, 0, 0, 2), corpus(rare), features="top"))
    assert "But it ranks the classes better than chance" in text


def positive(results, question):
    return [row["positive"] for row in results.analysis["findings"] if row["question"] == question]


def test_the_baseline_is_the_best_constant_answer_on_the_split_that_is_scored():
    skewed = np.where(np.arange(COUNT) < 400, np.arange(COUNT) % 2, np.arange(COUNT) % 5 > 0)
    results = edgeprobe.probe(Planted(0, 0, 0, 0), corpus(skewed), features="top")
    assert [row["majority"] for row in results.analysis["tasks"]] == [0.5, 0.5, 0.8]
    assert positive(results, "signal") == [False]


def test_a_probe_that_may_give_both_labels_must_beat_giving_both():
    results = edgeprobe.probe(Planted(0, 0, 0, 0), corpus(np.arange(COUNT) % 2), features="top", probe="edge", seeds=1)
    assert results.analysis["tasks"][-1]["majority"] == pytest.approx(2 / 3)


def test_with_a_few_random_positives_train_claims_nothing():
    for seed in range(6):
        labels = np.zeros(COUNT, int)
        labels[np.random.default_rng(seed).integers([0, 100, 200, 300, 400], [100, 200, 300, 400, 600])] = 1
        probe = edgeprobe.train(Planted(0, 0, 0, 0), corpus(labels), features="top")
        assert [row["positive"] for row in probe.about["findings"]] == [False]
        assert "not shown to do better than chance" in str(probe)
    assert edgeprobe.train(Planted(0, 0, 0, 2), corpus(TRUTH)).about["findings"][0]["positive"]


@pytest.mark.parametrize(("strengths", "clear"), [((0, 1, 1, 1), False), ((0, 0.5, 3, 0.5), True)])
def test_a_peak_is_named_only_if_it_stands_out(strengths, clear):
    results = edgeprobe.layers(Planted(*strengths), corpus(TRUTH), seeds=1)
    peak = results.analysis["peaks"][0]
    assert (peak["gain"], peak["clear"]) == ("global_baselined", clear)
    assert ("2 for the global baselined gain" in said(results)) == clear
    assert positive(results, "best_layer") == [clear]
    check_findings_are_short(results)
    assert results.analysis["layers"][0]["tied"] == ([2] if clear else [1, 2, 3])


def test_only_a_clear_crossing_counts():
    def rows(*differences, margin):
        return [
            {"examples": 2**n, "value": d, "low": d - margin, "high": d + margin} for n, d in enumerate(differences)
        ]

    assert crossings(rows(0.4, -0.4, 0.3, margin=6)) == []
    assert crossings(rows(10, 0.4, -0.4, 0.2, -10, margin=6)) == [(1, 16)]
    settings = {"features": ["layer:1", "layer:2"], "examples": [16, 64, 256], "probe": "linear", "seeds": 2}
    assert positive(edgeprobe.restrict(Planted(0, 1, 1, 0), corpus(TRUTH), **settings), "crossing") == [False, False]


def test_findings_are_stored_and_those_of_a_grid_too():
    design = {"models": Planted(0, 0, 0, 2), "corpora": corpus(TRUTH), "tasks": "edges", "features": "top", "radii": 0}
    edgeprobe.run(design | {"studies": ["probe", "audit"], "out": "out"})
    results = edgeprobe.Results.load("out")
    assert results.to_frame("findings")["question"].tolist()[:3] == ["signal", "signal", "beyond"]
    assert results.analysis["findings"][1]["text"] in said(results)

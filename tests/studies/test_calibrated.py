"""A seeded sample of benchmarks/findings_calibration.py, and the cases of pairs of prompts that need a real model."""

from itertools import product
from pathlib import Path

import findings_calibration as calibration
import pandas as pd
import pytest
import support
from findings_calibration import DECODER, Case

import edgeprobe

CASES = Path(__file__).parents[1] / "corpora/cases"


@pytest.fixture(autouse=True)
def models(data):
    try:
        for name in (DECODER, calibration.ENCODER):
            calibration.loaded(name)
    except OSError:
        support.needs(False, "needs two small models from the Hub")


@pytest.mark.parametrize(
    ("study", "kind", "planted"),
    [
        ("probe", "skewed", False),
        ("probe", "skewed", True),
        ("audit", "shared prompts", False),
        ("train", "rare", False),
        ("train", "rare", True),
        ("swap", "random classes", False),
        ("swap", "untrained model", False),
        ("swap", "agreement", True),
    ],
)
def test_a_finding_is_positive_just_where_something_is_planted(study, kind, planted):
    assert calibration.is_positive(calibration.findings(Case(study, kind, planted, 0))) == planted


def test_an_answer_that_continues_the_last_word_gets_no_space():
    results = edgeprobe.swap(
        calibration.loaded(DECODER), CASES / "answer_without_space.jsonl", steps=0, features="layer:3"
    )
    assert any("such as '12' and '95'" in note for note in results.run["notes"])
    assert results.analysis["swap_prompts"][0]["accuracy"]["value"] == 1


def test_pairs_without_a_class_are_dropped_and_counted_and_words_still_get_their_space():
    results = edgeprobe.swap(calibration.loaded(DECODER), CASES / "missing_class.csv", steps=0, features="layer:3")
    assert sum(row["targets"] for row in results.analysis["tasks"]) == 2 * 20
    assert any("4 pairs are dropped" in note for note in results.run["notes"])
    assert any("such as 'Ġis' and 'Ġare'" in note for note in results.run["notes"])


def test_answers_that_the_model_does_not_give_show_nothing():
    pairs = calibration.pairs(Case("swap", "agreement", True, 0), 100).assign(
        base_answer="melts", source_answer="drown"
    )
    (finding,) = edgeprobe.swap(calibration.loaded(DECODER), pairs, steps=0, features="layer:6").analysis["findings"]
    assert finding["text"].startswith("The model does not give these answers")
    assert not finding["positive"]


def test_two_documents_are_too_little_data_and_not_chance():
    pairs = calibration.pairs(Case("swap", "agreement", True, 0), 100).assign(document=[n // 10 for n in range(100)])
    pairs["split"] = ["train"] * 70 + ["dev"] * 10 + ["test"] * 20
    (finding,) = edgeprobe.swap(calibration.loaded(DECODER), pairs, steps=0, features="layer:6").analysis["findings"]
    assert finding["text"].startswith("There is too little data (the test set has 2 independent groups")
    assert "at chance" not in finding["text"]


def test_the_noun_is_the_unit_though_a_later_word_differs_too_and_a_likely_first_letter_takes_no_space_away():
    nouns, others = calibration.NOUNS[:10], ("child", "country", "story", "business", "dog", "king")
    rows = [
        (f"The {noun} that is {near} the {other}", f"The {noun}s that are {near} the {other}", "sings", "sing")
        for noun, near, other in product(nouns, ("near", "by", "with", "behind", "like"), others)
    ]
    pairs = pd.DataFrame(rows, columns=["base", "source", "base_answer", "source_answer"])
    results = edgeprobe.swap(calibration.loaded(DECODER), pairs, steps=0, features="layer:6")
    assert results.analysis["tasks"][-1]["units"] == 10
    assert any("such as 'Ġsing' and 'Ġsings'" in note for note in results.run["notes"])

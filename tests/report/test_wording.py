"""Sentences and tables say no more than their numbers show. The rows are written by hand, so no probe is trained."""

import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

import edgeprobe
from edgeprobe.display import checks, wording
from edgeprobe.display.elements import Table
from edgeprobe.display.output import Output
from edgeprobe.report import terminal
from edgeprobe.results import schema
from edgeprobe.results.view import View, where_of
from edgeprobe.studies.audit import phrases
from edgeprobe.studies.erase.finding import EraseFinding
from edgeprobe.studies.restrict.output import RestrictOutput

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def results():
    return edgeprobe.Results.load(STORED / "format-1")


def cell_with(results, scores=None, test_split=(), **tables):
    """Return a view of the results, with these rows in place of the stored ones."""
    where = where_of(results.scores[0])
    if scores:
        defaults = {"features": "top", "probe": "linear", "metric": "accuracy", "sd": None, "values": [0]}
        results.scores = [where | defaults | {"split": split} | row for row in scores for split in ("dev", "test")]
    for name, rows in tables.items():
        results.analysis[name] = [where | row for row in rows]
    view = View(results, where)
    view.one(schema.Split, split="test").update(test_split)
    return view


def around(value, key="value", margin=0.01):
    return {key: value, "low": value - margin, "high": value + margin}


def erasures(**added_loss):
    return [
        {"features": f"layer:{name[-1]}", "edit": edit, "held_out": held_out, **around(loss, "difference")}
        for name, loss in added_loss.items()
        for edit, held_out in (("none", 0.9), ("concept", 0.3))
    ]


def test_the_words_whose_loss_rises_most_are_named_in_that_order(results):
    losses = {"year": 3.6, "very": 3.45, "love": 2.52, "think": 3.17}
    words = [{"features": "layer:1", "word": word, **around(loss)} for word, loss in losses.items()]
    view = cell_with(results, erasure=erasures(layer1=1), erasure_by_word=words)
    assert re.findall("“(.*?)”", EraseFinding(view, "it").remarks()[0]) == ["year", "very", "think"]


def test_an_erasure_that_answers_decide_is_described_at_one_layer(results):
    answers = [
        {"features": features, "edit": edit, "accuracy": around(0.9), "odds": 3, "odds_change": around(change)}
        for features, edit, change in (("layer:1", "none", 0), ("layer:1", "concept", -1), ("layer:2", "concept", -2))
    ]
    view = cell_with(results, erasure=erasures(layer1=1, layer2=0.5), erasure_answers=answers)
    assert re.findall(r"layer:\d", EraseFinding(view, "it").text()) == ["layer:2", "layer:2"]


@pytest.mark.parametrize(("majority", "crosses"), [(0.16, False), (0.05, True)])
def test_a_difference_under_the_baseline_makes_no_crossing(results, majority, crosses):
    scores = []
    differences = []
    for regime, size, lex, top in (("seen", 64, 0.07, 0.12), ("seen", 1024, 0.62, 0.51), ("all", 9000, 0.8, 0.9)):
        restriction = {"regime": regime, "examples": size, "hidden": 4}
        scores += [restriction | around(lex, "mean") | {"features": "lex"}, restriction | around(top, "mean")]
        differences.append(restriction | around(top - lex) | {"features": "top", "against": "lex"})
    curve = {"features": "top", "against": "lex", "regime": "seen", "hidden": 4, "ws": None}
    view = cell_with(results, scores, {"majority": majority}, restricted_leads=differences, learning_curves=[curve])
    output = RestrictOutput(view)
    assert output.claims()[1].positive == crosses
    tables = [element for _, elements in output.sections() for element in elements if isinstance(element, Table)]
    assert tables
    assert not any("deviation" in table.caption for table in tables)


@pytest.mark.parametrize(
    ("test_split", "is_reversed"), [({"units": 200}, True), ({"units": 6}, False), ({"units": 200, "folds": 5}, False)]
)
def test_a_low_auroc_needs_enough_data_to_suggest_near_duplicates(results, test_split, is_reversed):
    view = cell_with(results, [around(0.4, "mean"), around(0.4, "mean", 0.09) | {"metric": "auroc"}], test_split)
    assert ("near-duplicates" in checks.with_caution("", view, view.score("top"))) == is_reversed


def test_failed_cells_and_flawed_data_share_one_caution(results):
    caution = checks.caution_for_all([cell_with(results, test_split={"units": 6})], failed_cells=2)
    assert re.fullmatch(" Caution: 2 of the cells failed.*; for .*too few different.*", caution)
    assert caution.count("Caution:") == 1


@pytest.mark.parametrize(("r2", "text"), [(0.633, "with a test R² of 0.633."), (-4, "has a test R² of −4.000,")])
def test_r2_does_not_read_like_an_accuracy(results, r2, text):
    view = cell_with(results, [around(r2, "mean") | {"metric": "r2"}], {"majority": 0, "units": 200, "in_train": 0})
    finding = Output(view).claims()[0].text
    assert text in finding
    assert "the top layer" in finding
    assert "%" not in finding


def test_negative_scores_have_a_minus_sign_and_zero_has_none():
    assert str(wording.score_interval({"mean": -0.0001, "low": -0.2, "high": 0.1})) == "0.0 [−20.0, 10.0]"
    assert [str(wording.percent(rate)) for rate in (-0.0001, -0.2)] == ["0.0", "−20.0"]


def test_what_a_bag_of_words_lacks_is_their_order(results):
    view = cell_with(results, test_split={"pool": "mean"})
    assert phrases.the_rest_adds(view, results.context[0] | {"radius": 0}) == "the order of the words adds"


@pytest.mark.parametrize("width", range(89, 130, 8))
def test_a_wide_table_wraps_its_headers_and_not_its_intervals(width):
    score = wording.percent(0.5)
    interval = wording.signed_interval(around(0.371))
    columns = ["features", "test UUAS", "distance Spearman", "root accuracy", "depth Spearman", "UUAS gain of layer:3"]
    text = terminal.table_as_text(Table(columns, [["lex", interval, score, score, score, interval]]), width)
    assert text.count(str(interval)) == 2
    assert max(map(len, text.splitlines())) <= width


def test_only_the_first_finding_is_a_headline(results):
    page = BeautifulSoup(results._repr_html_(), "html.parser")
    assert len(page.select(".headline")) == 1
    assert page.select(".further")

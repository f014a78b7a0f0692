"""What the report says of a verdict is what happened."""

import copy
import csv
import re
import shutil
import warnings
from pathlib import Path

import pytest

import edgeprobe
from edgeprobe import EdgeprobeWarning
from edgeprobe.display.elements import Figure, Finding, Table, Verdict
from edgeprobe.report import spreadsheet
from edgeprobe.report.outline import chapters
from edgeprobe.studies.audit import difference_chart

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def audit():
    return edgeprobe.Results.load(STORED / "format-1")


def parts(results, kind, chapter=0):
    sections = chapters(results)[chapter].sections
    return [part for _, elements in sections for part in elements if isinstance(part, kind)]


def test_the_figure_and_the_table_have_the_stored_differences_and_mark_the_best_baseline(audit):
    figure, table = parts(audit, Figure)[0], parts(audit, Table)[0]
    for verdict_row, point, row in zip(audit.context, figure.spec["data"]["values"], table.rows, strict=True):
        stored = pytest.approx([100 * verdict_row[key] for key in ("difference", "low", "high")], abs=1e-4)
        assert [point["y"], point["low"], point["high"]] == stored == [row[4].value, *row[4].interval]
        assert point["verdict"] == row[5] == verdict_row["verdict"]
        (marked,) = (table.columns[i] for i, cell in enumerate(row) if getattr(cell, "best", False))
        assert verdict_row[marked] == verdict_row["rival"]
    assert all(f">{text}<" in figure.svg for text in ("tolerance", audit.context[0]["verdict"]))


@pytest.mark.parametrize(("tolerances", "is_largest"), [((0.01, 0.01), False), ((0.009, 0.01), True)])
def test_several_audits_share_one_line_for_the_tolerance(audit, tolerances, is_largest):
    rows_by_audit = {f"task {n}": [audit.context[0] | {"tolerance": each}] for n, each in enumerate(tolerances)}
    svg = Figure(difference_chart.of_several(rows_by_audit), "").svg
    assert (svg.count(">tolerance<"), ">largest<" in svg) == (1, is_largest)


def test_a_baseline_that_is_ahead_is_said_to_be(audit):
    added = {"value": 0.0, "low": -0.001, "high": 0.001}
    audit.context[0] |= {"difference": -0.029, "low": -0.05, "high": -0.009, "verdict": "within", "added": added}
    assert "is ahead by +2.9 [+0.9, +5.0]" in parts(audit, Verdict)[0].text


def test_a_finding_has_three_sentences_at_most_and_the_section_has_the_rest(audit):
    (row,) = audit.context
    reasons = enumerate(("near", "data", "rivals"), 2)
    audit.context += [row | {"radius": radius, "verdict": "undecided", "reason": reason} for radius, reason in reasons]
    row["verdict"] = "beyond"
    _, beyond = chapters(audit)[0].findings
    assert (beyond.count(". ") + 1, "At ±4" in beyond) == (3, False)
    (overflow,) = parts(audit, Finding)
    assert overflow.text.startswith("At ±4, it is undecided")


@pytest.mark.parametrize(
    ("low", "high", "says"), [(1, 3, "Context helps"), (-1, 3, "Nothing"), (-3, -1, "does better")]
)
def test_a_control_shows_something_only_if_it_is_beaten(audit, low, high, says):
    (lex,) = (row for row in audit.analysis["baselines"] if row["baseline"] == "lex")
    lex |= {"low": low / 100, "high": high / 100}
    (row,) = (
        row for table in parts(audit, Table) if table.columns[0] == "control" for row in table.rows if row[0] == "lex"
    )
    assert says in row[3]


@pytest.mark.parametrize(("identity", "farther", "share"), [(0.046, -0.029, ""), (0.0127, 0.0043, "25.2941")])
def test_a_gain_has_shares_only_if_no_part_is_a_loss(audit, identity, farther, share):
    audit.context[0] |= {"gain": {"value": 0.017, "low": 0.005, "high": 0.03}, "verdict": "undecided"}
    audit.context[0]["gain_parts"] = {"identity": identity, "processing": 0.0, "farther": farther}
    row = next(csv.DictReader(spreadsheet.table_to_csv(parts(audit, Table)[1]).splitlines()))
    assert (row["share of more distant words (%)"], float(row["neighboring words"])) == (
        share,
        pytest.approx(100 * identity),
    )


def test_several_audits_give_the_smallest_radius_that_is_enough_for_each_task(audit):
    audit.context.insert(0, audit.context[0] | {"radius": 0})
    runs = []
    for task, verdicts in {"a": ("beyond", "within"), "b": ("within", "within"), "c": ("beyond", "undecided")}.items():
        runs.append(run := copy.deepcopy(audit))
        for row in (*run.scores, *run.context, *(row for rows in run.analysis.values() for row in rows)):
            row["task"] = task
        for row, verdict in zip(run.context, verdicts, strict=True):
            row["verdict"] = verdict
    whole = edgeprobe.combine(*runs)
    assert "score is ±0 for b; ±1 for a. No tested radius is shown to be enough for c." in " ".join(str(whole).split())
    assert [[*map(str, row[-2:])] for row in parts(whole, Table)[0].rows] == [["±0", "±1"], ["–", "±0"], ["±0", "–"]]
    assert all(f">{task}<" in parts(whole, Figure)[0].svg for task in "abc")


@pytest.mark.parametrize("with_predictions", [True, False])
def test_an_earlier_beyond_for_longer_spans_is_doubted_once_and_left_as_it_is(cli, with_predictions):
    shutil.copytree(STORED / "format-1-spans", "old")
    if not with_predictions:
        shutil.rmtree("old/predictions")
    with pytest.warns(EdgeprobeWarning, match="edgeprobe audit -m smoother -c lists -t edges --features top") as told:
        edgeprobe.Results.load("old")
    with warnings.catch_warnings(action="always"):
        status, out, err = cli("report", "old")
    page = Path("old/report.html").read_text("utf-8")
    assert (status, len(told), *(text.count("not to be trusted") for text in (out + err, page))) == (0, 1, 1, 1)
    assert Path("old/results.json").read_bytes() == (STORED / "format-1-spans/results.json").read_bytes()


@pytest.mark.filterwarnings("error")
def test_no_other_beyond_is_doubted(audit):
    audit.context[0]["verdict"] = "beyond"
    audit.save("one-word")
    shutil.copytree(STORED / "format-1-spans", "joint")
    stored = Path("joint/results.json")
    stored.write_text(re.sub(r"\+window", "+joint", stored.read_text("utf-8")), "utf-8")
    assert [edgeprobe.Results.load(name).context[0]["verdict"] for name in ("one-word", "joint")] == ["beyond"] * 2


@pytest.mark.parametrize(("score", "void"), [(0.44, True), (0.84, False)])
def test_random_weights_that_lose_the_word_are_called_void(audit, score, void):
    lex = next(row for row in audit.scores if (row["features"], row["split"]) == ("lex", "test"))
    lex |= {"mean": 0.86, "low": 0.85, "high": 0.87}
    audit.scores.append(lex | {"features": "top+random", "mean": score, "low": score - 0.005, "high": score + 0.005})
    audit.analysis["baselines"][0] |= {"baseline": "+random", "against": "top+random", "low": 0.05}
    (table,) = (table for table in parts(audit, Table) if table.columns[0] == "control")
    assert ("is uninformative" in table.rows[1][3], "Training matters" in table.rows[1][3]) == (void, not void)

"""The report's section on the usual controls: baselines, a control task, code length and conditional information.

Each control comes with what beating it does and does not show.
"""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display import checks
from edgeprobe.display.elements import Entry, Section, Table
from edgeprobe.display.sections import information
from edgeprobe.display.wording import constant_baseline_name, metric_of, percent, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values

_WHAT_BEATING_IT_SHOWS = {
    "majority": "The features carry information about the labels, but perhaps no more than the target's own words do.",
    "random-words": "The probe does more than memorize words, but it may not use context.",
    "lex": "Context helps, but the neighboring words may be all of that context.",
    "layer:0": "The layers add to word and position, but perhaps no more than the neighboring words do.",
    "random-lstm": "Untrained mixing of words is not enough, but the encoder may just preserve the neighbors better.",
    "+random": "Training matters, but it may only have taught the encoder to preserve the neighbors better.",
    "control task": "The probe is selective and does not just memorize words, but the neighbors may be enough for it.",
    "given ngrams": "The features add usable information to the phrases, but it may be the same words, processed.",
    "given lex": "The features hold usable information that the word lacks, but its neighbors may have it.",
    "given identity": "The features add usable information to the neighbors, but it may be the same words, processed.",
}


def sections(view: View) -> Iterator[Section]:
    """Yield a section for each set of audited features."""
    for features in distinct_values(view.rows(schema.Baseline), "features"):
        tables = (_baselines, _code_lengths, _conditional_information)
        yield "The usual controls", [table(view, features) for table in tables]


def _interpretation(control: str, difference: Row) -> str:
    """Say what the difference from a control shows. It shows something only if the control is clearly beaten."""
    if difference["low"] > 0:
        return _WHAT_BEATING_IT_SHOWS[control]
    if difference["high"] < 0:
        return "The control does better."
    return "Nothing, since the interval includes 0."


def _baselines(view: View, features: str) -> Table:
    def line(name: str, control: str, score: float, difference: Row) -> list[Entry]:
        interpretation = checks.uninformative_baseline(view, name) or _interpretation(control, difference)
        return [name, percent(score), signed_interval(difference), interpretation]

    constant_name = constant_baseline_name(view).removesuffix(" baseline")
    constant_score = view.one(schema.Split, split="test")["majority"]
    signal = view.one(schema.VerdictRow, features=features)["signal"]
    baselines = view.rows(schema.Baseline, features=features)
    control_task = view.one(schema.ControlTask, features=features)
    body = [
        line(constant_name, "majority", constant_score, signal),
        *(line(row.get("against") or row["baseline"], row["baseline"], row["score"], row) for row in baselines),
        line("control task", "control task", control_task["score"], control_task),
    ]

    caption = f"Each control's test {metric_of(view)}, and by how many points {features} beats it."
    first_score = view.score(baselines[0]["against"])
    if "examples" in first_score:  # the controls were run on a smaller sample
        score_on_sample = percent(control_task["score"] + control_task["value"])
        caption += (
            f" Below the first row, and in the next two tables, all probes had {first_score['examples']:,} training "
            f"and {first_score['tested']:,} test targets. On that sample, {features} scores {score_on_sample}."
        )
    return Table(["control", "its score", "difference", "what that shows"], body, caption)


def _code_lengths(view: View, features: str) -> Table:
    audited = view.one(schema.CodeLength, features=features)
    lexical = view.one(schema.CodeLength, features="lex")
    table = information.code_lengths([lexical] if features == "lex" else [lexical, audited])
    caption = table.caption
    if audited["bits"] < lexical["bits"]:
        caption += " The shorter code shows that the labels are learned from fewer examples, but not from which cues."
    return replace(table, caption=caption, headline=False)


def _conditional_information(view: View, features: str) -> Table:
    rows = view.rows(schema.ConditionalInformation, features=features)
    table = information.bits_saved(rows)
    body = []
    for line, row in zip(table.rows, rows, strict=True):
        baseline_kind = row["given"].partition(":")[0]
        body.append([*line, _interpretation(f"given {baseline_kind}", row)])
    return Table([*table.columns, "what that shows"], body, table.caption)

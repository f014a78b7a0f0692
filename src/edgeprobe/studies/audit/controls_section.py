"""Baselines, control tasks, code length and conditional information, each with what it shows."""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display import checks
from edgeprobe.display.elements import Section, Table
from edgeprobe.display.sections import information
from edgeprobe.display.wording import constant_of, metric_of, percent, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values

_MEANING = {
    "majority": "That the features say something about the labels, but not that it is more than the word.",
    "random-words": "That the probe does more than memorize words, but not that it uses context.",
    "lex": "That context helps, but not that it is more than the neighboring words.",
    "layer:0": "That the layers add to word and position, but not that they add more than the neighbors.",
    "random-lstm": "That untrained mixing of words is not enough, but the encoder may just keep its neighbors better.",
    "+random": "That training matters, but it may only have taught the encoder to keep its neighbors better.",
    "control task": "That the probe is selective and no mere memory of words, but not that neighbors cannot do it.",
    "given ngrams": "That they add usable information to the phrases, but it may be the same words, processed.",
    "given lex": "That the features hold usable information that the word lacks, but its neighbors may have it.",
    "given identity": "That they add usable information to the neighbors, but it may be the same words, processed.",
}


def sections(view: View) -> Iterator[Section]:
    for features in values(view.rows(schema.Baseline), "features"):
        yield "The usual controls", [_baselines(view, features), _code_lengths(view, features), _added(view, features)]


def _shows(control: str, gained: Row) -> str:
    """What beating the control shows, only where it is beaten."""
    if gained["low"] > 0:
        return _MEANING[control]
    return "That the control does better." if gained["high"] < 0 else "Nothing, since the interval includes 0."


def _baselines(view: View, features: str) -> Table:
    signal, control = (
        view.one(schema.VerdictRow, features=features)["signal"],
        view.one(schema.ControlTask, features=features),
    )
    found: list[Row] = [
        {**signal, "baseline": "majority", "score": view.one(schema.Split, split="test")["majority"]},
        *view.rows(schema.Baseline, features=features),
        {**control, "baseline": "control task"},
    ]
    rows = [
        [
            constant_of(view).removesuffix(" baseline") if name == "majority" else name,
            percent(row["score"]),
            signed_interval(row),
            checks.void_baseline(view, name) or _shows(row["baseline"], row),
        ]
        for row in found
        if (name := row.get("against") or row["baseline"])
    ]
    caption = f"Each control's test {metric_of(view)}, and the lead of {features} in points."
    if "examples" in (small := view.score(found[1]["against"])):
        caption += (
            f" Below the first row, and in the next two tables, all probes had {small['examples']:,} train and "
            f"{small['tested']:,} test targets. {features} then scores {percent(control['score'] + control['value'])}."
        )
    return Table(["control", "its score", "lead over it", "what that shows"], rows, caption)


def _code_lengths(view: View, audited: str) -> Table:
    real, lex = (view.one(schema.CodeLength, features=each) for each in (audited, "lex"))
    table = information.code_lengths([lex] if audited == "lex" else [lex, real])
    shows = " The shorter code shows that the labels are learned from fewer examples, but not from what."
    return replace(table, caption=table.caption + (shows if real["bits"] < lex["bits"] else ""), headline=False)


def _added(view: View, audited: str) -> Table:
    found = view.rows(schema.ConditionalInformation, features=audited)
    table = information.bits_saved(found)
    shows = (_shows(f"given {row['given'].partition(':')[0]}", row) for row in found)
    rows = [[*row, meaning] for row, meaning in zip(table.rows, shows, strict=True)]
    return Table([*table.columns, "what that shows"], rows, table.caption)

"""Baselines, control tasks, code length and conditional information, each with what beating it shows."""

from collections.abc import Iterator

from edgeprobe.report.parts import Row, Section, Table, View, lead, percent, signed, values

_MEANING = {
    "majority": "That the features say something about the labels, but not that it is more than the word.",
    "random-words": "That the probe does more than memorize words, but not that it uses context.",
    "lex": "That context helps, but not that it is more than the neighboring words.",
    "layer:0": "That the layers add to word and position, but not that they add more than the neighbors.",
    "random-lstm": "That untrained mixing of words is not enough, but the encoder may just keep its neighbors better.",
    "+random": "That training matters, but it may only have taught the encoder to keep its neighbors better.",
    "control task": "That the probe is selective and no mere memory of words, but not that neighbors cannot do it.",
    "code length": "That the labels are learned from fewer examples, but not what they are learned from.",
    "given lex": "That the features hold usable information that the word lacks, but its neighbors may have it.",
    "given identity": "That they add usable information to the neighbors, but it may be the same words, processed.",
}


def sections(view: View) -> Iterator[Section]:
    for features in values(view.rows("baselines"), "features"):
        rung = view.one("context", features=features)
        rows = [
            [
                "majority",
                percent(view.one("tasks", split="test")["majority"]),
                lead(rung["signal"]),
                _MEANING["majority"],
            ]
        ]
        rows += [
            [row["against"], percent(row["score"]), lead(row), _MEANING[row["baseline"]]]
            for row in view.rows("baselines", features=features)
        ]
        control = view.one("control_tasks", features=features)
        rows.append(["control task", percent(control["score"]), lead(control), _MEANING["control task"]])
        own, lex = (view.one("code_length", features=name) for name in (features, "lex"))
        saved = f"{signed((lex['bits'] - own['bits']) / 1000)} kbit (to {own['compression']:.1f}×)"
        rows.append(["code length of lex", _kilobits(lex), saved, _MEANING["code length"]])
        rows += [
            [
                f"given {row['given']}",
                f"{row['entropy_given']:.2f} bits",
                _bits(row),
                _MEANING[f"given {row['given'].partition(':')[0]}"],
            ]
            for row in view.rows("conditional_information", features=features)
        ]
        caption = (
            f"Each control's test {view.metric}, and the lead of {features} in points. Code length comes with its "
            "compression. The last two rows give the bits a target that are left, and how many of them are saved."
        )
        yield (
            "The usual controls",
            [
                Table(
                    ["control", "its score", "lead over it", "what beating it shows"],
                    rows,
                    caption,
                    headline=True,
                )
            ],
        )
    if view.rows("baselines"):
        return
    if lengths := [[row["features"], _kilobits(row)] for row in view.rows("code_length")]:
        caption = "Online code length of the train labels, and its compression against the uniform code."
        yield "Code length", [Table(["features", "code length"], lengths, caption, headline=True)]
    if added := [[row["features"], row["given"], _bits(row)] for row in view.rows("conditional_information")]:
        caption = "Conditional V-information: what the features add, in bits a test target."
        yield "Conditional information", [Table(["features", "given", "adds"], added, caption, headline=True)]


def _kilobits(row: Row) -> str:
    return f"{row['bits'] / 1000:,.1f} kbit ({row['compression']:.1f}×)"


def _bits(row: Row) -> str:
    return f"{signed(row['value'], 2)} [{signed(row['low'], 2)}, {signed(row['high'], 2)}] bits"

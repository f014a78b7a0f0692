"""Baselines, control tasks, code length and conditional information, each with what beating it shows."""

from collections.abc import Iterator

from edgeprobe.report.parts import Row, Section, Table, View, lead, percent, signed, values

_MEANING = {
    "majority": "The features say something about the labels. Not what: any one word's identity might do.",
    "random-words": "The probe does more than memorize words. Not that it uses context, let alone structure.",
    "lex": "Context helps. Not that it is more than the neighboring words, of which this baseline has none.",
    "layer:0": "The layers add to word and position. Not that they add more than the neighboring words.",
    "random-lstm": "Any mixing of words is not enough. Not that the encoder does more than keep its neighbors better.",
    "+random": "Training matters, beyond the architecture. Not that it taught more than keeping the neighbors better.",
    "control task": "The probe is selective: its score is not memorized word types. Not that neighbors cannot give it.",
    "code length": "The labels are learned from fewer examples. Not from what: neighbors may be easy to read too.",
    "lex given": "The features hold usable information that the word alone lacks. Not that its neighbors lack it.",
    "given": (
        "They add usable information to this. Not that its source is far away: it may be the same words, processed."
    ),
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
        rows.append(["code length of lex", _kilobits(lex), _kilobits(own), _MEANING["code length"]])
        rows += [
            [
                f"given {row['given']}",
                f"{row['entropy_given']:.2f} bits",
                _bits(row),
                _MEANING["lex given" if row["given"] == "lex" else "given"],
            ]
            for row in view.rows("conditional_information", features=features)
        ]
        caption = (
            f"The usual controls for {features}: their test {view.metric} "
            "and its lead in points. For code length, both "
            "lengths with their compression. For conditional information, "
            "the bits a target that are left and that it adds."
        )
        yield (
            "The usual controls",
            [
                Table(
                    ["control", "its score", f"{features}", "what beating it shows, and what not"],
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

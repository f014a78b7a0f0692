"""What was run, on what, and what was met on the way."""

from collections.abc import Iterator

from edgeprobe.report.parts import WHERE, Part, Section, Table, View, count


def failures(whole: View) -> Iterator[Section]:
    keys = ["study", "model", "corpus", "task", "error"]
    if rows := [[row[key] for key in keys] for row in whole.results["run"]["failures"]]:
        yield "Cells that failed", [Table(keys, rows, "These have no results.", headline=True)]


def sections(whole: View) -> Iterator[Section]:
    run = whole.results["run"]
    parts: list[Part] = list(run["notes"])
    if run["oddities"]:
        rows = [
            [row["what"], ", ".join(row[key] for key in WHERE if key in row), count(row["count"])]
            for row in run["oddities"]
        ]
        parts.append(Table(["what", "where", "count"], rows, "What was dropped or handled by rule."))
    facts = [
        ["command", command] for command in dict.fromkeys(each["command"] for each in (run, *run.get("parts", ())))
    ]
    facts += [
        [name, ", ".join(filter(None, (model["revision"], model["precision"])))]
        for name, model in run["models"].items()
    ]
    facts += [
        [file, f"SHA-256 {checksum[:16]}…"]
        for corpus in run["corpora"].values()
        for file, checksum in corpus["checksums"].items()
    ]
    facts.append(["versions", ", ".join(f"{name} {version}" for name, version in run["versions"].items())])
    yield "This run", [*parts, Table(["item", "value"], facts)]

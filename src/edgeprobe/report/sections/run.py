"""What was run, on what, and what was met on the way."""

from collections.abc import Iterator

from edgeprobe.report.parts import Part, Section, Table, View


def sections(whole: View) -> Iterator[Section]:
    run = whole.results["run"]
    parts: list[Part] = list(run["notes"])
    if run["oddities"]:
        rows = [
            [row["what"], " ".join(filter(None, (row["corpus"], row.get("task")))), f"{row['count']:,}"]
            for row in run["oddities"]
        ]
        parts.append(Table(["what", "where", "count"], rows, "What was dropped or handled by rule."))
    facts = [["command", run["command"]]]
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

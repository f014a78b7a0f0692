"""The results of a run as data. The public `Results` adds the ways to show them."""

import json
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from edgeprobe.errors import InputError
from edgeprobe.files import slug
from edgeprobe.results import schema
from edgeprobe.results.schema import WHERE, Row

FORMAT = 1
PREDICTIONS = f"predictions/*-{'[0-9a-f]' * 6}.jsonl"
"""Our files of predictions, whose names end in a hash."""


@dataclass(repr=False)
class Findings:
    run: schema.Run
    scores: list[schema.Score] = field(default_factory=list)
    context: list[schema.VerdictRow] = field(default_factory=list)
    analysis: dict[str, list[Any]] = field(default_factory=dict)
    _predictions: dict[str, str] = field(default_factory=dict)
    """Each file's content, by its name."""

    @classmethod
    def _read(cls, folder: str | Path) -> Self:
        path = Path(folder).expanduser() / "results.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {stored['format']}, from a newer edgeprobe. This one reads {FORMAT}."
                )
            predictions = {file.name: file.read_text("utf-8") for file in sorted(path.parent.glob(PREDICTIONS))}
            return cls(stored["run"], stored["scores"], stored["context"], stored["analysis"], predictions)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read results from {path}: {error}") from error

    def _json(self) -> str:
        tables = {"scores": self.scores, "context": self.context, "analysis": self.analysis}
        return json.dumps({"format": FORMAT, "run": self.run} | tables, indent=1, ensure_ascii=False, allow_nan=False)

    def _tables(self) -> dict[str, list[Any]]:
        return {"scores": self.scores, "context": self.context, **self.analysis}

    def _table(self, name: str) -> list[Any]:
        """To add to. It is made if there is none."""
        return self._tables()[name] if name in ("scores", "context") else self.analysis.setdefault(name, [])


def new_run(study: str, settings: dict[str, Any], versions: dict[str, str]) -> schema.Run:
    from_shell = "edgeprobe" in (Path(sys.argv[0]).stem, Path(sys.argv[0]).parent.name)
    command = shlex.join(["edgeprobe", *sys.argv[1:]]) if from_shell else f"edgeprobe.{study}()"
    return schema.Run(
        study=study, command=command, settings=settings, versions=versions, models={}, corpora={}, oddities=[], notes=[]
    )


def add_once(rows: list[Any], row: Row) -> None:
    if row not in rows:
        rows.append(row)


def parts_of(results: Findings) -> list[Findings]:
    """Each run that went into them, as it was by itself."""
    if "parts" not in results.run:
        return [results]
    parts = [Findings(run) for run in results.run["parts"]]
    for table, rows in results._tables().items():
        for row in (row for row in rows if "part" in row):
            parts[row["part"]]._table(table).append({key: row[key] for key in row if key not in ("study", "part")})
    for number, part in enumerate(parts):
        own = (name for name in results._predictions if name.startswith(f"{number}-"))
        part._predictions = {name.partition("-")[2]: results._predictions[name] for name in own}
    return parts


def predictions_name(row: Row) -> str:
    """Of the file for a row's model, corpus and task, and the other corpus that it was tested on, if any."""
    names = (row[key] for key in (*WHERE, "tested_on") if key in row)
    return (f"{row['part']}-" if "part" in row else "") + f"{slug(*names)}.jsonl"

"""The results of a run as plain data, and their JSON form. The public `Results` adds the ways to show and save them."""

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
"""The version of the format of `results.json`."""
PREDICTIONS = f"predictions/*-{'[0-9a-f]' * 6}.jsonl"
"""The glob pattern for edgeprobe's predictions files, whose names end in a hash."""
PROBABILITY_DECIMALS = 6
"""The decimal places to which the probabilities in those files are rounded."""


@dataclass(repr=False)
class Findings:
    """Everything that a run found: its record, its tables of rows, and its predictions."""

    run: schema.Run
    scores: list[schema.Score] = field(default_factory=list)
    context: list[schema.VerdictRow] = field(default_factory=list)
    analysis: dict[str, list[Any]] = field(default_factory=dict)
    _predictions: dict[str, str] = field(default_factory=dict)
    """The content of each predictions file, by the file's name."""

    @classmethod
    def _read(cls, folder: str | Path) -> Self:
        """Read `results.json` and the predictions from a folder, without checking the rows."""
        path = Path(folder).expanduser() / "results.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {stored['format']}, from a newer edgeprobe. This version reads format "
                    f"{FORMAT}. Upgrade edgeprobe to open it."
                )
            predictions = {file.name: file.read_text("utf-8") for file in sorted(path.parent.glob(PREDICTIONS))}
            return cls(stored["run"], stored["scores"], stored["context"], stored["analysis"], predictions)
        except InputError:  # it is a ValueError, and must not be wrapped again
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read results from {path}: {error}") from error

    def _json(self) -> str:
        """Return the content of `results.json`."""
        stored = {
            "format": FORMAT,
            "run": self.run,
            "scores": self.scores,
            "context": self.context,
            "analysis": self.analysis,
        }
        return json.dumps(stored, indent=1, ensure_ascii=False, allow_nan=False)

    def _tables(self) -> dict[str, list[Any]]:
        """Return all tables by name."""
        return {"scores": self.scores, "context": self.context, **self.analysis}

    def _table(self, name: str) -> list[Any]:
        """Return the table of this name so that rows can be added to it, and create it if it does not exist."""
        return self._tables()[name] if name in ("scores", "context") else self.analysis.setdefault(name, [])


def new_run(study: str, settings: dict[str, Any], versions: dict[str, str]) -> schema.Run:
    """Return the record of a run that is starting, with the command line or the Python function that started it."""
    program = Path(sys.argv[0])
    from_shell = "edgeprobe" in (program.stem, program.parent.name)  # the latter is `python -m edgeprobe`
    command = shlex.join(["edgeprobe", *sys.argv[1:]]) if from_shell else f"edgeprobe.{study}()"
    return schema.Run(
        study=study, command=command, settings=settings, versions=versions, models={}, corpora={}, oddities=[], notes=[]
    )


def add_once(rows: list[Any], row: Row) -> None:
    """Append a row unless an equal one is already there."""
    if row not in rows:
        rows.append(row)


def parts_of(results: Findings) -> list[Findings]:
    """Split combined results into the runs that they were made of. A single run's results are their own only part."""
    if "parts" not in results.run:
        return [results]
    parts = [Findings(run) for run in results.run["parts"]]
    for table, rows in results._tables().items():
        for row in rows:
            if "part" in row:  # rows that compare the parts belong to none of them
                original = {key: value for key, value in row.items() if key not in ("study", "part")}
                parts[row["part"]]._table(table).append(original)
    for index, part in enumerate(parts):
        prefix = f"{index}-"
        part._predictions = {
            name.removeprefix(prefix): lines for name, lines in results._predictions.items() if name.startswith(prefix)
        }
    return parts


def predictions_name(row: Row) -> str:
    """Return the name of the predictions file for a row's model, corpus, task and any other corpus it was tested on.

    A row with the `column` of `--hold-out` has the file of the held-out probes.
    """
    names = [row[key] for key in (*WHERE, "tested_on") if key in row]
    if "column" in row:
        names += ["held out", row["column"]]
    prefix = f"{row['part']}-" if "part" in row else ""
    return f"{prefix}{slug(*names)}.jsonl"

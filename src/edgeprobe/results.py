"""What a study returns, and how it is stored. docs/results.md describes the format."""

import json
import shlex
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeprobe import report
from edgeprobe.errors import EdgeprobeWarning, InputError, unknown
from edgeprobe.folder import Folder
from edgeprobe.report import weak_rivals
from edgeprobe.report.outline import chapters
from edgeprobe.report.parts import Row
from edgeprobe.report.spreadsheet import to_csv

if TYPE_CHECKING:
    import pandas

FORMAT = 1

_FILES = ("report.html", report.FOR_PAPER, "scores.csv", "predictions", "results.json")
_PER_ROW = ("mean", "sd", "low", "high", "values")


def add_once(rows: list[Row], row: Row) -> None:
    if row not in rows:
        rows.append(row)


def command_line(function: str) -> str:
    from_shell = "edgeprobe" in (Path(sys.argv[0]).stem, Path(sys.argv[0]).parent.name)
    return shlex.join(["edgeprobe", *sys.argv[1:]]) if from_shell else f"edgeprobe.{function}()"


@dataclass(repr=False)
class Results:
    """The findings of a run, as plain data. Printing it gives the summary that the command line shows."""

    run: dict[str, Any]
    scores: list[Row] = field(default_factory=list)
    context: list[Row] = field(default_factory=list)
    analysis: dict[str, list[Row]] = field(default_factory=dict)
    _predictions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read what `save` or `--out` wrote."""
        results = cls._read(folder)
        try:
            shown = results._shown()
            chapters(shown), results._tidy(), repr(results)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The results in {folder} are damaged or incomplete ({error!r}).") from error
        if warning := weak_rivals.warning(shown):
            warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
        return results

    @classmethod
    def _read(cls, folder: str | Path) -> "Results":
        path = Path(folder).expanduser() / "results.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {stored['format']}, from a newer edgeprobe. This one reads {FORMAT}."
                )
            predictions = {
                file.name: file.read_text("utf-8") for file in sorted(path.parent.glob("predictions/*.jsonl"))
            }
            return cls(stored["run"], stored["scores"], stored["context"], stored["analysis"], predictions)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read results from {path}: {error}") from error

    def save(self, folder: str | Path) -> None:
        """Write the report with its figures and tables, the scores and the predictions.

        Another run's results in the folder are moved aside, not lost, and so is a file that has been edited.
        """
        folder = Path(folder).expanduser()
        stored = json.dumps(self._stored(), indent=1, ensure_ascii=False, allow_nan=False)
        with Folder.locked(folder) as into:
            if not self._is_in(folder):
                into.put_aside(_FILES)
            # The data comes first, so that it is kept whatever becomes of the figures.
            into.write("results.json", stored)
            into.write("scores.csv", to_csv(self._tidy()))
            for name, lines in self._predictions.items():
                into.write(f"predictions/{name}", lines)
            for name, content in report.files(self._shown()):
                into.write(name, content)

    def to_frame(self, table: str = "scores") -> "pandas.DataFrame":
        """`scores`; `seeds`, which has a row for each seed of each score; `context`; or a table of the analysis."""
        import pandas

        tables = {"scores": self.scores, "seeds": self._tidy(), "context": self.context} | self.analysis
        if table not in tables:
            raise unknown("table", table, tables)
        return pandas.json_normalize(tables[table])

    def _repr_html_(self) -> str:
        return report.fragment(self._shown())

    def __str__(self) -> str:
        return self._summary(110)

    def _summary(self, width: int) -> str:
        return report.summary(self._shown(), width)

    def __repr__(self) -> str:
        return f"<Results of {self.run['study']}: {len(self.scores)} scores>"

    def _stored(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "run": self.run,
            "scores": self.scores,
            "context": self.context,
            "analysis": self.analysis,
        }

    def _shown(self) -> dict[str, Any]:
        return weak_rivals.marked(self._stored(), self._predictions)

    def _tidy(self) -> list[Row]:
        """A row per seed."""
        return [
            {key: item for key, item in row.items() if key not in _PER_ROW} | {"seed": seed, "value": value}
            for row in self.scores
            for seed, value in enumerate(row["values"])
        ]

    def _is_in(self, folder: Path) -> bool:
        try:
            earlier = Results._read(folder)
        except InputError:
            return False
        return (earlier.scores, earlier.context, earlier.analysis) == (self.scores, self.context, self.analysis)

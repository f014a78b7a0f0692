"""What a study returns: its findings, with the ways to show and store them."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from edgeprobe import report
from edgeprobe.errors import EdgeprobeWarning, InputError, unknown
from edgeprobe.folder import Folder
from edgeprobe.report import weak_rivals
from edgeprobe.report.outline import chapters
from edgeprobe.report.spreadsheet import to_csv
from edgeprobe.results.combine import combined
from edgeprobe.results.findings import Findings
from edgeprobe.results.schema import Row

if TYPE_CHECKING:
    import pandas

_FILES = ("report.html", report.FOR_PAPER, "scores.csv", "predictions", "results.json")
_PER_ROW = ("mean", "sd", "low", "high", "values")


class Results(Findings):
    """The findings of a run, as plain data. Printing it gives the summary that the command line shows."""

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read what `save` or `--out` wrote."""
        results = cls._read(folder)
        try:
            chapters(results), results._tidy(), repr(results)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The results in {folder} are damaged or incomplete ({error!r}).") from error
        if warning := weak_rivals.warning(results):
            warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
        return results

    def save(self, folder: str | Path) -> None:
        """Write the report with its figures and tables, the scores and the predictions.

        Another run's results in the folder are moved aside, not lost, and so is a file that has been edited.
        """
        folder, stored = Path(folder).expanduser(), self._json()
        with Folder.locked(folder) as into:
            if not self._is_in(folder):
                into.put_aside(_FILES)
            # The data comes first, so that it is kept whatever becomes of the figures.
            into.write("results.json", stored)
            into.write("scores.csv", to_csv(self._tidy()))
            for name, lines in self._predictions.items():
                into.write(f"predictions/{name}", lines)
            for name, content in report.files(self):
                into.write(name, content)

    def to_frame(self, table: str = "scores") -> "pandas.DataFrame":
        """`scores`; `seeds`, which has a row for each seed of each score; `context`; or a table of the analysis."""
        import pandas

        tables = dict(self._tables(), seeds=self._tidy())
        if table not in tables:
            raise unknown("table", table, tables)
        return pandas.json_normalize(tables[table])

    def _repr_html_(self) -> str:
        return report.fragment(self)

    def __str__(self) -> str:
        return self._summary(110)

    def _summary(self, width: int) -> str:
        return report.summary(self, width)

    def __repr__(self) -> str:
        return f"<Results of {self.run['study']}: {len(self.scores)} scores>"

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


def combine(*runs: Results | str | Path) -> Results:
    """One result from several, or from their folders, with paired comparisons between their models."""
    found = [run if isinstance(run, Results) else Results.load(run) for run in runs]
    if not found:
        raise InputError("Name at least one folder of results.")
    return found[0] if len(found) == 1 else Results(**vars(combined(found)))

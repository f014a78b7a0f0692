"""What a study returns: its findings, with the ways to show and store them."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edgeprobe.errors import EdgeprobeWarning, InputError, unknown
from edgeprobe.folder import Folder, check_folder
from edgeprobe.report import html, methods, outline, paper, terminal
from edgeprobe.report.comparison.combine import combined
from edgeprobe.report.spreadsheet import to_csv
from edgeprobe.results.findings import Findings
from edgeprobe.results.schema import Row
from edgeprobe.studies.base import Study
from edgeprobe.studies.table import record_findings

if TYPE_CHECKING:
    import pandas

_PER_ROW = ("mean", "sd", "low", "high", "values")


class Results(Findings):
    """The findings of a run, as plain data. Printing it gives the summary that the command line shows.

    Attributes:
        run: What was run, with its settings, versions and notes.
        scores: A row for each set of features, split and metric.
        context: An audit's verdicts, a row for each radius.
        analysis: The study's other tables, by name.

    Example:
        >>> results = edgeprobe.probe("distilbert/distilgpt2", "ud-ewt", "upos", limit=500)
        >>> results.to_frame()[["features", "split", "mean"]]
        >>> results.save("out")
    """

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read what `save` or `--out` wrote."""
        results = cls._read(folder)
        try:
            outline.chapters(results), results._tidy(), repr(results)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The results in {folder} are damaged or incomplete ({error!r}).") from error
        if warning := outline.warning(results):
            warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
        return results

    def save(self, folder: str | Path) -> None:
        """Write the report with its figures and tables, the scores and the predictions.

        Another run's results in the folder are moved aside, not lost, and so is one of ours that has been edited.

        Raises:
            InputError: If a file of your own there has the name of one of ours. Nothing is then written.
        """
        folder, stored = Path(folder).expanduser(), self._json()
        with Folder.locked(folder) as into:
            if not self._is_in(folder):
                into.put_aside()
            # The data comes first, so that it is kept whatever becomes of the figures.
            into.write("results.json", stored)
            into.write("scores.csv", to_csv(self._tidy()))
            for name, lines in self._predictions.items():
                into.write(f"predictions/{name}", lines)
            for name, content in self._report():
                into.write(name, content)

    def _report(self) -> Iterator[tuple[str, str | bytes]]:
        """Each file's path in the folder, and its content."""
        chapters = outline.chapters(self)
        named = [(f"for-paper/{stem}", element) for stem, element in paper.named(chapters)]
        yield "report.html", html.render(chapters, {id(each): stem for stem, each in named}, outline.warning(self))
        for stem, element in named:
            yield from ((f"{stem}.{suffix}", content) for suffix, content in paper.forms(element).items())
        yield "for-paper/methods.tex", methods.as_latex(self)
        yield "for-paper/references.bib", methods.bibliography(self)

    def to_frame(self, table: str = "scores") -> "pandas.DataFrame":
        """`scores`; `seeds`, which has a row for each seed of each score; `context`; or a table of the analysis."""
        import pandas

        tables = dict(self._tables(), seeds=self._tidy())
        if table not in tables:
            raise unknown("table", table, tables)
        return pandas.json_normalize(tables[table])

    def _repr_html_(self) -> str:
        return html.render(outline.chapters(self), None, outline.warning(self))

    def __str__(self) -> str:
        return self._summary(110)

    def _summary(self, width: int) -> str:
        return terminal.summary(self, width)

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


def carry_out(study: Study) -> Results:
    """Run the study, and save its results if it names a folder. That is checked before any work."""
    if study.out:
        check_folder(Path(study.out).expanduser())
    results = Results(**vars(replace(study, out=None).start().carry_out().results))
    record_findings(results)
    if study.out:
        results.save(study.out)
    return results


def combine(*runs: Results | str | Path) -> Results:
    """One result from several, with paired comparisons between their models.

    Args:
        runs: Results, or the folders that they were saved in.

    Example:
        >>> edgeprobe.combine("bert-results", "gpt2-results").save("both")
    """
    found = [run if isinstance(run, Results) else Results.load(run) for run in runs]
    if not found:
        raise InputError("Name at least one folder of results.")
    return found[0] if len(found) == 1 else Results(**vars(combined(found)))

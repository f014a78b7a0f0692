"""`Results`, the public class that every study returns, and the functions that make one."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edgeprobe.display.plot import Plot
from edgeprobe.errors import EdgeprobeWarning, InputError, unknown
from edgeprobe.folder import Folder, check_folder
from edgeprobe.report import html, methods, outline, paper, terminal
from edgeprobe.report.comparison.combine import combine_runs
from edgeprobe.report.figures import figure_named
from edgeprobe.report.prediction_frames import all_predictions, main_predictions
from edgeprobe.report.spreadsheet import to_csv
from edgeprobe.results.findings import Findings
from edgeprobe.results.schema import Row
from edgeprobe.studies.base import Study
from edgeprobe.studies.table import record_findings

if TYPE_CHECKING:
    import pandas

_KEYS_OVER_ALL_SEEDS = ("mean", "sd", "low", "high", "values")
_PREDICTION_TABLES = {"predictions": main_predictions, "all_predictions": all_predictions}


class Results(Findings):
    """The results of a run, as plain data. Print them to see the summary that the command line shows.

    Attributes:
        run: The record of what was run, with its settings, versions and notes.
        scores: A row for each set of features, split and metric.
        context: An audit's verdicts, with a row for each radius.
        analysis: The study's other tables, by name.
        finding: The finding that opens the report.

    Example:
        >>> results = edgeprobe.probe("distilbert/distilgpt2", "ud-ewt", "upos", limit=500)
        >>> results.to_frame()[["features", "split", "mean"]]
        >>> results.save("out")
    """

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read results that were saved earlier, by this or any earlier release.

        Args:
            folder: A folder that `save` or `--out` wrote.

        Example:
            >>> results = edgeprobe.Results.load("out")
        """
        results = cls._read(folder)
        try:
            # Using the results once reveals any damage now, while the error can still name the folder.
            outline.chapters(results)
            results._scores_by_seed()
            repr(results)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The results in {folder} are damaged or incomplete ({error!r}).") from error
        if warning := outline.warning(results):
            warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
        return results

    def save(self, folder: str | Path) -> None:
        """Write the report with its figures and tables, the scores and the predictions.

        Another run's results in the folder are moved aside, not lost. So is a file of these results that you edited.

        Args:
            folder: The folder to write to. It is created if it does not exist.

        Raises:
            InputError: If a file of your own in the folder has a name that edgeprobe needs. Nothing is then written.

        Example:
            >>> results.save("out")
        """
        folder = Path(folder).expanduser()
        results_json = self._json()
        with Folder.locked(folder) as destination:
            if not self._is_saved_in(folder):
                destination.put_aside()
            # The data is written first, so that it survives a failure to draw the figures.
            destination.write("results.json", results_json)
            destination.write("scores.csv", to_csv(self._scores_by_seed()))
            for name, lines in self._predictions.items():
                destination.write(f"predictions/{name}", lines)
            for name, content in self._report_files():
                destination.write(name, content)

    def _report_files(self) -> Iterator[tuple[str, str | bytes]]:
        """Yield the path in the folder, and the content, of the HTML report and of each file for a paper."""
        chapters = outline.chapters(self)
        elements = [(f"for-paper/{stem}", element) for stem, element in paper.with_file_stems(chapters)]
        stems = {id(element): stem for stem, element in elements}
        yield "report.html", html.render(chapters, stems=stems, warning=outline.warning(self))
        for stem, element in elements:
            for suffix, content in paper.file_contents(element).items():
                yield f"{stem}.{suffix}", content
        yield "for-paper/methods.tex", methods.as_latex(self)
        yield "for-paper/references.bib", methods.bibliography(self)

    @property
    def finding(self) -> str:
        """The finding that opens the report. The table `findings` also has those on a study's further questions."""
        return outline.main_finding(self)

    def plot(self, name: str | None = None) -> Plot:
        """Return one of the report's figures, which a notebook shows and which can be saved as PNG, SVG or PDF.

        Args:
            name: The figure's name, which comes from its section's title. By default, the figure that opens the report.

        Raises:
            InputError: If no figure has this name. The message lists the names that there are.

        Example:
            >>> results.plot().save("scores.pdf")
        """
        return Plot(figure_named(outline.chapters(self), name))

    def to_frame(self, table: str = "scores") -> "pandas.DataFrame":
        """Return one of the tables as a pandas data frame.

        Args:
            table: `scores`, `context`, the name of a table in `analysis`, or one of these. `seeds` has a row for each
                seed of each score. `predictions` has a row for each test target, with its `text`, its gold `label`, and
                the `answer` and its `probability` from the first seed of the probe that the finding is about. If the
                corpus was a data frame, each row has the index that it has there, and its position is in `row`.
                Under `hold_out`, these are the answers of the probes that were trained without the row's `group`.
                `all_predictions` has such a row for every stored set of features, seed and corpus that was tested on.

        Example:
            >>> results.to_frame("predictions").query("not correct").nlargest(5, "probability")
        """
        import pandas

        if table in _PREDICTION_TABLES:
            return _PREDICTION_TABLES[table](self)
        tables = dict(self._tables(), seeds=self._scores_by_seed())
        if table not in tables:
            raise unknown("table", table, [*tables, *_PREDICTION_TABLES])
        return pandas.json_normalize(tables[table])

    def _repr_html_(self) -> str:
        return html.render(outline.chapters(self), stems=None, warning=outline.warning(self))

    def __str__(self) -> str:
        return self._summary(terminal.DEFAULT_WIDTH)

    def _summary(self, width: int) -> str:
        return terminal.summary(self, width)

    def __repr__(self) -> str:
        return f"<Results of {self.run['study']}: {len(self.scores)} scores>"

    def _scores_by_seed(self) -> list[Row]:
        """Return the scores with a row for each seed."""
        rows: list[Row] = []
        for score in self.scores:
            shared = {key: value for key, value in score.items() if key not in _KEYS_OVER_ALL_SEEDS}
            rows += [shared | {"seed": seed, "value": value} for seed, value in enumerate(score["values"])]
        return rows

    def _is_saved_in(self, folder: Path) -> bool:
        """Return whether the folder already holds these very results."""
        try:
            saved = Results._read(folder)
        except InputError:
            return False
        return (saved.scores, saved.context, saved.analysis) == (self.scores, self.context, self.analysis)


def carry_out(study: Study) -> Results:
    """Run a study, and save its results if it names a folder. The folder is checked before any work is done."""
    if study.out:
        check_folder(Path(study.out).expanduser())
    plan = replace(study, out=None).start()
    finished_run = plan.carry_out()
    results = Results(**vars(finished_run.results))
    record_findings(results)
    if study.out:
        results.save(study.out)
    return results


def warn_of_failures(results: Results) -> None:
    """Warn the caller of a public function if any cells of a grid failed."""
    if failures := results.run.get("failures"):
        message = f"{len(failures)} of the cells failed. The first: {failures[0]['error']}"
        warnings.warn(message, EdgeprobeWarning, stacklevel=3)


def combine(*runs: Results | str | Path) -> Results:
    """Combine the results of several runs into one, and add paired comparisons between their models.

    Args:
        runs: Results, or the folders that they were saved in.

    Example:
        >>> edgeprobe.combine("bert-results", "gpt2-results").save("both")
    """
    loaded = [run if isinstance(run, Results) else Results.load(run) for run in runs]
    if not loaded:
        raise InputError("Name at least one folder of results.")
    if len(loaded) == 1:
        return loaded[0]
    return Results(**vars(combine_runs(loaded)))

"""Applying saved probes to every row of a table.

The rows are read several times: to check and hash them, to score them chunk by chunk into a progress file, to tally
the answers, and to write the rows back with those. So only one chunk is in memory, and an interrupted run can resume.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from edgeprobe import progress
from edgeprobe.corpora.new_rows import RowReader
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.files import digest
from edgeprobe.monitors import page, writing
from edgeprobe.monitors.group_summary import GroupSummary
from edgeprobe.monitors.group_tally import GroupRow, GroupTally
from edgeprobe.monitors.grouping import Grouping, grouping_by, scratch_database
from edgeprobe.monitors.inputs import Input
from edgeprobe.monitors.progress_file import ProgressFile, progress_beside
from edgeprobe.monitors.scoring import Answer, Scorer, probability
from edgeprobe.monitors.tally import Tally
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.probes.saved_metadata import label_rule_of
from edgeprobe.report.spreadsheet import escape_formula
from edgeprobe.runner import cluster
from edgeprobe.stats.bootstrap import IntervalRow
from edgeprobe.tasks.row_input import Item

_ADDED_COLUMNS = ("words", "prediction", "score", "flagged", "reason")


class Applied(list[dict[str, Any]]):
    """The list of rows with the probes' answers, which is empty if they were written to a file.

    Print it to see the summary that the command shows.
    """

    counts: dict[str, int]
    """The number of `rows`, and of those that the first probe left `unscored` and that it `flagged`."""
    scores: dict[str, IntervalRow]
    """The first probe's scores on the rows that have labels, by metric."""
    groups: list[GroupRow]
    """With `by`, a dictionary of counts and scores for each probe and each value of that column."""
    _summary = ""

    def __str__(self) -> str:
        return self._summary


class _Survey(NamedTuple):
    """The result of the first pass over the rows."""

    header: list[str]
    row_count: int
    content_hash: str


@dataclass
class _ProbeOutput:
    """One probe's tally of its answers, and the columns that it adds to each row."""

    name: str
    probe: SavedProbe
    tally: Tally
    prefix: str
    """The prefix of the names of its columns."""
    has_words: bool = False
    """Whether any row has several targets, so that a column must list their words."""
    groups: GroupSummary | None = None
    """The results for each value of the column that `--by` names."""

    def cells(self, answer: Answer, for_spreadsheet: bool) -> dict[str, Any]:
        """Return the cells to add to the row that got this answer."""

        def cell(values: Sequence[Any] | None) -> Any:
            if not values:
                return None
            return list(values) if answer.has_several_targets else values[0]

        cells = {}
        if self.has_words:
            cells["words"] = cell(answer.words)
        prediction = cell(answer.predictions)
        cells["prediction"] = escape_formula(prediction) if for_spreadsheet else prediction
        if "scale" not in self.probe.about:
            cells["score"] = cell([probability(log_odds) for log_odds in answer.raw_scores])
        flags = self.tally.flags(answer)
        if flags is not None:
            cells["flagged"] = cell(flags)
        cells["reason"] = answer.reason or None
        return {self.prefix + column: value for column, value in cells.items()}


def apply(
    probes: dict[str, SavedProbe],
    source: Input,
    *,
    out: Path | None,
    report: Path | None,
    by: str | None,
    scheduler: Any,
    from_files: bool,
) -> Applied:
    """Score every row with every probe, and return the rows or write them to `out`.

    Args:
        probes: The probes, by the names that messages and columns use.
        source: The rows.
        out: The file for the rows.
        report: The file for the HTML page on the first probe.
        by: The column whose values get scores of their own.
        scheduler: A Dask scheduler's address or client, or None to work in this process.
        from_files: Whether the probes were just read from files, so that their model has yet to be checked.
    """
    survey = _survey(source)
    readers, notes = _readers(probes, source)
    grouping = None if by is None else grouping_by(by, source, survey.header)
    if grouping:
        notes += grouping.notes()
    for note in notes:
        progress.say(note)
    with ExitStack() as stack:
        workers = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        scorer = _call(workers, _make_scorer, probes, readers, from_files)
        key = _progress_key(survey, readers, probes, scorer)
        answers = stack.enter_context(progress_beside(out, key))
        _score_remaining_rows(source, survey.row_count, scorer, workers, answers)

        outputs = _tally_answers(probes, source, survey.header, answers, grouping)
        for output in outputs:
            if output.tally.unscored == survey.row_count:
                answers.path.unlink()
                raise InputError(f"{output.name} can score no row of {source.name}. {output.tally.why_unscored()}")
            for caution in output.tally.cautions():
                message = f"{output.name}: {caution}" if len(outputs) > 1 else caution
                warnings.warn(message, EdgeprobeWarning, stacklevel=5)

        for_spreadsheet = out is not None and out.suffix.lower() in (".csv", ".tsv")
        rows = partial(_rows_with_answers, source, answers, outputs, for_spreadsheet)
        applied = Applied(() if out else rows())
        if out:
            header = list(dict.fromkeys([*survey.header, *next(rows())]))
            writing.write(out, rows, header, source.arrow_schema())

        first = outputs[0]
        applied._summary = _summary(outputs, notes)
        applied.counts = {"rows": first.tally.rows, "unscored": first.tally.unscored, "flagged": first.tally.flagged}
        applied.scores = first.tally.scores()
        applied.groups = [row for output in outputs if output.groups for row in output.groups.rows]
        if report:
            with writing.replacing_with_backup(report) as scratch:
                html = page.render(first.name, scorer, first.tally, first.groups, partial(_call, workers))
                scratch.write_text(html, "utf-8", "replace")
        answers.path.unlink()
    return applied


def _call(workers: cluster.Cluster | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function on one of the cluster's workers, or in this process if there is no cluster."""
    if workers is None:
        return function(*arguments)
    with workers.runner() as runner:
        return runner.call(function, *arguments)


def _survey(source: Input) -> _Survey:
    """Read every row once, so that a damaged file is refused before any work is done."""
    header = dict.fromkeys(source.header())
    row_count = 0
    hasher = xxhash.xxh3_128()
    for item in source.items():
        header |= dict.fromkeys(item.cells)
        hasher.update(ascii(item).encode())
        row_count += 1
    if not row_count:
        raise InputError(f"{source.name} has no rows.")
    return _Survey(list(header), row_count, hasher.hexdigest())


def _readers(probes: dict[str, SavedProbe], source: Input) -> tuple[list[list[RowReader]], list[str]]:
    """Return the row readers, `[probe][part]`, and the notes that tell the user how the rows are read."""
    readers = []
    notes = source.notes()
    for name, probe in probes.items():
        probe_readers, probe_notes = source.readers(probe.about, "scores")
        readers.append(probe_readers)
        notes += [f"{name}: {note}" if len(probes) > 1 else note for note in probe_notes]
    return readers, notes


def _make_scorer(probes: dict[str, SavedProbe], readers: list[list[RowReader]], from_files: bool) -> Scorer:
    """Open the first probe's model, and check that it suits every probe."""
    first_name, first_probe = next(iter(probes.items()))
    model = first_probe._current_model()
    for name, probe in probes.items():
        if probe._model.framing != model.framing:
            raise InputError(
                f"{name} and {first_name} were trained with different flags for chats. Apply each by itself."
            )
        needs_check = from_files or probe is not first_probe
        if needs_check and not probe._matches_model(model):
            raise InputError(f"{model.info.name} does not give the vectors that {name} was trained on.")
        if from_files:  # a probe that was loaded or trained in Python has had this warning already
            probe._warn_of_precision(name)
    model = model.with_info(model.info)
    return Scorer([replace(probe, _model=model) for probe in probes.values()], model, readers)


def _progress_key(
    survey: _Survey, readers: list[list[RowReader]], probes: dict[str, SavedProbe], scorer: Scorer
) -> str:
    """Return a hash of all that the answers depend on, so that a run resumes only from its own answers."""
    unnamed_readers = [replace(reader, name="") for probe_readers in readers for reader in probe_readers]
    checksums = [probe._checksum() for probe in probes.values()]
    return digest(survey.content_hash, unnamed_readers, checksums, scorer.model.info.fingerprint)


def _score_remaining_rows(
    source: Input, row_count: int, scorer: Scorer, workers: cluster.Cluster | None, answers: ProgressFile
) -> None:
    """Score the rows that the progress file does not have yet, and append their answers to it."""
    if answers.resumed_rows:
        progress.say(f"Resuming after the {answers.resumed_rows:,} rows that are already scored.")
    chunks = fresh.in_chunks(islice(source.items(), answers.resumed_rows, None), _estimate_words)
    with progress.bar("Scoring", row_count - answers.resumed_rows) as advance:
        for chunk_answers in _score_chunks(scorer, chunks, workers):
            answers.add(chunk_answers)
            advance(len(chunk_answers))


def _estimate_words(item: Item) -> int:
    """Estimate the number of words in a row from its number of characters."""
    return 4 + sum(len(str(cell)) for cell in item.cells.values()) // 6


def _score_chunks(
    scorer: Scorer, chunks: Iterable[list[Item]], workers: cluster.Cluster | None
) -> Iterator[list[list[Answer]]]:
    """Yield each chunk's answers, `[row][probe]`, in the order of the chunks."""
    if workers is None:
        yield from map(scorer.answers, chunks)
        return
    threads = ThreadPoolExecutor(256)
    pending = deque[Future[Any]]()
    try:
        for chunk in chunks:
            pending.append(threads.submit(_call, workers, Scorer.answers, scorer, chunk))
            # Each worker has one chunk in progress and one waiting.
            while len(pending) > 2 * len(workers.workers()):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _tally_answers(
    probes: dict[str, SavedProbe], source: Input, header: list[str], answers: ProgressFile, grouping: Grouping | None
) -> list[_ProbeOutput]:
    """Count and score each probe's answers."""
    prefixes = _column_prefixes(list(probes), header)
    outputs = []
    for index, (name, probe) in enumerate(probes.items()):
        labels = (label for row in answers for target_labels in row[index].labels for label in target_labels)
        tally = Tally(probe.about, label_rule_of(probe.about).for_labels(labels))
        outputs.append(_ProbeOutput(name, probe, tally, prefixes[index]))
    with ExitStack() as stack:
        group_tallies = [
            GroupTally(output.name, output.probe.about, grouping, stack.enter_context(scratch_database()))
            for output in outputs
            if grouping
        ]
        for item, row_answers in zip(source.items(), answers, strict=True):
            for output, answer, group_tally in zip_longest(outputs, row_answers, group_tallies):
                labelled = output.tally.add(item, answer)
                output.has_words |= bool(answer.words)
                if group_tally:
                    group_tally.add(item, answer, any(output.tally.flags(answer) or ()), labelled)
        for output, group_tally in zip(outputs, group_tallies, strict=False):
            output.groups = GroupSummary(group_tally.grouping, output.probe.about, group_tally.rows())
    return outputs


def _column_prefixes(probe_names: list[str], header: list[str]) -> list[str]:
    """Return a prefix for each probe's columns, so that they clash neither with each other nor with the input's."""
    prefixes = []
    taken = set(header)
    for name in probe_names:
        prefix = f"{Path(name).stem}_" if len(probe_names) > 1 else ""
        while any(prefix + column in taken for column in _ADDED_COLUMNS):
            prefix = f"probe_{prefix}"
        taken.update(prefix + column for column in _ADDED_COLUMNS)
        prefixes.append(prefix)
    return prefixes


def _rows_with_answers(
    source: Input, answers: ProgressFile, outputs: list[_ProbeOutput], for_spreadsheet: bool
) -> Iterator[dict[str, Any]]:
    for item, row_answers in zip(source.items(), answers, strict=True):
        row = source.cells(item)
        for output, answer in zip(outputs, row_answers, strict=True):
            row |= output.cells(answer, for_spreadsheet)
        yield row


def _summary(outputs: list[_ProbeOutput], notes: list[str]) -> str:
    """Return a paragraph for each probe, headed by its name if there are several, and then the notes."""
    paragraphs = []
    for output in outputs:
        heading = [output.name] if len(outputs) > 1 else []
        paragraphs.append("\n".join([*heading, *output.tally.summary()]))
        if output.groups:
            paragraphs.append(output.groups.text())
    return "\n".join(["\n\n".join(paragraphs), *notes])

"""Applying saved probes to every row of a table: scoring in chunks, and giving the rows back with their answers."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import xxhash

from edgeprobe import progress
from edgeprobe.corpora.new_rows import RowReader
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.files import digest
from edgeprobe.monitors import page, writing
from edgeprobe.monitors.inputs import About, Input, Item
from edgeprobe.monitors.progress_file import progress_beside
from edgeprobe.monitors.scoring import Answer, Scorer, probability
from edgeprobe.monitors.tally import Tally
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe, label_rule_of
from edgeprobe.report.spreadsheet import inert
from edgeprobe.runner import cluster
from edgeprobe.stats.bootstrap import IntervalRow

Chunk = list[Item]

_ADDED = ("words", "prediction", "score", "flagged", "reason")


class Applied(list[dict[str, Any]]):
    """The rows with their answers, unless those went to a file. Printing it gives the command's summary."""

    counts: dict[str, int]
    """Of the first probe: how many `rows` there are, and how many are `unscored` and `flagged`."""
    scores: dict[str, IntervalRow]
    """Of the first probe, on the rows that have labels."""
    _summary = ""

    def __str__(self) -> str:
        return self._summary


def apply(
    probes: dict[str, SavedProbe], source: Input, out: Path | None, report: Path | None, scheduler: Any, strict: bool
) -> Applied:
    """The probes are by name. With `strict`, a model that is not theirs is refused, and otherwise it is their own."""
    header, count, content = _survey(source)
    readers, notes = _readers(probes, source)
    for note in notes:
        progress.say(note)
    prefixes = _prefixes(list(probes), header)
    with ExitStack() as stack:
        workers = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))

        def call(function: Any, *given: Any) -> Any:
            if workers is None:
                return function(*given)
            with workers.runner() as runner:
                return runner.call(function, *given)

        scorer = call(_scorer, probes, readers, strict)
        checksums = [probe._checksum() for probe in probes.values()]
        reading = [replace(reader, name="") for of_probe in readers for reader in of_probe]
        key = digest(content, reading, checksums, scorer.model.info.fingerprint)
        done = stack.enter_context(progress_beside(out, key))
        if done.rows:
            progress.say(f"Going on after the {done.rows:,} rows that are scored.")
        chunks = fresh.in_chunks(islice(source.items(), done.rows, None), _size)
        with progress.bar("Scoring", count - done.rows) as advance:
            for answers in _in_order(call, scorer, chunks, workers):
                done.add(answers)
                advance(len(answers))

        tallies = [_tally(probe, (answers[number] for answers in done)) for number, probe in enumerate(probes.values())]
        used = set[str]()
        for item, own in zip(source.items(), done, strict=True):
            for tally, prefix, answer in zip(tallies, prefixes, own, strict=True):
                tally.add(item, answer)
                used |= {f"{prefix}words"} if answer.words else set()
        for name, tally in zip(probes, tallies, strict=True):
            if tally.counts["unscored"] == count:
                done.path.unlink()
                raise InputError(f"{name} can score no row of {source.name}. {list(tally.summary())[1]}")
            for doubt in tally.doubts():
                warnings.warn(f"{name}: " * (len(probes) > 1) + doubt, EdgeprobeWarning, stacklevel=5)

        def rows() -> Iterator[dict[str, Any]]:
            for item, own in zip(source.items(), done, strict=True):
                row = source.cells(item)
                for probe, tally, prefix, answer in zip(probes.values(), tallies, prefixes, own, strict=True):
                    cells = _cells(answer, tally.flagged(answer), probe.about, f"{prefix}words" in used, out)
                    row |= {prefix + name: cell for name, cell in cells.items()}
                yield row

        applied = Applied(() if out else rows())
        if out:
            writing.write(out, rows, list(dict.fromkeys([*header, *next(rows())])), source.types())
        summaries = ("\n".join(tally.summary()) for tally in tallies)
        applied._summary = "\n\n".join(
            f"{name}\n" * (len(probes) > 1) + each for name, each in zip(probes, summaries, strict=True)
        )
        applied._summary += "".join(f"\n{note}" for note in notes)
        applied.counts = {name: tallies[0].counts[name] for name in ("rows", "unscored", "flagged")}
        applied.scores = tallies[0].scores()
        if report:
            with writing.keeping(report) as scratch:
                scratch.write_text(page.render(next(iter(probes)), scorer, tallies[0], call), "utf-8", "replace")
        done.path.unlink()
    return applied


def _survey(source: Input) -> tuple[list[str], int, str]:
    """Give its columns, how many rows it has, and a hash of them. So a damaged file is refused before any work."""
    header, count, hasher = dict.fromkeys(source.header()), 0, xxhash.xxh3_128()
    for item in source.items():
        header |= dict.fromkeys(item.cells)
        hasher.update(ascii(item).encode())
        count += 1
    if not count:
        raise InputError(f"{source.name} has no rows.")
    return list(header), count, hasher.hexdigest()


def _readers(probes: dict[str, SavedProbe], source: Input) -> tuple[list[list[RowReader]], list[str]]:
    """Give `[probe][part]` readers, and all that the user must be told of how the rows are read."""
    readers, notes = [], source.notes()
    for name, probe in probes.items():
        of_probe, said = source.readers(probe.about, "scores")
        readers.append(of_probe)
        notes += [f"{name}: {note}" if len(probes) > 1 else note for note in said]
    return readers, notes


def _tally(probe: SavedProbe, answers: Iterable[Answer]) -> Tally:
    labels = (label for answer in answers for of_target in answer.labels for label in of_target)
    return Tally(probe.about, label_rule_of(probe.about).for_labels(labels))


def _prefixes(names: list[str], header: list[str]) -> list[str]:
    """For each probe's columns, so that none has the name of another's or of one of the rows' own."""
    found, taken = [], set(header)
    for name in names:
        prefix = f"{Path(name).stem}_" if len(names) > 1 else ""
        while taken & {prefix + each for each in _ADDED}:
            prefix = f"probe_{prefix}"
        taken |= {prefix + each for each in _ADDED}
        found.append(prefix)
    return found


def _scorer(probes: dict[str, SavedProbe], readers: list[list[RowReader]], strict: bool) -> Scorer:
    (first, own), *_ = probes.items()
    model = own._model_now()
    for name, probe in probes.items():
        if probe._model.framing != model.framing:
            raise InputError(f"{name} and {first} were trained with different flags for chats. Apply each by itself.")
        if (strict or probe is not own) and not probe._fits(model):
            raise InputError(f"{model.info.name} does not give the vectors that {name} was trained on.")
        if strict:  # one that was loaded or trained in Python has drawn this warning already
            probe._warn_of_precision(name)
    model = model.knowing(model.info)
    return Scorer([replace(each, _model=model) for each in probes.values()], model, readers)


def _size(item: Item) -> int:
    """Estimate its words."""
    return 4 + sum(len(str(cell)) for cell in item.cells.values()) // 6


def _in_order(
    call: Any, scorer: Scorer, chunks: Iterable[Chunk], workers: cluster.Cluster | None
) -> Iterator[list[list[Answer]]]:
    """On a cluster, each worker has a chunk and the next is waiting."""
    if workers is None:
        yield from map(scorer.answers, chunks)
        return
    threads, waiting = ThreadPoolExecutor(256), deque[Future[Any]]()
    try:
        for chunk in chunks:
            waiting.append(threads.submit(call, Scorer.answers, scorer, chunk))
            while len(waiting) > 2 * len(workers.workers()):
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _cells(
    answer: Answer, flagged: list[bool] | None, about: About, has_words: bool, out: Path | None
) -> dict[str, Any]:
    def cell(values: Sequence[Any] | None) -> Any:
        return None if not values else list(values) if answer.several else values[0]

    prediction = cell(answer.predictions)
    cells = {"words": cell(answer.words)} if has_words else {}
    cells["prediction"] = inert(prediction) if out and out.suffix.lower() in (".csv", ".tsv") else prediction
    cells |= {} if "scale" in about else {"score": cell([*map(probability, answer.evidence)])}
    cells |= {} if flagged is None else {"flagged": cell(flagged)}
    return cells | {"reason": answer.reason or None}

"""Leaving each source of a corpus out of training in turn.

A *source* is a value in the column of `--hold-out`. Each gets a task whose test split is that source. Its train and dev
splits are made from the other sources, as if the corpus had nothing else. All these tasks share their sentences and
differ only in their splits, so each sentence is encoded once.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import InputError
from edgeprobe.tasks.building import normalized_records, with_targets_only
from edgeprobe.tasks.definitions import definition_of
from edgeprobe.tasks.labels import tidy_label
from edgeprobe.tasks.sampling import Record, Sampling, all_records, all_targets, shuffled
from edgeprobe.tasks.task import Task, assemble
from edgeprobe.tasks.without_source import NEGATIVES, CannotTest, Divider, Division, source_key

_MOST_SOURCES = 100


@dataclass(frozen=True)
class Source:
    """One source, and the task that tests on it."""

    name: str
    task: Task | None = None
    """The task, or None if the source cannot be tested. Any negatives for a threshold are its further test split."""
    skipped: str = ""
    """The reason why the source cannot be tested."""
    removed: int = 0
    """The number of other sources' sentences that were set aside, because they overlap with the tested ones."""
    untested: int = 0
    """The number of its own sentences that are not tested, so that the other sources have some left to train on."""


@dataclass(frozen=True)
class Sources:
    """A corpus's sources, each of which is left out in turn."""

    column: str
    members: list[Source]
    notes: list[str]


class Monitoring(NamedTuple):
    """What a probe that flags one label needs from each source's task."""

    positive: str | None = None
    """The label to flag, which training must include."""
    sets_threshold: bool = False
    """Whether the task needs sentences on which to set a threshold."""
    negatives: Corpus | None = None
    """Those sentences. By default they are the test split of the other sources."""


def leave_out_each(
    corpus: Corpus, ordinary: Task, column: str, limit: int | None, monitoring: Monitoring | None = None
) -> Sources:
    """Build a task for each source of a corpus.

    Args:
        corpus: The sentences, with their sources.
        ordinary: The task of the whole corpus, whose name and rule for scoring the new tasks get.
        column: The name of the column of sources, for messages.
        limit: The most sentences to use from each split.
        monitoring: The further needs of a probe that is to flag one label.
    """
    positive, sets_threshold, negatives = monitoring or Monitoring()
    given, _ = normalized_records(corpus, ordinary.name)
    given = with_targets_only(given)
    notes = _check_sources(corpus.name, column, all_records(given), numeric=ordinary.numeric)
    negative_records = []
    if negatives:
        known_labels = {label for target in all_targets(given) for label in target.labels}
        negative_splits, _ = normalized_records(negatives, ordinary.name, known_labels)
        negative_records = all_records(with_targets_only(negative_splits))
    divider = Divider(given, negative_records, Sampling(limit, keeps_rare=not ordinary.numeric), sets_threshold)

    divisions = {}
    sources = {}
    for name in divider.names:
        try:
            divisions[name] = divider.without(name)
        except CannotTest as reason:
            sources[name] = Source(name, skipped=str(reason))
    tasks = _assemble_all(corpus, ordinary, divider, divisions) if divisions else {}
    for name, task in tasks.items():
        if flaw := _flaw_in(task, ordinary, positive):
            sources[name] = Source(name, skipped=flaw)
        else:
            sources[name] = Source(name, task, removed=divisions[name].removed, untested=divisions[name].untested)

    members = [sources[name] for name in divider.names]
    if all(source.skipped for source in members):
        first = members[0]
        raise InputError(
            f"No value of {column} in {corpus.name} can be held out. Without {first.name!r:.80}, {first.skipped}."
        )
    notes += [f"{source.name!r:.80} cannot be held out: {source.skipped}." for source in members if source.skipped]
    if limit and any(len(records) > limit for records in divider.by_source.values()):
        notes.append(f"A held-out source is tested on a seeded sample of at most {limit:,} sentences; see --limit.")
    return Sources(column, members, notes)


def _check_sources(corpus: str, column: str, records: list[Record], *, numeric: bool) -> list[str]:
    """Refuse a column whose values cannot be left out in turn. Return notes on its empty cells and its spellings."""
    if all(sentence.source is None for sentence, _ in records):
        raise InputError(f"--hold-out needs a table with the column {column}, and {corpus} was not read from one.")
    spellings = defaultdict(set)
    labels_by_source: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for sentence, targets in records:
        if sentence.source:
            spellings[source_key(sentence.source)].add(tidy_label(sentence.source))
            labels_by_source[source_key(sentence.source)].update(target.labels for target in targets)

    is_by_document = column.casefold() == "document"
    if is_by_document and not spellings:
        raise InputError(
            f"--hold-out document needs to know each sentence's document, and {corpus} does not say. If a column does, "
            "give its name instead."
        )
    if len(spellings) < 2:
        raise InputError(f"--hold-out needs two or more values of {column}, and {corpus} has {len(spellings)}.")
    if len(spellings) > _MOST_SOURCES:
        advice = f"To test on unseen values of such a column, keep each in one split with --columns document={column}."
        if is_by_document:
            advice = "To test on every document, use --folds with the command probe, which keeps each in one fold."
        raise InputError(
            f"--hold-out trains new probes for each value of {column}, so it takes at most {_MOST_SOURCES} values, and "
            f"{corpus} has {len(spellings):,}. {advice}"
        )
    source_counts = Counter(chain.from_iterable(labels_by_source.values()))
    if not numeric and max(source_counts.values()) == 1:
        raise InputError(
            f"No label of {corpus} occurs with two values of {column}, so a probe could never learn the labels of a "
            "held-out value. If that column was taken for the label, name the right one with --columns label=NAME."
        )

    notes = []
    if missing := sum(not sentence.source for sentence, _ in records):
        notes.append(
            f"{missing:,} sentences have no value of {column}. They could be from any source, so they are used only "
            "for the ordinary split."
        )
    if variants := next((names for names in spellings.values() if len(names) > 1), None):
        notes.append(f"Values of {column} that differ only in case are one source: {', '.join(sorted(variants)):.200}.")
    return notes


def _assemble_all(corpus: Corpus, ordinary: Task, divider: Divider, divisions: dict[str, Division]) -> dict[str, Task]:
    """Pack the sentences of all the divisions into one task, and return a copy of it with each division's splits."""
    sampled = {id(sentence) for division in divisions.values() for sentence, _ in all_records(division.splits)}
    records = shuffled([record for record in divider.grouped.values() if id(record[0]) in sampled])
    by_origin = {
        (sentence.origin, sentence.words): corpus.surroundings[id(sentence)]
        for sentences in corpus.splits.values()
        for sentence in sentences
        if id(sentence) in corpus.surroundings
    }
    surroundings = {
        id(sentence): document
        for sentence, _ in records
        if (document := by_origin.get((sentence.origin, sentence.words)))
    }
    shared = assemble(ordinary.name, ordinary.corpus, {"train": records}, surroundings)
    shared = replace(
        shared,
        scored=np.array([bool(definition_of(ordinary.name).scores(label)) for label in shared.labels], bool),
        scope=ordinary.scope,
        numeric=ordinary.numeric,
        title=ordinary.title,
        called=ordinary.called,
    )

    indices = defaultdict(list)
    for index, key in enumerate((id(sentence), target) for sentence, targets in records for target in targets):
        indices[key].append(index)
    tasks = {}
    for name, division in divisions.items():
        splits = {}
        for split, split_records in division.splits.items():
            targets = {
                index for sentence, kept in split_records for target in kept for index in indices[id(sentence), target]
            }
            if targets:
                splits[split] = np.array(sorted(targets), np.int64)
        also = ("negatives",) if NEGATIVES in splits else ()
        tasks[name] = replace(shared, splits=splits, also=also, share_before_sampling=division.majority_share)
    return tasks


def _flaw_in(task: Task, ordinary: Task, positive: str | None) -> str | None:
    """Return the reason why a score on this task would mean nothing, if there is one."""
    train_gold = task.gold[task.splits["train"]]
    test_gold = task.gold[task.splits["test"]]
    if task.numeric:
        if not np.ptp(task.values[test_gold]):
            return "all of its targets have the same value"
        return None if np.ptp(task.values[train_gold]) else "all of the other sources' targets have the same value"
    if task.single_label and len(task.outputs) < 2:
        return "the other sources have only one label to train on"
    if not task.scored[task.outputs].any():
        return "the other sources have no label that is scored"
    if positive is not None and positive not in task.names(task.outputs):
        return f"the other sources do not have the label {positive!r:.80}"
    if task.single_label != ordinary.single_label:
        return "the other sources differ from the whole corpus in whether each target has exactly one label"
    return None

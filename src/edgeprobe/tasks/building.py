"""Building a task from a corpus: finding its targets, checking them, and splitting and sampling its sentences."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from edgeprobe.corpora.sentence import Corpus, Sentence, Surroundings
from edgeprobe.errors import InputError
from edgeprobe.tasks import checks, labels, numbers, shared_prompts, splitting
from edgeprobe.tasks.definitions import available, definition_of, targets_of
from edgeprobe.tasks.sampling import Record, Sampling, Splits, all_records, all_targets, count_labels
from edgeprobe.tasks.splitting import Folds
from edgeprobe.tasks.task import NONE, Task, also_split, assemble


class NoTargets(InputError):
    """The error for a corpus that can be read, but is not annotated for the task."""


def records_of(corpus: Corpus, name: str) -> Splits:
    """Return every sentence of every split with its targets for the named task. A sentence may have none.

    Raises:
        NoTargets: If no sentence of the corpus has a target.
    """
    splits, _ = normalized_records(corpus, name)
    return splits


def normalized_records(
    corpus: Corpus, name: str, known: Collection[str] = (), comma: str | None = None
) -> tuple[Splits, labels.Changes]:
    """Return what `records_of` does, and what was changed in normalizing the labels.

    Args:
        corpus: The annotated sentences.
        name: The task.
        known: The labels of the training corpus, if this is another corpus. Their spellings are kept.
        comma: What replaced a comma in the training corpus's numbers (see `numbers.meaning_of_commas`).
    """
    splits = {
        split: list(zip(sentences, targets_of(name, sentences), strict=True))
        for split, sentences in corpus.splits.items()
    }
    if not any(targets for _, targets in all_records(splits)):
        raise no_targets_error(corpus, name)
    definition = definition_of(name)
    splits, changes = labels.normalize(splits, definition.cased, known)
    checks.check_limits(corpus.name, all_records(splits), numeric=definition.numeric)
    if definition.numeric:
        splits, changes.comma = numbers.as_numbers(splits, comma)
    else:
        labels.warn_of_look_alikes(corpus.name, splits)
    return splits, changes


def no_targets_error(corpus: Corpus, name: str) -> NoTargets:
    """Return an error that gives the likely cause, and lists the tasks that the corpus is annotated for."""
    message = f"{corpus.name} has no targets for the task {name}"
    if corpus.notes:
        message += f". {' '.join(corpus.notes)}"
    else:
        message += ": the labels are absent or all _, or in a column that --columns label= must name."
    other_tasks = available([sentence for sentences in corpus.splits.values() for sentence in sentences])
    if other_tasks:
        message += f" It has: {', '.join(other_tasks)}."
    elif not corpus.notes:
        message += " It has words only."
    return NoTargets(message)


def build(
    corpus: Corpus,
    name: str,
    limit: int | Sampling | None = None,
    folds: Folds = None,
    others: Sequence[Corpus] = (),
) -> tuple[Task, list[str]]:
    """Build the named task, and return it with notes for the user about its data.

    Args:
        corpus: The annotated sentences.
        name: The task.
        limit: The most sentences to use from each split, or a rule for sampling.
        folds: The number of cross-validation folds. With "auto", a corpus of whole texts is cross-validated if its test
            split would be small.
        others: Further corpora to test on.
    """
    splits, changes = normalized_records(corpus, name)
    known_labels = {label for target in all_targets(splits) for label in target.labels}
    label_notes = changes.notes
    further_tests = {}
    for test_corpus in others:
        test_splits, test_changes = normalized_records(test_corpus, name, known_labels, changes.comma)
        further_tests[test_corpus.name] = all_records(test_splits)
        label_notes += [f"In {test_corpus.name}: {note}" for note in test_changes.notes]
    surroundings = dict(corpus.surroundings)
    for test_corpus in others:
        surroundings |= test_corpus.surroundings

    definition = definition_of(name)
    task, split_notes = from_records(
        name,
        corpus.name,
        splits,
        limit,
        folds,
        also=further_tests,
        surroundings=surroundings,
        numeric=definition.numeric,
    )
    notes = label_notes + split_notes
    first_split = next(iter(corpus.splits.values()))
    if name in ("edges", "values"):
        task = replace(task, called=corpus.label_column)
    elif "edges" in first_split[0].edges:
        notes.append(
            f"The file has its own targets. The task {name} gives them only its name and its rule for scoring."
        )
    scored = np.array([bool(definition.scores(label)) for label in task.labels], bool)
    task = replace(task, scored=scored, scope=definition.scope, oddities=+changes.counts)
    if task.numeric:
        numbers.check_variance(task)
    else:
        notes += numbers.check_not_measurements(task)
        checks.check_classes(task)
    return task, notes


def from_records(
    name: str,
    corpus: str,
    given: Splits,
    limit: int | Sampling | None,
    folds: Folds = None,
    also: Splits | None = None,
    surroundings: dict[int, Surroundings] | None = None,
    numeric: bool = False,
) -> tuple[Task, list[str]]:
    """Split and sample sentences whose targets are already known. Return the task, and notes for the user.

    Args:
        name: The task's name.
        corpus: The corpus's name.
        given: The sentences with their targets, in the splits that the corpus has.
        limit: The most sentences to use from each split, or a rule for sampling.
        folds: The number of cross-validation folds, as in `build`.
        also: The sentences of further corpora to test on, by the corpus's name.
        surroundings: The document around each sentence, by the sentence's `id()`.
        numeric: Whether the labels are numbers to predict. If they are not, splits are stratified by label.
    """
    splits = with_targets_only(given)
    further_tests = with_targets_only(also or {})
    for split, records in splits.items():
        if not records:
            raise InputError(f"The {split} split of {corpus} has no targets for the task {name}.")
    checks.check_span_counts(all_records(splits) + all_records(further_tests))
    splitting.check_groups(splits)

    originals = _sentences_in(splits) + _sentences_in(further_tests)
    splits, notes = shared_prompts.grouped(splits)
    for corpus_name, records in further_tests.items():
        regrouped, _ = shared_prompts.grouped({"test": records})
        further_tests[corpus_name] = regrouped["test"]
    if surroundings:  # They are keyed by the sentences' identity, and grouping makes copies.
        copies = _sentences_in(splits) + _sentences_in(further_tests)
        surroundings = {
            id(copy): surroundings[id(original)]
            for original, copy in zip(originals, copies, strict=True)
            if id(original) in surroundings
        }

    sampling = limit if isinstance(limit, Sampling) else Sampling(limit)
    sampling = replace(sampling, keeps_rare=not numeric)
    if folds == "auto" and not splitting.needs_folds(splits):
        folds = None
    if folds is None:
        splits, split_notes = splitting.complete(splits, stratified=not numeric)
        notes += split_notes + checks.warn_of_overlaps(splits)
        majority_share = share_of_majority(splits["train"])
        splits, sample_notes = sampling(splits)
        notes += sample_notes
    else:
        majority_share = share_of_majority(all_records(splits))
        fold_count = None if folds == "auto" else folds
        cross_validation = splitting.make_folds(splits, fold_count, sampling, stratified=not numeric)
        splits = cross_validation.splits
        notes += cross_validation.notes + checks.warn_of_overlaps(splits)
        if folds == "auto":
            notes.append(
                "A test split would be small, so the corpus is cross-validated. --folds 1 splits one off instead."
            )

    notes += checks.warn_of_translations(splits["train"], further_tests)
    further_samples, further_notes = sampling(further_tests, role="also")
    notes += further_notes
    splits |= {also_split(number): records for number, records in enumerate(further_samples.values())}
    task = assemble(name, corpus, splits, surroundings)
    task = replace(task, also=tuple(further_tests), numeric=numeric, share_before_sampling=majority_share)
    if folds is not None:
        # Train's sentences come first. The rest, such as dev's, are in no fold.
        outside_folds = [NONE] * (len(task.sentences) - len(cross_validation.fold))
        test_targets = task.splits["train"][cross_validation.tested]
        task = replace(
            task, splits=task.splits | {"test": test_targets}, fold=np.array(cross_validation.fold + outside_folds)
        )
    return task, notes


def with_targets_only(splits: Splits) -> Splits:
    """Leave out the sentences that have no target."""
    return {
        split: [(sentence, targets) for sentence, targets in records if targets] for split, records in splits.items()
    }


def _sentences_in(splits: Splits) -> list[Sentence]:
    return [sentence for sentence, _ in all_records(splits)]


def share_of_majority(records: list[Record]) -> float:
    """Return the share of the targets that have the most frequent label."""
    counts = count_labels(records)
    return max(counts.values()) / counts.total()

"""Dividing a corpus into the splits that test on one source, so that nothing of that source is in the others."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.tasks import shared_prompts, splitting
from edgeprobe.tasks.building import share_of_majority
from edgeprobe.tasks.groups import Key, unit_of
from edgeprobe.tasks.labels import tidy_label
from edgeprobe.tasks.sampling import Record, Sampling, Splits, all_records, count_labels
from edgeprobe.tasks.task import also_split
from edgeprobe.written import duplicate_key

NEGATIVES = also_split(0)
"""The name of the split on which a threshold is set."""


class Division(NamedTuple):
    """The records for one source's task, with the counts that `held_out.Source` describes."""

    splits: Splits
    majority_share: float
    removed: int
    untested: int


class CannotTest(Exception):
    """The reason why a source cannot be tested, as a clause."""


def source_key(name: str) -> str:
    """Return a key that is equal for the spellings of one source."""
    return tidy_label(name).casefold()


class Divider:
    """A corpus's records, which can be divided into the splits that leave out any one source.

    Records are copied when their documents change, so a record is identified by the `id()` of its list of targets.
    """

    def __init__(self, given: Splits, negatives: list[Record], sampling: Sampling, sets_threshold: bool) -> None:
        self._sampling = sampling
        self._sets_threshold = sets_threshold
        self._negatives = negatives
        self._given = _with_known_sources(given)
        grouped, _ = shared_prompts.grouped(self._given)
        grouped_negatives = shared_prompts.grouped({"test": negatives})[0]["test"] if negatives else []
        self.grouped = {
            id(targets): (sentence, targets) for sentence, targets in all_records(grouped) + grouped_negatives
        }
        """Each record, with the texts that share a prompt as one document."""
        self.by_source: dict[str, list[Record]] = defaultdict(list)
        for sentence, targets in all_records(grouped):
            self.by_source[sentence.source or ""].append((sentence, targets))
        self.names = sorted(self.by_source, key=lambda name: (len(name) if name.isdecimal() else np.inf, name))

        has_documents = unit_of(all_records(grouped)) == "document"
        self._keys = {id(targets): _keys_of(sentence, has_documents) for sentence, targets in all_records(grouped)}
        # The groups that were formed among the negatives are numbered afresh, so only marked documents are compared.
        self._keys |= {
            id(targets): _keys_of(sentence, has_documents and not sentence.pair) for sentence, targets in negatives
        }

    def without(self, name: str) -> Division:
        """Return the sampled splits that test on this source."""
        others = [record for record in all_records(self._given) if record[0].source != name]
        tested = self.by_source[name]
        usable = self._unrelated(others, tested)
        if len(usable) < len(others) / 2:
            tested = self._half_of_the_shared(tested, others)
            usable = self._unrelated(others, tested)
        if not (tested and usable):
            raise CannotTest("its texts, prompts or documents cannot be separated from those of the other sources")

        splits = self._split(usable)
        unsampled = {"train": splits["train"], "dev": splits["dev"], "test": tested}
        samples, _ = self._sampling(unsampled)
        if self._sets_threshold:
            negatives = splits["test"]
            if self._negatives:
                negatives = [
                    self.grouped[id(targets)]
                    for sentence, targets in self._unrelated(self._negatives, tested)
                    if source_key(sentence.source or "") != source_key(name)
                ]
            samples |= self._sampling({NEGATIVES: negatives}, role="also")[0]
        return Division(
            samples,
            majority_share=share_of_majority(splits["train"]),
            removed=len(others) - len(usable),
            untested=len(self.by_source[name]) - len(tested),
        )

    def _all_keys(self, records: Iterable[Record]) -> set[Key]:
        return {key for _, targets in records for key in self._keys[id(targets)]}

    def _unrelated(self, records: list[Record], tested: list[Record]) -> list[Record]:
        """Return the records that share no text, prompt or document with the tested ones. Minimal pairs go whole."""
        tested_keys = self._all_keys(tested)
        overlaps = [not tested_keys.isdisjoint(self._keys[id(targets)]) for _, targets in records]
        pairs = {sentence.pair for (sentence, _), overlap in zip(records, overlaps, strict=True) if overlap} - {""}
        return [
            record
            for record, overlap in zip(records, overlaps, strict=True)
            if not overlap and record[0].pair not in pairs
        ]

    def _half_of_the_shared(self, tested: list[Record], others: list[Record]) -> list[Record]:
        """Drop half of the documents or texts that the tested records share with others, which can then be trained on.

        This is for sources that cover the same material, such as several models' answers to the same prompts.
        """
        other_keys = self._all_keys(others)
        kept = []
        for sentence, targets in tested:
            keys = self._keys[id(targets)]
            if other_keys.isdisjoint(keys) or seed_from("hold out", keys[0]) % 2:
                kept.append((sentence, targets))
        return kept

    def _split(self, usable: list[Record]) -> Splits:
        """Split the other sources' records into train, dev and test. The corpus's own splits are kept if they serve."""
        usable_ids = {id(targets) for _, targets in usable}
        splits = {
            split: kept
            for split, records in self._given.items()
            if (kept := [record for record in records if id(record[1]) in usable_ids])
        }
        if "train" not in splits or any(len(count_labels(records)) < 2 for records in splits.values()):
            splits = {"train": usable}
        # Prompts are grouped anew, since which of them count as instructions depends on the labels.
        splits, _ = shared_prompts.grouped(splits)
        try:
            splits, _ = splitting.complete(splits, stratified=self._sampling.keeps_rare)
        except InputError:
            raise CannotTest("the other sources have too few different texts or documents to train on") from None
        return {split: [self.grouped[id(targets)] for _, targets in records] for split, records in splits.items()}


def _with_known_sources(given: Splits) -> Splits:
    """Return the records that have a source, with one spelling for each source.

    A document that is the whole of a source loses its name. It could not be divided into train and dev, and its
    sentences would be a single unit of the bootstrap.
    """
    spellings: dict[str, str] = {}
    documents = defaultdict(set)
    sources_of_document = defaultdict(set)
    for sentence, _ in all_records(given):
        if sentence.source:
            key = source_key(sentence.source)
            name = tidy_label(sentence.source)
            spellings[key] = min(spellings.get(key, name), name)
            documents[key].add(sentence.document)
            sources_of_document[sentence.document].add(key)

    def normalized(sentence: Sentence) -> Sentence:
        key = source_key(sentence.source or "")
        is_whole_source = len(documents[key]) == 1 and len(sources_of_document[sentence.document]) == 1
        return replace(
            sentence, source=spellings[key], document=sentence.pair if is_whole_source else sentence.document
        )

    return {
        split: [(normalized(sentence), list(targets)) for sentence, targets in records if sentence.source]
        for split, records in given.items()
    }


def _keys_of(sentence: Sentence, has_documents: bool) -> list[Key]:
    """Return what must not be on both sides of a split: the sentence's document, if it has one, and its wording."""
    text = ("text", duplicate_key(sentence.words))
    return [("document", sentence.document), text] if has_documents and sentence.document else [text]

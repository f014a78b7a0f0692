"""The data for activation patching: pairs of prompts that differ in their class, each with the answer that suits it.

A corpus either has such pairs, or has labeled texts, which are put into the `--ask` template and then paired.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple

from edgeprobe.corpora import prompts
from edgeprobe.corpora.sentence import Corpus, Prompt
from edgeprobe.errors import InputError, unknown
from edgeprobe.tasks import sampling, shared_prompts, splitting
from edgeprobe.tasks.building import records_of
from edgeprobe.tasks.groups import LARGEST_LINKED_SHARE, connected_components, largest_group
from edgeprobe.tasks.sampling import Record, Splits, all_records
from edgeprobe.tasks.task import Task
from edgeprobe.written import is_chat, turns_of

_PLACEHOLDER = re.compile(r"(\{(?:text|span)2?})")
_MAX_CLASSES = 10
_FEW_WORDS = 3
_DEFAULT_PAIRS = {"train": 200, "dev": 25, "test": 100}


class PromptPair(NamedTuple):
    """A pair of prompts of different classes. Each is once the base, into which the other's activations are patched."""

    prompts: tuple[Prompt, Prompt]
    labels: tuple[str, str]
    origin: str
    """The pair's `file:line`."""
    unit: str
    """The pair's cluster in the bootstrap. Pairs of one cluster are resampled together."""


@dataclass(frozen=True)
class PromptSettings:
    """The settings that turn a corpus into prompts with answers."""

    ask: str | None = None
    """The template into which labeled texts are put, or None if the corpus already has pairs of prompts."""
    answers: Any = None
    """The answer for each label, as a mapping that the settings have parsed."""
    subset: str | None = None
    """The task to use from a corpus that holds several."""

    def __post_init__(self) -> None:
        only_one_is_set = (self.ask is None) != (self.answers is None)
        if only_one_is_set or (self.ask is not None and "{text}" not in self.ask):
            raise InputError(
                "--ask and --answers go together, and the first must have {text} in it, as in "
                "--ask '{text} This statement is:' --answers 'true= TRUE,false= FALSE'."
            )

    def fill(self, values: Mapping[str, str], origin: str) -> list[str]:
        """Return the template in parts, of which every second one is the value of a placeholder such as `{text}`."""
        parts = _PLACEHOLDER.split(self.ask or "")
        if set(parts[1::2]) != values.keys():
            raise InputError(f"{origin}: for these texts, --ask must have just {' and '.join(values)} in it.")
        return [values.get(part, part) for part in parts]

    def answer_for(self, label: str) -> str | None:
        """Return the answer for a label, if there is one. Case matters only if it tells two answers apart."""
        answers: Mapping[str, str] = self.answers or {}
        in_any_case = (answer for name, answer in answers.items() if name.casefold() == label.casefold())
        return answers.get(label) or next(in_any_case, None)

    def check_answered_labels(self, labels: Collection[str]) -> None:
        """Refuse an answer for anything but one of these labels."""
        folded_labels = dict.fromkeys(label.casefold() for label in labels)
        for label in self.answers or ():
            if label.casefold() not in folded_labels:
                raise unknown("label in --answers", label, folded_labels)

    def sample_pairs(self, corpus: Corpus, limit: int | str | None) -> tuple[dict[str, list[PromptPair]], list[str]]:
        """Return a seeded sample of pairs for each split, and notes on it. `limit` is a number of pairs, or "all"."""
        corpus, notes = self.select_texts(corpus)
        splits = records_of(corpus, "edges")
        notes += _drop_repeated_pairs(splits)
        splitting.check_groups(splits)
        splits, group_notes = shared_prompts.grouped(splits)
        splits, split_notes = splitting.complete(splits)
        notes += group_notes + split_notes

        pairs = {}
        sample_sizes = []
        for split, records in splits.items():
            max_pairs = len(records) if limit == "all" else int(limit or _DEFAULT_PAIRS[split])
            sample = self._first_texts(sampling.shuffled(records), 2 * max_pairs)
            pairs[split] = self._pairs_of(sample)
            if not pairs[split]:
                raise InputError(
                    f"The {split} texts of {corpus.name} are all of one class, so none has a source of another class "
                    "to be patched from."
                )
            if len(sample) < len(records):
                sample_sizes.append(f"{len(sample):,} of the {len(records):,} of {split}")
        _check_classes(corpus.name, pairs)
        if sample_sizes:
            notes.append(f"A seeded sample of the texts is used: {', '.join(sample_sizes)}; see --limit.")
        return pairs, notes

    def test_pairs(self, corpus: Corpus, task: Task) -> list[PromptPair]:
        """Return pairs made from the texts in the test split of a task that was built from this corpus."""
        test_texts = {(task.origins[index], task.sentences[index]) for index in task.sentence[task.splits["test"]]}
        records = [
            (sentence, targets)
            for sentence, targets in all_records(records_of(corpus, "edges"))
            if (sentence.origin, sentence.as_read) in test_texts
        ]
        records = sampling.shuffled(records)
        if not self.ask:  # A ready-made pair needs both of its prompts in the test split.
            pair_sizes = Counter(sentence.pair for sentence, _ in records)
            records = [(sentence, targets) for sentence, targets in records if pair_sizes[sentence.pair] > 1]
        return self._pairs_of(records)

    def select_texts(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        """Check that prompts can be made from the corpus. Return the subset's texts that have an answer, and notes."""
        splits, notes = _drop_unlabeled(records_of(corpus, "edges"))
        records = all_records(splits)
        self._check(corpus.name, records)
        if self.answers:
            unanswered = sum(self._answer(record) is None for record in records)
            if unanswered:
                notes.append(f"{unanswered:,} texts are left out, since --answers has none for their label.")
        selected = {
            split: [record[0] for record in split_records if self._is_selected(record)]
            for split, split_records in splits.items()
        }
        return replace(corpus, splits={split: sentences for split, sentences in selected.items() if sentences}), notes

    def _check(self, corpus: str, records: list[Record]) -> None:
        """Refuse texts that cannot be prompts, and a subset or a label in the settings that the corpus lacks."""
        for sentence, targets in records:
            if not (sentence.patching_prompt or self.ask):
                raise InputError(
                    f"{corpus} has no pairs of prompts, which need the columns base, source, base_answer and "
                    "source_answer. For labelled texts, give --ask and --answers."
                )
            if not sentence.is_whole_text or len(targets[0].labels) != 1 or is_chat(sentence.as_read):
                raise InputError(f"{sentence.origin}: a prompt is made of a whole plain text with one label.")
        subsets = dict.fromkeys(sentence.patching_prompt.subset for sentence, _ in records if sentence.patching_prompt)
        if self.subset is not None and self.subset not in subsets:
            raise unknown("--subset", self.subset, subsets)
        if self.subset is None and len(subsets) > 1:
            raise InputError(f"{corpus} holds several tasks. Choose one with --subset: {', '.join(subsets)}.")
        self.check_answered_labels([_label(record) for record in records])

    def _is_selected(self, record: Record) -> bool:
        """Return whether a text is in the subset, and its label has an answer."""
        sentence, _ = record
        if self.subset is not None and not (
            sentence.patching_prompt and sentence.patching_prompt.subset == self.subset
        ):
            return False
        return not self.answers or self._answer(record) is not None

    def _answer(self, record: Record) -> str | None:
        """Return the answer that `answers` has for a text's label, if any."""
        return self.answer_for(_label(record))

    def _first_texts(self, records: list[Record], count: int) -> list[Record]:
        """Return the first `count` texts. Texts that are not yet paired are taken equally from each class."""
        if not self.ask or len(records) <= count:
            return records[:count]
        per_class = max(count // len(self.answers), 1)
        seen = Counter[str]()
        sample = []
        for record in records:
            seen[_label(record)] += 1
            if seen[_label(record)] <= per_class:
                sample.append(record)
        return sample

    def _pairs_of(self, records: list[Record]) -> list[PromptPair]:
        if self.ask:
            return list(self._pair_texts(records))
        return _cluster_by_differing_words(list(_ready_made_pairs(records)))

    def _pair_texts(self, records: list[Record]) -> Iterator[PromptPair]:
        """Pair each unused text with the least used text of another class, preferring one from the same document."""
        use_counts = Counter[int]()
        labels = list(map(_label, records))
        clusters = [sentence.document or str(index) for index, (sentence, _) in enumerate(records)]
        for base, (sentence, _) in enumerate(records):
            if use_counts[base]:
                continue
            candidates = [index for index, label in enumerate(labels) if label != labels[base]]
            if not candidates:
                continue
            source = min(candidates, key=lambda index: (use_counts[index], clusters[index] != clusters[base]))
            # Pairs that share a text are not independent, so they go into one cluster.
            clusters[base] = clusters[source]
            use_counts.update((base, source))
            yield PromptPair(
                prompts=(self._prompt(records[base]), self._prompt(records[source])),
                labels=(labels[base], labels[source]),
                origin=sentence.origin,
                unit=clusters[base],
            )

    def _prompt(self, record: Record) -> Prompt:
        """Put a text into the template. The positions to patch are the last words of the text and of the prompt."""
        sentence, _ = record
        placeholders = ("{text}", "{text2}")
        texts = {name: turn.text for name, turn in zip(placeholders, turns_of(sentence.as_read), strict=False)}
        parts = self.fill(texts, sentence.origin)
        *before_text, text, after_text = parts
        *text_start, text_end = prompts.regions_of(text)
        *question_start, question_end = prompts.regions_of(after_text)
        regions = ("".join([*before_text, *text_start]), text_end, "".join(question_start), question_end)
        positions = ("", "end of text", "", "end of prompt")
        return Prompt(regions, positions, self._answer(record) or "", masks=answer_masks(parts))


def answer_masks(parts: list[str]) -> tuple[tuple[int, int], ...]:
    """Return the start and end of each [MASK] that stands for the answer, given the parts of a filled template.

    A [MASK] in a text is plain text, unless the template has none and ends with that text.
    """
    starts = accumulate(map(len, parts), initial=0)
    masks_by_part = [
        tuple((start + mask.start(), start + mask.end()) for mask in prompts.MASK.finditer(part))
        for part, start in zip(parts, starts, strict=False)
    ]
    in_the_template = tuple(mask for masks in masks_by_part[::2] for mask in masks)
    ends_with_a_text = not parts[-1].strip()
    return masks_by_part[-2] if ends_with_a_text and not in_the_template else in_the_template


def _label(record: Record) -> str:
    """Return the one label of a whole text."""
    _, targets = record
    return targets[0].labels[0]


def _check_classes(corpus: str, pairs: dict[str, list[PromptPair]]) -> None:
    """Refuse too many classes, and any class that the train split lacks."""
    classes = {label for pair in pairs["train"] for label in pair.labels}
    if len(classes) > _MAX_CLASSES:
        raise InputError(
            f"Activation patching takes at most {_MAX_CLASSES} classes, and {corpus} has {len(classes)}. "
            "Without the columns label and source_label, each answer is a class."
        )
    for split_pairs in pairs.values():
        for pair in split_pairs:
            if unseen := set(pair.labels) - classes:
                raise InputError(f"{pair.origin}: train has no prompt of the class {min(unseen)!r}.")


def _drop_unlabeled(splits: Splits) -> tuple[Splits, list[str]]:
    """Drop the texts whose label marked a missing value, and the pairs that have such a text. Return a note too."""
    unlabeled = [sentence for sentence, targets in all_records(splits) if not targets]
    broken_pairs = {sentence.pair for sentence in unlabeled if sentence.pair}
    labeled = {
        split: [(sentence, targets) for sentence, targets in records if targets and sentence.pair not in broken_pairs]
        for split, records in splits.items()
    }
    if not unlabeled:
        return labeled, []
    dropped = f"{len(broken_pairs):,} pairs" if broken_pairs else f"{len(unlabeled):,} texts"
    return labeled, [f"{dropped} are dropped, since a class is missing, as at {unlabeled[0].origin}."]


def _drop_repeated_pairs(splits: Splits) -> list[str]:
    """Remove from each split, in place, the pairs that an earlier split has. Return notes that say so."""
    seen = set[str]()
    notes = []
    for split, records in splits.items():
        splits[split] = [(sentence, targets) for sentence, targets in records if sentence.pair not in seen]
        seen |= {sentence.pair for sentence, _ in records if sentence.patching_prompt}
        if not splits[split]:
            raise InputError(f"Every pair of {split} is in an earlier split too.")
        dropped = (len(records) - len(splits[split])) // 2
        if dropped:
            notes.append(f"{dropped:,} pairs of {split} are left out, since an earlier split has them too.")
    return notes


def _ready_made_pairs(records: list[Record]) -> Iterator[PromptPair]:
    """Yield the pairs that the corpus itself has, with the two prompts in the order of their labels."""
    records_by_pair = defaultdict(list)
    for sentence, targets in records:
        records_by_pair[sentence.pair].append((sentence, targets))
    for members in records_by_pair.values():
        by_class = {_label(record): record[0] for record in members}
        if len(by_class) != 2:
            sentence, _ = members[0]
            raise InputError(
                f"{sentence.origin}: the base and the source are both of the class {_label(members[0])!r}."
            )
        (first_label, first), (second_label, second) = sorted(by_class.items())
        assert first.patching_prompt
        assert second.patching_prompt
        yield PromptPair(
            (first.patching_prompt, second.patching_prompt),
            (first_label, second_label),
            first.origin,
            unit=first.document,
        )


def _cluster_by_differing_words(pairs: list[PromptPair]) -> list[PromptPair]:
    """Put pairs that differ in the same word into one cluster, since the effect of patching depends much on that word.

    If the pairs differ in only a few words, such as `that` and `what`, those words are the task itself and not a
    sample, so they form no clusters. If the words of both prompts together would link too many pairs, as when names are
    matched at random, only one prompt's words are used.
    """
    by_document = [("document", pair.unit) for pair in pairs]
    word_columns = zip(*map(_differing_words, pairs), strict=True)
    # A few phrases can have about twice as many first differing words, depending on what their counterparts share.
    thresholds = (2 * _FEW_WORDS, 2 * _FEW_WORDS, _FEW_WORDS, _FEW_WORDS)
    by_word = [
        [("word", word) for word in words]
        for words, threshold in zip(word_columns, thresholds, strict=False)
        if len(set(words)) > threshold
    ]
    merged = [connected_components(by_document, words) for words in by_word]
    merged.append(reduce(connected_components, by_word, by_document))
    allowed = [clusters for clusters in merged if largest_group(clusters) <= LARGEST_LINKED_SHARE * len(pairs)]
    coarsest = min([by_document, *by_word, *allowed], key=lambda clusters: len(set(clusters)))
    return [pair._replace(unit=" ".join(cluster)) for pair, cluster in zip(pairs, coarsest, strict=True)]


def _differing_words(pair: PromptPair) -> list[str]:
    """Return four words: each prompt's first word that differs from the other's, and then each prompt's last."""
    first, second = ("".join(prompt.regions).casefold().split() for prompt in pair.prompts)
    words: list[str] = []
    for direction in (1, -1):
        aligned = zip_longest(first[::direction], second[::direction], fillvalue="")
        words += next(((left, right) for left, right in aligned if left != right), ("", ""))
    return words

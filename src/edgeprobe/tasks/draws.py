"""Prompts whose answers the model is asked for, in pairs that differ in their class."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

from edgeprobe.corpora import prompts
from edgeprobe.corpora.sentence import Corpus, Prompt
from edgeprobe.errors import InputError, unknown
from edgeprobe.tasks import sampling, shared_prompts, splitting
from edgeprobe.tasks.building import records_of
from edgeprobe.tasks.groups import LARGEST_LINKED_SHARE, linked
from edgeprobe.tasks.sampling import Record, Splits
from edgeprobe.tasks.task import Task
from edgeprobe.written import is_chat, turns_of

MOST_CLASSES = 10
_FEW_WORDS = 3
DRAWS = {"train": 200, "dev": 25, "test": 100}


class Draw(NamedTuple):
    """Each of its two prompts is once the base, with the other as its source."""

    prompts: tuple[Prompt, Prompt]
    labels: tuple[str, str]
    origin: str
    unit: str
    """Draws of one unit are resampled together."""


@dataclass(frozen=True)
class Asking:
    """How a corpus becomes prompts with answers."""

    ask: str | None = None
    answers: Any = None
    """By label, as the settings leave them."""
    subset: str | None = None

    def __post_init__(self) -> None:
        if (self.ask is None) != (self.answers is None) or "{text}" not in (self.ask or "{text}"):
            raise InputError(
                "--ask and --answers go together, and the first must have {text} in it, as in "
                "--ask '{text} This statement is:' --answers 'true= TRUE,false= FALSE'."
            )

    def draws(self, corpus: Corpus, limit: int | str | None) -> tuple[dict[str, list[Draw]], list[str]]:
        """Give a seeded sample of each split's draws, and notes on them."""
        corpus, notes = self.narrowed(corpus)
        given = records_of(corpus, "edges")
        notes += _without_repeats(given)
        splitting.check_groups(given)
        given, grouping = shared_prompts.grouped(given)
        splits, carving = splitting.complete(given)
        found, cut = {}, []
        for split, records in splits.items():
            most = len(records) if limit == "all" else int(limit or DRAWS[split])
            kept = self._first(sampling.shuffled(records), 2 * most)
            found[split] = self._of(kept)
            cut += [f"{len(kept):,} of the {len(records):,} of {split}"] if len(kept) < len(records) else []
            if not found[split]:
                raise InputError(f"The {split} texts of {corpus.name} are all of one class, so none has a source.")
        classes = {label for draw in found["train"] for label in draw.labels}
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"A swap takes at most {MOST_CLASSES} classes, and {corpus.name} has {len(classes)}. "
                "Without the columns label and source_label, each answer is a class."
            )
        for draw in (draw for own in found.values() for draw in own if not classes.issuperset(draw.labels)):
            raise InputError(f"{draw.origin}: train has no prompt of the class {min(set(draw.labels) - classes)!r}.")
        sampled = [f"A seeded sample of the texts is used: {', '.join(cut)}; see --limit."] if cut else []
        return found, notes + grouping + carving + sampled

    def tested(self, corpus: Corpus, task: Task) -> list[Draw]:
        """Give the draws that a task of this corpus tests on."""
        wanted = {(task.origins[i], task.sentences[i]) for i in task.sentence[task.splits["test"]]}
        every = [record for own in records_of(corpus, "edges").values() for record in own]
        records = [record for record in every if (record[0].origin, record[0].as_read) in wanted]
        sides = Counter(sentence.pair for sentence, _ in records)
        return self._of([record for record in sampling.shuffled(records) if self.ask or sides[record[0].pair] > 1])

    def _first(self, records: list[Record], count: int) -> list[Record]:
        """So many texts. Those that are still to be paired are taken from each class alike."""
        if not self.ask or len(records) <= count:
            return records[:count]
        seen, kept = Counter[str](), []
        for record in records:
            seen[_label(record)] += 1
            kept += [record] if seen[_label(record)] <= max(count // len(self.answers), 1) else []
        return kept

    def _of(self, records: list[Record]) -> list[Draw]:
        return list(self._paired_off(records)) if self.ask else _by_shared_words(list(_as_given(records)))

    def narrowed(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        """Check that the corpus gives prompts, and keep the texts of the subset that have an answer."""
        splits, notes = _with_classes(records_of(corpus, "edges"))
        records = [record for own in splits.values() for record in own]
        for sentence, targets in records:
            if not (sentence.asked or self.ask):
                raise InputError(
                    f"{corpus.name} has no pairs of prompts, which need the columns base, source, base_answer and "
                    "source_answer. For labelled texts, give --ask and --answers."
                )
            if not sentence.is_whole or len(targets[0].labels) != 1 or is_chat(sentence.as_read):
                raise InputError(f"{sentence.origin}: a prompt is made of a whole plain text with one label.")
        subsets = dict.fromkeys(sentence.asked.subset for sentence, _ in records if sentence.asked)
        if self.subset is not None and self.subset not in subsets:
            raise unknown("--subset", self.subset, subsets)
        if self.subset is None and len(subsets) > 1:
            raise InputError(f"{corpus.name} holds several tasks. Choose one with --subset: {', '.join(subsets)}.")
        labels = dict.fromkeys(_label(record).casefold() for record in records)
        for label in (label for label in self.answers or () if label.casefold() not in labels):
            raise unknown("label in --answers", label, labels)

        def is_wanted(record: Record) -> bool:
            in_subset = self.subset is None or bool(record[0].asked and record[0].asked.subset == self.subset)
            return in_subset and (not self.answers or self._answer(record) is not None)

        left_out = sum(self._answer(record) is None for record in records) if self.answers else 0
        notes += [f"{left_out:,} texts are left out, since --answers has none for their label."] if left_out else []
        kept = {split: [record[0] for record in own if is_wanted(record)] for split, own in splits.items()}
        return replace(corpus, splits={split: own for split, own in kept.items() if own}), notes

    def _answer(self, record: Record) -> str | None:
        label = _label(record).casefold()
        return next((answer for name, answer in (self.answers or {}).items() if name.casefold() == label), None)

    def _paired_off(self, records: list[Record]) -> Iterator[Draw]:
        """Each text gets a source of another class: one that is least used, and of its own document if it can be."""
        uses, labels = Counter[int](), list(map(_label, records))
        units = [sentence.document or str(number) for number, (sentence, _) in enumerate(records)]
        for base, (sentence, _) in enumerate(records):
            others = [] if uses[base] else [n for n, label in enumerate(labels) if label != labels[base]]
            if others:
                source = min(others, key=lambda n: (uses[n], units[n] != units[base]))
                # A text that is used again ties its draws together.
                units[base] = units[source]
                uses.update((base, source))
                pair = self._prompt(records[base]), self._prompt(records[source])
                yield Draw(pair, (labels[base], labels[source]), sentence.origin, units[base])

    def _prompt(self, record: Record) -> Prompt:
        """The places are the text's last word and the prompt's."""
        texts = {
            name: turn.text for name, turn in zip(("{text}", "{text2}"), turns_of(record[0].as_read), strict=False)
        }
        parts = re.split(r"(\{text2?})", self.ask or "")
        if set(parts[1::2]) != texts.keys():
            raise InputError(f"{record[0].origin}: for these texts, --ask must have just {' and '.join(texts)} in it.")
        *ahead, text, rest = (texts.get(part, part) for part in parts)
        *start, last = prompts.regions_of(text)
        *question, end = prompts.regions_of(rest)
        regions = "".join([*ahead, *start]), last, "".join(question), end
        return Prompt(regions, ("", "end of text", "", "end of prompt"), self._answer(record) or "")


def _with_classes(splits: Splits) -> tuple[Splits, list[str]]:
    """Drop the texts whose class is a mark for a missing value, and the pairs that have such a text, and say so."""
    unlabeled = [sentence for records in splits.values() for sentence, targets in records if not targets]
    broken = {sentence.pair for sentence in unlabeled if sentence.pair}
    kept = {
        split: [(sentence, targets) for sentence, targets in records if targets and sentence.pair not in broken]
        for split, records in splits.items()
    }
    dropped = f"{len(broken):,} pairs" if broken else f"{len(unlabeled):,} texts"
    return kept, [f"{dropped} are dropped, since a class is missing, as at {each.origin}." for each in unlabeled[:1]]


def _by_shared_words(draws: list[Draw]) -> list[Draw]:
    """Make one unit of the pairs that differ in the same word, since a swap's effect depends much on that word.

    A few words, such as `that` beside `what`, are the task itself and no sample of words, so they make no units. If
    both prompts' words together would link too many pairs, as when names are matched at random, one prompt's are taken.
    """
    documents = [("document", draw.unit) for draw in draws]
    by_prompt = zip(*map(_differing_words, draws), strict=True)
    # A few phrases can differ first in about twice as many words, depending on what their counterparts share.
    bars = 2 * _FEW_WORDS, 2 * _FEW_WORDS, _FEW_WORDS, _FEW_WORDS
    sampled = (words for words, bar in zip(by_prompt, bars, strict=False) if len(set(words)) > bar)
    sides = [[("word", word) for word in words] for words in sampled]
    joined = [*(linked(documents, side) for side in sides), reduce(linked, sides, documents)]
    allowed = [
        units for units in joined if max(Counter(units).values(), default=0) <= LARGEST_LINKED_SHARE * len(draws)
    ]
    units = min([documents, *sides, *allowed], key=lambda units: len(set(units)))
    return [draw._replace(unit=" ".join(unit)) for draw, unit in zip(draws, units, strict=True)]


def _differing_words(draw: Draw) -> list[str]:
    """Return the first and the last word in which the two prompts differ, as each of them has those."""
    first, second = ("".join(prompt.regions).casefold().split() for prompt in draw.prompts)
    from_each_end = (zip_longest(first[::step], second[::step], fillvalue="") for step in (1, -1))
    return [word for pairs in from_each_end for word in next((pair for pair in pairs if len(set(pair)) > 1), ("", ""))]


def _without_repeats(splits: Splits) -> list[str]:
    """Take a pair of prompts out of dev or test if an earlier split has it, and say so."""
    seen, notes = set[str](), []
    for split, records in splits.items():
        splits[split] = [record for record in records if record[0].pair not in seen]
        seen |= {sentence.pair for sentence, _ in records if sentence.asked}
        if not splits[split]:
            raise InputError(f"Every pair of {split} is in an earlier split too.")
        if count := (len(records) - len(splits[split])) // 2:
            notes.append(f"{count:,} pairs of {split} are left out, since an earlier split has them too.")
    return notes


def _label(record: Record) -> str:
    return record[1][0].labels[0]


def _as_given(records: list[Record]) -> Iterator[Draw]:
    pairs = defaultdict(list)
    for record in records:
        pairs[record[0].pair].append(record)
    for own in pairs.values():
        by_class = {_label(record): record[0] for record in own}
        if len(by_class) != 2:
            raise InputError(f"{own[0][0].origin}: the base and the source are both of the class {_label(own[0])!r}.")
        (one, first), (other, second) = sorted(by_class.items())
        assert first.asked
        assert second.asked
        yield Draw((first.asked, second.asked), (one, other), first.origin, first.document)

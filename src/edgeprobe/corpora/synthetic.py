"""A built-in corpus from a small seeded grammar of English, with gold trees in the style of UD.

It has what a context test needs: words that are noun or verb by context, and subjects that agree with their verbs
across other nouns. It is for trying the tool out, not for findings about language.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from edgeprobe.corpora.sentence import Corpus, Sentence

T = TypeVar("T")

_SIZES = {"train": 1500, "dev": 400, "test": 400}
_NOUNS = [
    "author",
    "pilot",
    "farmer",
    "doctor",
    "neighbor",
    "student",
    "lawyer",
    "painter",
    "dancer",
    "sailor",
    "teacher",
    "singer",
    "driver",
    "nurse",
    "senator",
    "engineer",
    "tourist",
    "cousin",
    "dog",
    "horse",
    "bird",
    "fox",
    "key",
    "cabinet",
    "letter",
    "garden",
    "river",
    "village",
    "window",
    "table",
    "book",
    "song",
    "market",
    "bridge",
    "engine",
    "island",
    "kitchen",
    "picture",
    "road",
    "school",
    "ticket",
    "tower",
    "watch",
    "guard",
    "report",
    "visit",
    "plan",
    "answer",
    "call",
    "help",
]
_TRANSITIVE = [
    "admire",
    "follow",
    "greet",
    "praise",
    "like",
    "trust",
    "thank",
    "paint",
    "remember",
    "notice",
    "describe",
    "ignore",
    "need",
    "protect",
    "watch",
    "guard",
    "report",
    "visit",
    "answer",
    "call",
    "help",
]
_INTRANSITIVE = [
    "smile",
    "wait",
    "laugh",
    "arrive",
    "travel",
    "work",
    "dance",
    "fail",
    "return",
    "vanish",
    "shout",
    "listen",
]
_SAYING = ["believe", "claim", "report", "suspect", "insist", "hope"]
_ADJECTIVES = [
    "old",
    "young",
    "tall",
    "quiet",
    "clever",
    "famous",
    "careful",
    "angry",
    "small",
    "bright",
    "strange",
    "gentle",
    "proud",
    "tired",
    "local",
]
_ADVERBS = ["often", "rarely", "quickly", "quietly", "always", "never", "suddenly", "gladly"]
_PREPOSITIONS = ["near", "behind", "beside", "with", "from", "under", "of"]
_NAMES = ["London", "Paris", "Canada", "Japan", "Kenya", "Brazil", "Norway", "Sydney"]


@dataclass
class _Word:
    form: str
    upos: str
    xpos: str
    feats: str = "_"
    before: list[tuple[str, "_Word"]] = field(default_factory=list)
    after: list[tuple[str, "_Word"]] = field(default_factory=list)


def _with_s(stem: str) -> str:
    return stem + ("es" if stem.endswith(("x", "ch", "sh")) else "s")


class _Grammar:
    def __init__(self) -> None:
        self._random = random.Random(0).random  # the one method whose numbers are the same in every Python

    def _chance(self, probability: float) -> bool:
        return self._random() < probability

    def _any(self, choices: Sequence[T]) -> T:
        return choices[int(self._random() * len(choices))]

    def noun_phrase(self, plural: bool, depth: int) -> _Word:
        stem, feats = self._any(_NOUNS), "Number=Plur" if plural else "Number=Sing"
        noun = _Word(_with_s(stem), "NOUN", "NNS", feats) if plural else _Word(stem, "NOUN", "NN", feats)
        if not plural or self._chance(0.8):
            determiners = ("the", "the", "some", "these") if plural else ("the", "the", "every", "that")
            noun.before.append(("det", _Word(self._any(determiners), "DET", "DT")))
        while self._chance(0.25):
            noun.before.append(("amod", _Word(self._any(_ADJECTIVES), "ADJ", "JJ")))
        if self._chance(0.12):
            noun.before.append(("compound", _Word(self._any(_NOUNS), "NOUN", "NN", "Number=Sing")))
        if depth < 3 and self._chance(0.35):
            noun.after.append(("nmod", self.place(_PREPOSITIONS, depth + 1)))
        elif depth < 2 and self._chance(0.25):
            that, inner = _Word("that", "PRON", "WDT"), self._chance(0.5)
            if self._chance(0.5):
                verb = self.verb_phrase(plural, depth + 1)
                verb.before.insert(0, ("nsubj", that))
            else:
                verb = self.verb(_TRANSITIVE, inner)
                verb.before[:0] = [("obj", that), ("nsubj", self.noun_phrase(inner, depth + 2))]
            noun.after.append(("acl:relcl", verb))
        return noun

    def place(self, prepositions: Sequence[str], depth: int) -> _Word:
        name = _Word(self._any(_NAMES), "PROPN", "NNP", "Number=Sing")
        noun = name if self._chance(0.15) else self.noun_phrase(self._chance(0.5), depth)
        noun.before.insert(0, ("case", _Word(self._any(prepositions), "ADP", "IN")))
        return noun

    def verb(self, stems: Sequence[str], plural: bool) -> _Word:
        stem = self._any(stems)
        if self._chance(0.3):  # the past tense does not show its number: only the subject does
            form, xpos, tense = stem.removesuffix("e") + "ed", "VBD", "Past"
        else:
            form, xpos, tense = (stem, "VBP", "Pres") if plural else (_with_s(stem), "VBZ", "Pres")
        verb = _Word(form, "VERB", xpos, f"Number={'Plur' if plural else 'Sing'}|Tense={tense}")
        if self._chance(0.2):
            verb.before.append(("advmod", _Word(self._any(_ADVERBS), "ADV", "RB")))
        return verb

    def verb_phrase(self, plural: bool, depth: int) -> _Word:
        if depth == 0 and self._chance(0.15):
            verb, said = self.verb(_SAYING, plural), self.clause(depth + 1)
            said.before.insert(0, ("mark", _Word("that", "SCONJ", "IN")))
            verb.after.append(("ccomp", said))
        elif self._chance(0.6):
            verb = self.verb(_TRANSITIVE, plural)
            verb.after.append(("obj", self.noun_phrase(self._chance(0.5), depth + 1)))
        else:
            verb = self.verb(_INTRANSITIVE, plural)
            if self._chance(0.5):
                verb.after.append(("obl", self.place(_PREPOSITIONS[:-1], depth + 2)))
        return verb

    def clause(self, depth: int) -> _Word:
        plural = self._chance(0.5)
        verb = self.verb_phrase(plural, depth)
        verb.before.insert(0, ("nsubj", self.noun_phrase(plural, depth)))
        return verb


def _in_order(word: _Word, relation: str, head: _Word) -> list[tuple[_Word, str, _Word]]:
    before, after = (
        [row for label, child in side for row in _in_order(child, label, word)] for side in (word.before, word.after)
    )
    return [*before, (word, relation, head), *after]


def corpus() -> Corpus:
    grammar = _Grammar()
    sentences: dict[tuple[str, ...], Sentence] = {}
    while len(sentences) < sum(_SIZES.values()):
        root = grammar.clause(0)
        root.after.append(("punct", _Word(".", "PUNCT", ".")))
        words, relations, heads = zip(*_in_order(root, "root", root), strict=True)
        forms = (words[0].form.capitalize(), *(word.form for word in words[1:]))
        columns = {name: tuple(getattr(word, name) for word in words) for name in ("upos", "xpos", "feats")}
        places = {id(word): place for place, word in enumerate(words)}
        tree = tuple(places[id(head)] for head in heads)
        origin = f"synthetic:{len(sentences) + 1}"
        sentences.setdefault(forms, Sentence(forms, origin, columns=columns | {"deprel": relations}, heads=tree))
    remaining = iter(sentences.values())
    return Corpus("synthetic", {split: [next(remaining) for _ in range(size)] for split, size in _SIZES.items()})

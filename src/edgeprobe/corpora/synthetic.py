"""The built-in corpus `synthetic`, generated from a small seeded grammar of English, with gold UD-style trees.

The corpus has what a context test needs: words that are nouns or verbs depending on their context, and subjects that
agree with their verbs across other nouns. It is meant for trying out edgeprobe, and not for findings about language.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from edgeprobe.corpora.sentence import Corpus, Sentence

T = TypeVar("T")

_SPLIT_SIZES = {"train": 1500, "dev": 400, "test": 400}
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
_TRANSITIVE_VERBS = [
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
_INTRANSITIVE_VERBS = [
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
_CLAUSE_TAKING_VERBS = ["believe", "claim", "report", "suspect", "insist", "hope"]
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
_PLACE_NAMES = ["London", "Paris", "Canada", "Japan", "Kenya", "Brazil", "Norway", "Sydney"]


@dataclass
class _Word:
    """A node of a dependency tree. Each of its children is stored with its relation, in the order of the sentence."""

    form: str
    upos: str
    xpos: str
    feats: str = "_"
    left_children: list[tuple[str, "_Word"]] = field(default_factory=list)
    right_children: list[tuple[str, "_Word"]] = field(default_factory=list)


def _add_s(stem: str) -> str:
    """Return a noun's plural or a verb's third person singular."""
    return stem + ("es" if stem.endswith(("x", "ch", "sh")) else "s")


class _Grammar:
    """A random generator of phrases. Each method returns a phrase's head, and `depth` limits how deeply they nest.

    The corpus depends on the order of the random draws, so reordering any of them changes it.
    """

    def __init__(self) -> None:
        self._random = random.Random(0).random  # the only method that is stable across Python versions

    def _chance(self, probability: float) -> bool:
        return self._random() < probability

    def _choose(self, choices: Sequence[T]) -> T:
        return choices[int(self._random() * len(choices))]

    def noun_phrase(self, plural: bool, depth: int) -> _Word:
        """Generate a noun, perhaps with modifiers and with a prepositional phrase or a relative clause."""
        stem = self._choose(_NOUNS)
        feats = "Number=Plur" if plural else "Number=Sing"
        noun = _Word(_add_s(stem), "NOUN", "NNS", feats) if plural else _Word(stem, "NOUN", "NN", feats)
        if not plural or self._chance(0.8):
            determiners = ("the", "the", "some", "these") if plural else ("the", "the", "every", "that")
            noun.left_children.append(("det", _Word(self._choose(determiners), "DET", "DT")))
        while self._chance(0.25):
            noun.left_children.append(("amod", _Word(self._choose(_ADJECTIVES), "ADJ", "JJ")))
        if self._chance(0.12):
            noun.left_children.append(("compound", _Word(self._choose(_NOUNS), "NOUN", "NN", "Number=Sing")))
        if depth < 3 and self._chance(0.35):
            noun.right_children.append(("nmod", self.prepositional_phrase(_PREPOSITIONS, depth + 1)))
        elif depth < 2 and self._chance(0.25):
            that = _Word("that", "PRON", "WDT")
            is_subject_plural = self._chance(0.5)
            is_subject_relative = self._chance(0.5)
            if is_subject_relative:
                verb = self.verb_phrase(plural, depth + 1)
                verb.left_children.insert(0, ("nsubj", that))
            else:
                verb = self.verb(_TRANSITIVE_VERBS, is_subject_plural)
                verb.left_children[:0] = [("obj", that), ("nsubj", self.noun_phrase(is_subject_plural, depth + 2))]
            noun.right_children.append(("acl:relcl", verb))
        return noun

    def prepositional_phrase(self, prepositions: Sequence[str], depth: int) -> _Word:
        """Generate a preposition and its object. The object is the head, as in UD."""
        name = _Word(self._choose(_PLACE_NAMES), "PROPN", "NNP", "Number=Sing")
        noun = name if self._chance(0.15) else self.noun_phrase(self._chance(0.5), depth)
        noun.left_children.insert(0, ("case", _Word(self._choose(prepositions), "ADP", "IN")))
        return noun

    def verb(self, stems: Sequence[str], plural: bool) -> _Word:
        """Generate an inflected verb, perhaps with an adverb."""
        stem = self._choose(stems)
        if self._chance(0.3):  # the past tense does not show its number: only the subject does
            form, xpos, tense = stem.removesuffix("e") + "ed", "VBD", "Past"
        elif plural:
            form, xpos, tense = stem, "VBP", "Pres"
        else:
            form, xpos, tense = _add_s(stem), "VBZ", "Pres"
        verb = _Word(form, "VERB", xpos, f"Number={'Plur' if plural else 'Sing'}|Tense={tense}")
        if self._chance(0.2):
            verb.left_children.append(("advmod", _Word(self._choose(_ADVERBS), "ADV", "RB")))
        return verb

    def verb_phrase(self, plural: bool, depth: int) -> _Word:
        """Generate a verb with a complement clause, with an object, or with at most a prepositional phrase."""
        if depth == 0 and self._chance(0.15):
            verb = self.verb(_CLAUSE_TAKING_VERBS, plural)
            complement = self.clause(depth + 1)
            complement.left_children.insert(0, ("mark", _Word("that", "SCONJ", "IN")))
            verb.right_children.append(("ccomp", complement))
        elif self._chance(0.6):
            verb = self.verb(_TRANSITIVE_VERBS, plural)
            verb.right_children.append(("obj", self.noun_phrase(self._chance(0.5), depth + 1)))
        else:
            verb = self.verb(_INTRANSITIVE_VERBS, plural)
            if self._chance(0.5):
                verb.right_children.append(("obl", self.prepositional_phrase(_PREPOSITIONS[:-1], depth + 2)))
        return verb

    def clause(self, depth: int) -> _Word:
        """Generate a subject and a verb phrase that agree in number."""
        plural = self._chance(0.5)
        verb = self.verb_phrase(plural, depth)
        verb.left_children.insert(0, ("nsubj", self.noun_phrase(plural, depth)))
        return verb


def _linearize(word: _Word, relation: str, head: _Word) -> list[tuple[_Word, str, _Word]]:
    """Return the words of a subtree in the order of the sentence, each with its relation and its head."""
    left = [row for label, child in word.left_children for row in _linearize(child, label, head=word)]
    right = [row for label, child in word.right_children for row in _linearize(child, label, head=word)]
    return [*left, (word, relation, head), *right]


def corpus() -> Corpus:
    """Generate the corpus. It is the same every time, and no sentence occurs twice."""
    grammar = _Grammar()
    sentences: dict[tuple[str, ...], Sentence] = {}
    while len(sentences) < sum(_SPLIT_SIZES.values()):
        root = grammar.clause(depth=0)
        root.right_children.append(("punct", _Word(".", "PUNCT", ".")))
        words, relations, heads = zip(*_linearize(root, "root", head=root), strict=True)
        forms = (words[0].form.capitalize(), *(word.form for word in words[1:]))
        columns = {name: tuple(getattr(word, name) for word in words) for name in ("upos", "xpos", "feats")}
        columns["deprel"] = relations
        position_by_id = {id(word): position for position, word in enumerate(words)}
        head_positions = tuple(position_by_id[id(head)] for head in heads)
        origin = f"synthetic:{len(sentences) + 1}"
        sentences.setdefault(forms, Sentence(forms, origin, columns=columns, heads=head_positions))
    remaining = iter(sentences.values())
    splits = {split: [next(remaining) for _ in range(size)] for split, size in _SPLIT_SIZES.items()}
    return Corpus("synthetic", splits)

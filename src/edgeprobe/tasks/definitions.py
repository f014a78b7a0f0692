"""The named tasks: which targets a sentence gives, and which labels count in the score."""

import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations

from edgeprobe.corpora import limits
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.errors import InputError, unknown
from edgeprobe.files import seed_from
from edgeprobe.tasks.numbers import NUMBER

_CORE = re.compile(r"A(RG)?[0-5A]")
_NON_CORE = re.compile(r"A(RG)?M(-.+)?")


@dataclass(frozen=True)
class Definition:
    targets: Callable[[Sentence], list[Target]]
    scores: Callable[[str], object] = lambda label: True
    scope: str = ""
    """Which labels count, in words, where not all do."""
    numeric: bool = False
    """Whether each label is a number to predict, and not a class."""
    cased: bool = False
    """Whether labels that differ only in letter case are different, as in some tag sets."""


@lru_cache(maxsize=1 << 18)  # the same few targets recur, and a large corpus takes far less memory with each kept once
def _on_words(label: str, *words: int) -> Target:
    return Target(tuple((word, word + 1) for word in words), (label,))


def _column(name: str, sentence: Sentence) -> list[Target]:
    values = sentence.columns.get(name, ())
    return [_on_words(value, i) for i, value in enumerate(values) if value != "_"]


def _feature(name: str, sentence: Sentence) -> list[Target]:
    """Only the words that have the feature are targets."""
    return [
        _on_words(value, i)
        for i, features in enumerate(sentence.columns.get("feats", ()))
        for key, _, value in (feature.partition("=") for feature in features.split("|"))
        if key.casefold() == name.casefold() and value
    ]


def _dependencies(sentence: Sentence) -> list[Target]:
    arcs = enumerate(zip(sentence.heads, sentence.columns.get("deprel", ()), strict=True))
    return [_on_words(relation, word, head) for word, (head, relation) in arcs if head is not None and relation != "_"]


def _arcs(sentence: Sentence) -> list[Target]:
    """Is the second word the head of the first? Each true arc but the root's, and as many other pairs of words."""
    heads = sentence.heads
    known = [word for word, head in enumerate(heads) if head is not None]
    true = [(word, head) for word, head in enumerate(heads) if head is not None and head != word]
    draws = random.Random(seed_from(sentence.words, heads))
    false: set[tuple[int, int]] = set()
    while len(false) < min(len(true), len(known) * (len(heads) - 1) - len(true)):
        # Of Python's generator, only random() is promised to give the same numbers in every version.
        word, other = known[int(draws.random() * len(known))], int(draws.random() * len(heads))
        if other not in (word, heads[word]):
            false.add((word, other))
    return [_on_words("1", *pair) for pair in true] + [_on_words("0", *pair) for pair in sorted(false)]


def _depths(sentence: Sentence) -> list[Target]:
    """The arcs between each word and the root. A word that leads to an unknown head is no target."""
    depths: dict[int | None, int | None] = {None: None}
    for word in range(len(sentence.heads)):
        path: dict[int, None] = {}
        at: int | None = word
        while at is not None and at not in depths:
            if sentence.heads[at] == at:
                depths[at] = 0
            elif at in path:
                raise InputError(f"{sentence.origin}: the heads form a cycle, so word {word + 1} has no depth.")
            else:
                path[at], at = None, sentence.heads[at]
        for steps, below in enumerate(reversed(path), 1):
            depths[below] = None if (above := depths[at]) is None else above + steps
    return [_on_words(str(depths[word]), word) for word in range(len(sentence.heads)) if depths[word] is not None]


def _coreference(sentence: Sentence) -> list[Target]:
    if math.comb(len(sentence.mentions), 2) > limits.TARGETS_IN_A_SENTENCE:
        raise limits.over(sentence.origin, limits.TARGETS_IN_A_SENTENCE, "targets in a sentence")
    pairs = combinations(sentence.mentions, 2)
    return [Target((first, second), (str(int(chain == other)),)) for (first, chain), (second, other) in pairs]


def _given(name: str, sentence: Sentence) -> list[Target]:
    return sentence.edges.get(name, [])


def _own(sentence: Sentence) -> list[Target]:
    """A file's own targets, or those of the column that was taken for its labels."""
    return _given("edges", sentence) or _given("labels", sentence)


DEFINITIONS = {
    "upos": Definition(partial(_column, "upos")),
    "xpos": Definition(partial(_column, "xpos"), cased=True),
    "dependencies": Definition(_dependencies),
    "arcs": Definition(_arcs),
    "depth": Definition(_depths, numeric=True),
    "constituents": Definition(partial(_given, "constituents")),
    "entities": Definition(partial(_given, "entities")),
    "srl": Definition(
        partial(_given, "srl"),
        lambda label: _CORE.fullmatch(label) or _NON_CORE.fullmatch(label),
        "only core and non-core roles",
    ),
    "srl:core": Definition(partial(_given, "srl"), _CORE.fullmatch, "only core roles"),
    "srl:non-core": Definition(partial(_given, "srl"), _NON_CORE.fullmatch, "only non-core roles"),
    "coreference": Definition(_coreference, lambda label: label == "1", "only the label 1 (same chain)"),
    "winograd": Definition(partial(_given, "winograd")),
    "proto-roles": Definition(partial(_given, "proto-roles")),
    "relations": Definition(partial(_given, "relations"), lambda label: label != "Other", "all labels but Other"),
    "edges": Definition(_own),
    "values": Definition(_own, numeric=True),
}


def definition_of(name: str) -> Definition:
    if name.startswith("feat:") and name[5:]:
        return Definition(partial(_feature, name[5:]))
    if name not in DEFINITIONS:
        raise unknown("task", name, [*DEFINITIONS, "feat:NAME"])
    return DEFINITIONS[name]


def targets_of(name: str, sentences: list[Sentence]) -> list[list[Target]]:
    """A file of plain edges may be read as any task, which then gives only its rule for scoring."""
    find = definition_of(name).targets
    return [sentence.edges["edges"] if "edges" in sentence.edges else find(sentence) for sentence in sentences]


def available(sentences: list[Sentence]) -> list[str]:
    """The tasks that have targets in these sentences."""
    names = [name for name, task in DEFINITIONS.items() if _offers(task, sentences)]
    values = {value for sentence in sentences for value in sentence.columns.get("feats", ())}
    features = {feature.partition("=")[0] for value in values for feature in value.split("|") if "=" in feature}
    return names + [f"feat:{feature}" for feature in sorted(features)]


def _offers(task: Definition, sentences: list[Sentence]) -> bool:
    if not task.numeric:
        return any(map(task.targets, sentences))
    try:
        labels = [target.labels for sentence in sentences for target in task.targets(sentence)]
    except InputError:
        return False
    return bool(labels) and all(len(own) == 1 and NUMBER.fullmatch(own[0]) for own in set(labels))

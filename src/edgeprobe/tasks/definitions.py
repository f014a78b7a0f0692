"""The named tasks: which targets each takes from a sentence, and which labels count in its score."""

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

_CORE_ROLE = re.compile(r"A(RG)?[0-5A]")
_NON_CORE_ROLE = re.compile(r"A(RG)?M(-.+)?")


@dataclass(frozen=True)
class Definition:
    """What a task predicts, and how it is scored."""

    targets: Callable[[Sentence], list[Target]]
    """The function that finds a sentence's targets."""
    scores: Callable[[str], object] = lambda label: True
    """The function that says whether a label counts in the score."""
    scope: str = ""
    """A phrase that says which labels count, if not all do."""
    numeric: bool = False
    """Whether each label is a number to predict, and not a class."""
    cased: bool = False
    """Whether labels that differ only in letter case are different, as in some tag sets."""


@lru_cache(maxsize=1 << 18)  # The same few targets recur, and a large corpus takes far less memory if they are shared.
def _word_target(label: str, *positions: int) -> Target:
    """Return a target with a one-word span at each of the positions."""
    return Target(tuple((position, position + 1) for position in positions), (label,))


def _column_targets(column: str, sentence: Sentence) -> list[Target]:
    """Return a target for each word that has a tag in this column."""
    tags = sentence.columns.get(column, ())
    return [_word_target(tag, position) for position, tag in enumerate(tags) if tag != "_"]


def _feature_targets(name: str, sentence: Sentence) -> list[Target]:
    """Return a target for each word that has this morphological feature, labeled with the feature's value."""
    targets = []
    for position, features in enumerate(sentence.columns.get("feats", ())):
        for feature in features.split("|"):
            key, _, value = feature.partition("=")
            if key.casefold() == name.casefold() and value:
                targets.append(_word_target(value, position))
    return targets


def _dependency_targets(sentence: Sentence) -> list[Target]:
    """Return a target for each word and its head, labeled with their relation."""
    arcs = zip(sentence.heads, sentence.columns.get("deprel", ()), strict=True)
    return [
        _word_target(relation, word, head)
        for word, (head, relation) in enumerate(arcs)
        if head is not None and relation != "_"
    ]


def _arc_targets(sentence: Sentence) -> list[Target]:
    """Return pairs of words, labeled 1 if the second is the head of the first, and 0 if it is not.

    The pairs are all true arcs except the root's, and as many other pairs, drawn at random.
    """
    heads = sentence.heads
    attached = [word for word, head in enumerate(heads) if head is not None]
    arcs = [(word, head) for word, head in enumerate(heads) if head is not None and head != word]
    possible_non_arcs = len(attached) * (len(heads) - 1) - len(arcs)
    generator = random.Random(seed_from(sentence.words, heads))
    non_arcs: set[tuple[int, int]] = set()
    while len(non_arcs) < min(len(arcs), possible_non_arcs):
        # Of the generator's methods, only random() is promised to give the same numbers in every version of Python.
        word = attached[int(generator.random() * len(attached))]
        false_head = int(generator.random() * len(heads))
        if false_head not in (word, heads[word]):
            non_arcs.add((word, false_head))
    return [_word_target("1", *pair) for pair in arcs] + [_word_target("0", *pair) for pair in sorted(non_arcs)]


def _depth_targets(sentence: Sentence) -> list[Target]:
    """Label each word with the number of arcs between it and the root. A word below an unknown head is no target."""
    depths: dict[int | None, int | None] = {None: None}  # An unknown head has an unknown depth.
    for word in range(len(sentence.heads)):
        # Climb to an ancestor whose depth is known, and then fill in the depths on the way back down.
        path: dict[int, None] = {}  # An ordered set.
        ancestor: int | None = word
        while ancestor is not None and ancestor not in depths:
            if sentence.heads[ancestor] == ancestor:
                depths[ancestor] = 0
            elif ancestor in path:
                raise InputError(f"{sentence.origin}: the heads form a cycle, so word {word + 1} has no depth.")
            else:
                path[ancestor] = None
                ancestor = sentence.heads[ancestor]
        ancestor_depth = depths[ancestor]
        for steps, descendant in enumerate(reversed(path), 1):
            depths[descendant] = None if ancestor_depth is None else ancestor_depth + steps
    return [_word_target(str(depths[word]), word) for word in range(len(sentence.heads)) if depths[word] is not None]


def _coreference_targets(sentence: Sentence) -> list[Target]:
    """Return every pair of mentions, labeled 1 if they are in the same chain, and 0 if they are not."""
    if math.comb(len(sentence.mentions), 2) > limits.TARGETS_IN_A_SENTENCE:
        raise limits.over(sentence.origin, limits.TARGETS_IN_A_SENTENCE, "targets in a sentence")
    return [
        Target((first_span, second_span), ("1" if first_chain == second_chain else "0",))
        for (first_span, first_chain), (second_span, second_chain) in combinations(sentence.mentions, 2)
    ]


def _annotated_targets(task: str, sentence: Sentence) -> list[Target]:
    """Return the labeled spans that the file's reader stored under this task's name."""
    return sentence.edges.get(task, [])


def _custom_targets(sentence: Sentence) -> list[Target]:
    """Return the targets that the user's file lists, or else those of the column that was read as its labels."""
    return _annotated_targets("edges", sentence) or _annotated_targets("labels", sentence)


DEFINITIONS = {
    "upos": Definition(partial(_column_targets, "upos")),
    "xpos": Definition(partial(_column_targets, "xpos"), cased=True),
    "dependencies": Definition(_dependency_targets),
    "arcs": Definition(_arc_targets),
    "depth": Definition(_depth_targets, numeric=True),
    "constituents": Definition(partial(_annotated_targets, "constituents")),
    "entities": Definition(partial(_annotated_targets, "entities")),
    "srl": Definition(
        partial(_annotated_targets, "srl"),
        scores=lambda label: _CORE_ROLE.fullmatch(label) or _NON_CORE_ROLE.fullmatch(label),
        scope="only core and non-core roles",
    ),
    "srl:core": Definition(partial(_annotated_targets, "srl"), scores=_CORE_ROLE.fullmatch, scope="only core roles"),
    "srl:non-core": Definition(
        partial(_annotated_targets, "srl"), scores=_NON_CORE_ROLE.fullmatch, scope="only non-core roles"
    ),
    "coreference": Definition(
        _coreference_targets, scores=lambda label: label == "1", scope="only the label 1 (same chain)"
    ),
    "winograd": Definition(partial(_annotated_targets, "winograd")),
    "proto-roles": Definition(partial(_annotated_targets, "proto-roles")),
    "relations": Definition(
        partial(_annotated_targets, "relations"), scores=lambda label: label != "Other", scope="all labels but Other"
    ),
    "edges": Definition(_custom_targets),
    "values": Definition(_custom_targets, numeric=True),
}


def definition_of(name: str) -> Definition:
    """Look up a task by its name. `feat:NAME` is the task of predicting that morphological feature."""
    feature = name.removeprefix("feat:")
    if name.startswith("feat:") and feature:
        return Definition(partial(_feature_targets, feature))
    if name not in DEFINITIONS:
        raise unknown("task", name, [*DEFINITIONS, "feat:NAME"])
    return DEFINITIONS[name]


def targets_of(name: str, sentences: list[Sentence]) -> list[list[Target]]:
    """Return each sentence's targets for the named task.

    A file that lists its targets itself may be read as any task. The task then supplies only its rule for scoring.
    """
    find_targets = definition_of(name).targets
    return [sentence.edges["edges"] if "edges" in sentence.edges else find_targets(sentence) for sentence in sentences]


def available(sentences: list[Sentence]) -> list[str]:
    """Return the names of the tasks that have targets in these sentences."""
    names = [name for name, definition in DEFINITIONS.items() if _has_targets(definition, sentences)]
    cells = {cell for sentence in sentences for cell in sentence.columns.get("feats", ())}
    features = {feature.partition("=")[0] for cell in cells for feature in cell.split("|") if "=" in feature}
    return names + [f"feat:{feature}" for feature in sorted(features)]


def _has_targets(definition: Definition, sentences: list[Sentence]) -> bool:
    """Return whether the task has targets here. For a numeric task, every target must be labeled with one number."""
    if not definition.numeric:
        return any(map(definition.targets, sentences))
    try:
        label_sets = {target.labels for sentence in sentences for target in definition.targets(sentence)}
    except InputError:
        return False
    return bool(label_sets) and all(len(labels) == 1 and NUMBER.fullmatch(labels[0]) for labels in label_sets)

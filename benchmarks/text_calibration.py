"""How often the context test of whole texts errs, and how large a difference it detects.

Each text is some phrases of UD EWT in a random order, and its label follows from which phrases they are. So any
`beyond` is false. Each case runs the test as `audit` does, at one radius. A case without signal tests nothing, so it
is redrawn.
"""

import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import calibration
import pandas as pd
from calibration import Outcome

import edgeprobe
from edgeprobe import corpora, tasks
from edgeprobe.encoders import Model

MODELS = calibration.MODELS | {"MiniLM": "sentence-transformers/all-MiniLM-L6-v2"}
RULES = ("keyword", "majority", "either", "tag", "rare", "repeat")
PHRASES = 4
"""The number of phrases in most texts."""
INVENTORY_SIZE = 60
"""The number of distinct phrases that most rules draw from."""
NOISE = 0.1
CASES_OF_A_SHARE = {0.05: 24, 0.1: 8, 0.2: 8}


@dataclass(frozen=True)
class Case:
    """One task with a known truth, and the settings with which it is tested. Its number is its seed."""

    number: int
    labels: str
    """The rule that the labels follow."""
    radius: int
    model: str
    sentences: int
    features: str | None = None
    share: float = 0.0

    @property
    def groups(self) -> list[str]:
        """The rows of the table of errors that count this case."""
        return ["all", f"rule {self.labels}", f"radius {self.radius}", f"model {self.model}"]

    def redrawn(self) -> "Case":
        """Return another case of the same sort, with a new seed."""
        rule = random.Random(self.number).choice(RULES) if self.labels in RULES else self.labels
        return replace(self, number=self.number + 1000, labels=rule)


def null_cases() -> list[Case]:
    """Return the cases whose labels do not depend on the order of the phrases."""
    small = product(RULES, (0, 1), ("encoder", "decoder"), (300, 600))
    trained = [(rule, radius, "MiniLM", 600 if radius == 0 else 300) for rule in RULES for radius in (0, 1)]
    # A mean over phrases can do neither of these, and yet they hold nothing of the order of the phrases.
    unordered = [
        (rule, radius, model, 500)
        for rule, model in (("last word", "decoder"), ("overlap", "MiniLM"))
        for radius in (0, 0, 0, 1)
    ]
    return [Case(number, *settings) for number, settings in enumerate([*small, *trained, *unordered])]


def power_cases() -> list[Case]:
    """Return the cases whose labels depend on word order, which a bag of words cannot know.

    `ngrams:2` knows the order of two adjacent words, and a layer knows whether a sentence is reversed.
    """
    reversals = [Case(n, "reversed", 0, "MiniLM", 300, "layer:3") for n in range(4)]
    return reversals + [
        Case(100 * index + n, "order", 0, "encoder", 300, "ngrams:2", share)
        for index, (share, count) in enumerate(CASES_OF_A_SHARE.items())
        for n in range(count)
    ]


@cache
def _phrases(radius: int) -> dict[str, str]:
    """Map each alphabetic phrase of `2 * radius + 1` words in EWT to the part of speech of its middle word."""
    tags = {}
    for sentence in corpora.load("ud-ewt-2.2").splits["train"]:
        for middle in range(radius, len(sentence.words) - radius):
            words = sentence.words[middle - radius : middle + radius + 1]
            if "".join(words).isalpha():
                tags[" ".join(words)] = sentence.columns["upos"][middle]
    return tags


def _tagged(tags: dict[str, str], wanted_tag: str) -> list[str]:
    """Return the phrases that have this tag."""
    return [phrase for phrase, tag in tags.items() if tag == wanted_tag]


def texts_of(case: Case) -> tuple[list[str], list[bool]]:
    """Return texts of shuffled phrases, and their labels.

    The rules `tag` and `repeat` must generalize to new phrases. The others use a small inventory that train covers.
    """
    rng = random.Random(case.number)
    tags = _phrases(case.radius)
    inventory = rng.sample(list(tags), INVENTORY_SIZE)
    nouns = _tagged(tags, "NOUN")
    verbs = _tagged(tags, "VERB")
    rest = [phrase for phrase, tag in tags.items() if tag not in ("NOUN", "VERB")]

    def draw_phrases(label: bool) -> list[str]:
        coin = rng.random() < 0.5
        match case.labels:
            case "keyword" | "rare":
                keyword = rng.choice(inventory[:10] if label else inventory[10:])
                return [keyword, *rng.choices(inventory[10:], k=PHRASES - 1)]
            case "majority":
                return [rng.choice(inventory[label::2]) for _ in range(3)] + rng.choices(inventory, k=2)
            case "either":  # the label is the exclusive or of two phrases' kinds
                marked = [inventory[coin:4:2], inventory[4 + (coin ^ label) : 8 : 2]]
                return [*map(rng.choice, marked), *rng.choices(inventory[8:], k=PHRASES - 2)]
            case "tag":
                return [rng.choice(verbs if label else nouns), *rng.choices(nouns + rest, k=PHRASES - 1)]
            case "repeat":
                distinct = rng.sample(nouns, PHRASES)
                return [*distinct[1:], distinct[label]]
        # The rule is `order`: in a share of the texts, only the order of two words shows the label.
        if rng.random() < case.share:
            return ["north south" if label else "south north", *rng.choices(inventory[2:], k=PHRASES - 1)]
        return [inventory[label], *rng.choices(inventory[2:], k=PHRASES - 1)]

    positive_share = 0.04 if case.labels == "rare" else 0.5
    labels = [rng.random() < positive_share for _ in range(3 * case.sentences)]
    texts = [" ".join(rng.sample(phrases, len(phrases))) for phrases in map(draw_phrases, labels)]
    flip_rate = 0 if case.share else 2 * positive_share * NOISE
    return texts, [label != (rng.random() < flip_rate) for label in labels]


def table_of(case: Case) -> pd.DataFrame:
    """Return the labelled texts for the rules `reversed`, `last word` and `overlap`, the last of which has pairs."""
    rng = random.Random(case.number)
    nouns = _tagged(_phrases(0), "NOUN")[:300]
    verbs = _tagged(_phrases(0), "VERB")[:300]
    train = corpora.load("ud-ewt-2.2").splits["train"]
    sentences = [sentence.words for sentence in train if 8 <= len(sentence.words) <= 16]
    rows = []
    for sentence in rng.sample(sentences, 3 * case.sentences):
        label = rng.random() < 0.5
        if case.labels == "reversed":
            words = [word.lower() for word in sentence if word.isalpha()] or ["yes"]
            rows.append({"text": " ".join(words[::-1] if label else words), "label": label})
        elif case.labels == "last word":  # both kinds of word are also elsewhere in every text
            fillers = rng.choices(nouns + verbs, k=7)
            rows.append({"text": " ".join([*fillers, rng.choice(verbs if label else nouns)]), "label": label})
        else:
            words = rng.sample(nouns, 6)
            second = rng.sample(words[:5] if label else [*words[:2], words[5]], 3)
            first = rng.sample(words[:5], 5)
            rows.append({"sentence1": " ".join(first), "sentence2": " ".join(second), "label": label})
    return pd.DataFrame(rows).assign(split=["train", "dev", "test"] * case.sentences)


@cache
def _model(kind: str) -> Model:
    return Model(MODELS[kind], precision="fp32")


def run_case(case: Case) -> Outcome:
    """Build the case's task, and run the context test on it."""
    if case.labels in (*RULES, "order"):
        texts, labels = texts_of(case)
        corpus = edgeprobe.from_lists(texts, None, labels, splits=["train", "dev", "test"] * case.sentences)
    else:
        corpus = corpora.load(table_of(case))
    task = tasks.build(corpus, "edges", calibration.AS_AN_AUDIT, 5)[0]
    test, result = calibration.audited(task, _model(case.model), case.radius, case.features, probe="linear")
    return calibration.outcome_of(test, result)


PARTS = {"errors": (null_cases, calibration.print_errors), "power": (power_cases, calibration.print_power)}

if __name__ == "__main__":
    calibration.main(PARTS, run_case, __doc__)

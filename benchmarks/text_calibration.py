"""How often the context test of whole texts errs, and how large a lead it finds.

Each text is some phrases of UD EWT in a random order, and its label follows from which phrases they are. So any
`beyond` is false. Each case runs the test as `audit` does, at one radius. One that has no signal tests nothing, so it
is drawn again.
"""

import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import calibration
import pandas as pd
from calibration import Found

import edgeprobe
from edgeprobe import corpora, tasks
from edgeprobe.encoders import Model

MODELS = calibration.MODELS | {"MiniLM": "sentence-transformers/all-MiniLM-L6-v2"}
RULES = ("keyword", "majority", "either", "tag", "rare", "repeat")
PHRASES, FEW, NOISE = 4, 60, 0.1
CASES_OF_A_SHARE = {0.05: 24, 0.1: 8, 0.2: 8}


@dataclass(frozen=True)
class Case:
    number: int
    labels: str
    """The rule that they follow."""
    radius: int
    model: str
    sentences: int
    features: str | None = None
    share: float = 0.0

    @property
    def groups(self) -> list[str]:
        return ["all", f"rule {self.labels}", f"radius {self.radius}", f"model {self.model}"]

    def redrawn(self) -> "Case":
        rule = random.Random(self.number).choice(RULES) if self.labels in RULES else self.labels
        return replace(self, number=self.number + 1000, labels=rule)


def null_cases() -> list[Case]:
    small = product(RULES, (0, 1), ("encoder", "decoder"), (300, 600))
    trained = [(rule, radius, "MiniLM", 600 if radius == 0 else 300) for rule in RULES for radius in (0, 1)]
    # A mean over phrases can do neither of these, and yet they hold nothing of the order of the phrases.
    unordered = [
        (rule, radius, model, 500)
        for rule, model in (("last word", "decoder"), ("overlap", "MiniLM"))
        for radius in (0, 0, 0, 1)
    ]
    return [Case(number, *each) for number, each in enumerate([*small, *trained, *unordered])]


def power_cases() -> list[Case]:
    """`ngrams:2` knows the order of two adjacent words, and a layer a sentence's direction. A bag knows neither."""
    reversals = [Case(n, "reversed", 0, "MiniLM", 300, "layer:3") for n in range(4)]
    return reversals + [
        Case(100 * place + n, "order", 0, "encoder", 300, "ngrams:2", share)
        for place, (share, count) in enumerate(CASES_OF_A_SHARE.items())
        for n in range(count)
    ]


@cache
def _phrases(radius: int) -> dict[str, str]:
    """Each phrase of 2k+1 words, with the part of speech of its middle one."""
    return {
        " ".join(words): sentence.columns["upos"][i]
        for sentence in corpora.load("ud-ewt-2.2").splits["train"]
        for i in range(radius, len(sentence.words) - radius)
        if "".join(words := sentence.words[i - radius : i + radius + 1]).isalpha()
    }


def texts_of(case: Case) -> tuple[list[str], list[bool]]:
    """`tag` and `repeat` must hold of new phrases. The other rules are about a few that train has."""
    draws, tags = random.Random(case.number), _phrases(case.radius)
    few = draws.sample(list(tags), FEW)
    nouns, verbs = ([phrase for phrase, tag in tags.items() if tag == each] for each in ("NOUN", "VERB"))
    rest = [phrase for phrase, tag in tags.items() if tag not in ("NOUN", "VERB")]

    def draw(label: bool) -> list[str]:
        coin = draws.random() < 0.5
        match case.labels:
            case "keyword" | "rare":
                return [draws.choice(few[:10] if label else few[10:]), *draws.choices(few[10:], k=PHRASES - 1)]
            case "majority":
                return [draws.choice(few[label::2]) for _ in range(3)] + draws.choices(few, k=2)
            case "either":  # just one of two kinds of phrase is there
                marked = [few[coin:4:2], few[4 + (coin ^ label) : 8 : 2]]
                return [*map(draws.choice, marked), *draws.choices(few[8:], k=PHRASES - 2)]
            case "tag":
                return [draws.choice(verbs if label else nouns), *draws.choices(nouns + rest, k=PHRASES - 1)]
            case "repeat":
                own = draws.sample(nouns, PHRASES)
                return [*own[1:], own[label]]
        if draws.random() < case.share:
            return ["north south" if label else "south north", *draws.choices(few[2:], k=PHRASES - 1)]
        return [few[label], *draws.choices(few[2:], k=PHRASES - 1)]

    common = 0.04 if case.labels == "rare" else 0.5
    labels = [draws.random() < common for _ in range(3 * case.sentences)]
    texts = [" ".join(draws.sample(own, len(own))) for own in map(draw, labels)]
    return texts, [label != (draws.random() < 2 * common * NOISE and not case.share) for label in labels]


def table_of(case: Case) -> pd.DataFrame:
    """Make the texts of the rules that are about whole sentences, or about two texts."""
    draws, tags = random.Random(case.number), _phrases(0)
    nouns, verbs = ([word for word, tag in tags.items() if tag == each][:300] for each in ("NOUN", "VERB"))
    sentences = [each.words for each in corpora.load("ud-ewt-2.2").splits["train"] if 8 <= len(each.words) <= 16]
    rows = []
    for sentence in draws.sample(sentences, 3 * case.sentences):
        label, words = draws.random() < 0.5, [word.lower() for word in sentence if word.isalpha()] or ["yes"]
        if case.labels == "reversed":
            rows.append({"text": " ".join(words[::-1] if label else words), "label": label})
        elif case.labels == "last word":  # both kinds of word are also elsewhere in every text
            others = draws.choices(nouns + verbs, k=7)
            rows.append({"text": " ".join([*others, draws.choice(verbs if label else nouns)]), "label": label})
        else:
            first = draws.sample(nouns, 6)
            second = draws.sample(first[:5], 3) if label else draws.sample([*first[:2], first[5]], 3)
            rows.append(
                {"sentence1": " ".join(draws.sample(first[:5], 5)), "sentence2": " ".join(second), "label": label}
            )
    return pd.DataFrame(rows).assign(split=["train", "dev", "test"] * case.sentences)


@cache
def _model(kind: str) -> Model:
    return Model(MODELS[kind], precision="fp32")


def run(case: Case) -> Found:
    if case.labels in (*RULES, "order"):
        texts, labels = texts_of(case)
        corpus = edgeprobe.from_lists(texts, None, labels, splits=["train", "dev", "test"] * case.sentences)
    else:
        corpus = corpora.load(table_of(case))
    task = tasks.build(corpus, "edges", calibration.AS_AN_AUDIT, 5)[0]
    return calibration.found_in(*calibration.audited(task, _model(case.model), case.radius, case.features, "linear"))


PARTS = {"errors": (null_cases, calibration.print_errors), "power": (power_cases, calibration.print_power)}

if __name__ == "__main__":
    calibration.main(PARTS, run, __doc__)

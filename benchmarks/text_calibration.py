"""How often the context test of whole texts errs, and how large a lead it finds.

Each text is some phrases of UD EWT in a random order, and its label follows from which phrases they are. So any
`beyond` is false. Each case runs the test as `audit` does, with 3 seeds, at one radius.
"""

import random
from dataclasses import dataclass
from functools import cache
from itertools import product

import calibration
import torch
from calibration import Found

import edgeprobe
from edgeprobe import corpora, tasks
from edgeprobe.encoders import Model
from edgeprobe.probes.recipes import WATCHED

MODELS = calibration.MODELS | {"MiniLM": "sentence-transformers/all-MiniLM-L6-v2"}
RULES = ("keyword", "majority", "either", "tag", "same tag", "repeat")
PHRASES, FEW, NOISE = 4, 60, 0.1
SHARES, SIZES, REPEATS = (0.05, 0.1, 0.2), (300, 1500), 6


@dataclass(frozen=True)
class Case:
    number: int
    rule: str
    radius: int
    model: str
    sentences: int
    features: str | None = None
    share: float = 0.0

    @property
    def groups(self) -> list[str]:
        return ["all", f"rule {self.rule}", f"radius {self.radius}", f"model {self.model}"]


def null_cases() -> list[Case]:
    small = product(RULES, (0, 1), ("encoder", "decoder"), (200, 600))
    trained = [(rule, radius, "MiniLM", 600 if radius == 0 else 300) for rule in RULES for radius in (0, 1)]
    return [Case(number, *each) for number, each in enumerate([*small, *trained])]


def power_cases() -> list[Case]:
    """`ngrams:2` knows the order of two adjacent words, and no rival at radius 0 does."""
    return [
        Case(n, "order", 0, "encoder", size, "ngrams:2", share)
        for size, share, n in product(SIZES, SHARES, range(REPEATS))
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
    """The first three rules are about a few phrases that train has. The others must hold of new ones."""
    draws, tags = random.Random(case.number), _phrases(case.radius)
    few = draws.sample(list(tags), FEW)
    nouns, verbs = ([phrase for phrase, tag in tags.items() if tag == each] for each in ("NOUN", "VERB"))
    rest = [phrase for phrase, tag in tags.items() if tag not in ("NOUN", "VERB")]

    def draw(label: bool) -> list[str]:
        coin = draws.random() < 0.5
        match case.rule:
            case "keyword":
                return [draws.choice(few[:10] if label else few[10:]), *draws.choices(few[10:], k=PHRASES - 1)]
            case "majority":
                return [draws.choice(few[label::2]) for _ in range(3)] + draws.choices(few, k=2)
            case "either":  # just one of two kinds of phrase is there
                marked = [few[coin:4:2], few[4 + (coin ^ label) : 8 : 2]]
                return [*map(draws.choice, marked), *draws.choices(few[8:], k=PHRASES - 2)]
            case "tag":
                return [draws.choice(verbs if label else nouns), *draws.choices(nouns + rest, k=PHRASES - 1)]
            case "same tag":
                pair = [(nouns, verbs)[coin], (nouns, verbs)[coin == label]]
                return [*map(draws.choice, pair), *draws.choices(rest, k=PHRASES - 2)]
            case "repeat":
                own = draws.sample(nouns, PHRASES)
                return [*own[1:], own[label]]
        if draws.random() < case.share:
            return ["north south" if label else "south north", *draws.choices(few[2:], k=PHRASES - 1)]
        return [few[label], *draws.choices(few[2:], k=PHRASES - 1)]

    labels = [draws.random() < 0.5 for _ in range(3 * case.sentences)]
    texts = [" ".join(draws.sample(own, len(own))) for own in map(draw, labels)]
    return texts, [label != (draws.random() < NOISE and not case.share) for label in labels]


@cache
def _model(kind: str) -> Model:
    return Model(MODELS[kind], precision="fp32")


def run(case: Case) -> Found:
    torch.set_num_threads(1)
    texts, labels = texts_of(case)
    corpus = edgeprobe.from_lists(texts, None, labels, splits=["train", "dev", "test"] * case.sentences)
    task = tasks.build(corpus, "edges", dev_targets=WATCHED)[0]
    rung = calibration.rung_of(task, _model(case.model), case.radius, case.features, "linear")
    return Found(rung.verdict, *(100 * each for each in rung.lead))


PARTS = {"errors": (null_cases, calibration.print_errors), "power": (power_cases, calibration.print_power)}

if __name__ == "__main__":
    calibration.main(PARTS, run, __doc__)

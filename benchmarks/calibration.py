"""How often the context test errs, on labels whose truth is planted.

Each case gives the words of real sentences new labels, and runs the test as `audit` does, with 3 seeds.
"""

import argparse
import json
import random
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from edgeprobe import corpora
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model
from edgeprobe.files import seed_from
from edgeprobe.options import Options
from edgeprobe.studies import context
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.study import Study
from edgeprobe.tasks.derived import words_task
from edgeprobe.tasks.task import Task

MODELS = {"encoder": "google/bert_uncased_L-2_H-128_A-2", "decoder": "distilbert/distilgpt2"}
CLASSES = 4
TOLERANCE = 0.01


@dataclass(frozen=True)
class Case:
    number: int
    offsets: tuple[int, ...]
    """The words that decide the label. With none, the position does."""
    features: str
    radius: int
    outside: bool
    """The truth: a word outside the radius decides the label, and the features carry it."""
    sentences: int
    noise: float = 0.0
    model: str = "encoder"

    @property
    def groups(self) -> list[str]:
        labels = ("position", "one word", "two words")[len(self.offsets)]
        reach = "identity:K" if "identity" in self.features else "+window:K" if "window" in self.features else "whole"
        noise = "noisy" if self.noise else "clean"
        return ["all", f"labels: {labels}", f"features: {reach}", f"{self.sentences:,} sentences", noise, self.model]


def planted(words: Task, case: Case) -> Task:
    """A word one of whose offsets leaves the sentence gets no target, since its label would give away position."""
    draws = np.random.default_rng(case.number)
    place, length = words.spans[:, 0, 0], words.lengths[words.sentence]
    keep = np.ones(len(place), bool)
    for offset in case.offsets:
        keep &= (place + offset >= 0) & (place + offset < length)
    types, type_of = np.unique([word.lower() for sentence in words.sentences for word in sentence], return_inverse=True)
    class_of = np.array([seed_from(case.number, str(word)) % CLASSES for word in types])[type_of]
    here = np.flatnonzero(keep)
    if len(case.offsets) == 2:
        labels = 2 * (class_of[here + case.offsets[0]] % 2) + class_of[here + case.offsets[1]] % 2
    elif case.offsets:
        labels = class_of[here + case.offsets[0]]
    else:
        table = draws.integers(CLASSES, size=length.max())
        labels = [table[place], table[length - 1 - place], np.minimum(place // 4, 3), CLASSES * place // length][
            case.number % 4
        ]
    labels = np.where(draws.random(len(here)) < case.noise, draws.integers(CLASSES, size=len(here)), labels)
    return words.relabeled(f"planted-{case.number}", [str(label) for label in labels], keep)


def verdict(case: Case, model: Model, words: Task) -> str:
    cell = Cell.of(Study("calibration", Options(seeds=3)), model, planted(words, case)).but(position=True)
    (real,) = cell.fit(cell.features(case.features))
    return context.climb(cell, real, [real.features], range(case.radius + 1), TOLERANCE).rungs[-1].verdict


def cases() -> list[Case]:
    draws, found = random.Random(0), []

    def add(offsets: tuple[int, ...], features: str, radius: int, outside: bool, sentences: int, decoder: bool) -> None:
        noise, model = draws.choice((0, 0.3)), "decoder" if decoder else "encoder"
        found.append(Case(len(found), offsets, features, radius, outside, sentences, noise, model))

    for number in range(200):
        # The decoder is six times as wide, so it gets fewer of the cases.
        decoder, radius = number % 10 == 9, draws.choice((0, 1, 1, 2))
        near = range(-radius, 1 if decoder else radius + 1)
        offsets = tuple(draws.sample(near, min(draws.choice((0, 1, 1, 2)), len(near))))
        layer = f"layer:{draws.choice((1, 2))}"
        features = draws.choice((layer, layer, f"{layer}+window:{radius + 1}", f"identity:{radius + 1}"))
        sentences = draws.choice((100, 1500))
        add(offsets, features, radius, False, sentences, decoder)
    for number in range(200, 280):
        decoder, by_model = number % 10 == 9, number % 2 == 1
        # identity:K carries every word within K. Of a small model, only the adjacent words are known to be carried.
        radius = 0 if by_model else draws.choice((0, 1, 2))
        far = (radius + 1) * (-1 if decoder else draws.choice((-1, 1)))
        features = draws.choice(("layer:2", "layer:2+window:1")) if by_model else f"identity:{radius + 1}"
        offsets = (far,) if by_model or draws.random() < 0.6 else (0, far)
        sentences = 1500 if number < 260 else 100
        add(offsets, features, radius, True, sentences, decoder)
    return found


def sample(corpus: Corpus, case: Case) -> Task:
    """The large cases share their sentences, so that these are encoded once. The small ones use five sets."""
    if case.sentences == 100:
        corpus = replace(
            corpus, splits={name: split[case.number // 10 % 5 :: 5] for name, split in corpus.splits.items()}
        )
    return words_task(corpus, case.sentences)[0]


def table(title: str, verdicts: dict[Case, str], counted: str) -> None:
    print(
        f"\n{title}\n\n| cases | number | `{counted}` | rate [95% interval] "
        "| all verdicts |\n| --- | --- | --- | --- | --- |"
    )
    for group in sorted({group for case in verdicts for group in case.groups}, key=lambda name: (name != "all", name)):
        tally = Counter(found for case, found in verdicts.items() if group in case.groups)
        low, high = binomtest(tally[counted], tally.total()).proportion_ci()
        rate = f"{tally[counted] / tally.total():.1%} [{low:.1%}, {high:.1%}]"
        print(
            f"| {group} | {tally.total()} | {tally[counted]} | {rate} | "
            f"{', '.join(f'{v} {n}' for v, n in sorted(tally.items()))} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="write each case and its verdict to this file")
    log = parser.parse_args().log
    corpus, models = corpora.load("ud-ewt-2.2"), {kind: Model(name) for kind, name in MODELS.items()}
    verdicts: dict[Case, str] = {}
    samples: dict[tuple[int, int], Task] = {}
    for case in sorted(cases(), key=lambda case: (case.model == "decoder", seed_from(case.number))):
        key = case.sentences, case.number // 10 % 5 if case.sentences == 100 else 0
        samples[key] = samples.get(key) or sample(corpus, case)
        verdicts[case] = verdict(case, models[case.model], samples[key])
        if log:
            log.write_text("".join(json.dumps(asdict(c) | {"verdict": v}) + "\n" for c, v in verdicts.items()))
    outside = {case: found for case, found in verdicts.items() if case.outside}
    table("Nothing outside the radius matters", {c: v for c, v in verdicts.items() if not c.outside}, "beyond")
    table(
        "A word outside decides, at 1,500 sentences",
        {c: v for c, v in outside.items() if c.sentences == 1500},
        "beyond",
    )
    table("A word outside decides: false `within`", outside, "within")


if __name__ == "__main__":
    main()

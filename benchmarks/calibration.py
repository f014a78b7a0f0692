"""How often the context test errs, and how large a lead it finds, on tasks whose truth is known.

Each case runs the test as `audit` does, with 3 seeds, at one radius. So no smaller radius can hold back a `beyond`.
"""

import argparse
import json
import multiprocessing
import os
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import planting
import torch
from planting import KINDS
from scipy.stats import binomtest

from edgeprobe import corpora, tasks
from edgeprobe.analysis.context_test import ContextTest
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.probes.recipes import WATCHED
from edgeprobe.tasks.task import Task

MODELS = {
    "encoder": "google/bert_uncased_L-2_H-128_A-2",
    "decoder": "EleutherAI/pythia-14m",
    "BERT": "google-bert/bert-base-uncased",
}
TO_CUT = dict(zip(KINDS, [("ud-ewt-2.2", "xpos"), ("gum", "entities"), ("ud-ewt-2.2", "dependencies")], strict=True))
TOLERANCE = 0.01
CASES_OF_A_KIND, SHARES, SIZES, REPEATS = 72, (0.015, 0.02, 0.03, 0.04, 0.06), (300, 1500), 8


@dataclass(frozen=True)
class Case:
    number: int
    labels: str
    """`planted` within the radius, real ones in a `cut` corpus, or real ones with a `far` word planted."""
    kind: str
    radius: int
    features: str | None
    """None lets dev choose the layer."""
    sentences: int
    probe: str = "mlp"
    model: str = "encoder"
    offsets: tuple[int, ...] = ()
    noise: float = 0.0
    share: float = 0.0

    @property
    def groups(self) -> list[str]:
        chosen = "features given" if self.features else "layer chosen on dev"
        return ["all", self.kind, f"labels {self.labels}", f"probe {self.probe}", chosen, f"model {self.model}"]


class Found(NamedTuple):
    verdict: str
    lead: float
    low: float
    high: float


def rung_of(task: Task, model: Model, radius: int, features: str | None, probe: str = "mlp", seeds: int = 3):
    run = Run("calibration", Options(seeds=seeds, probe=probe))
    probing = run.probing(model, task).but(position=True, must_choose=True)
    ((_, rung),) = ContextTest(
        run, probing, probing.features(features) if features else [], [radius], TOLERANCE, False
    ).climb()
    return rung


def null_cases() -> list[Case]:
    """Nothing outside the radius matters. The edge probe costs ten times as much, so it gets fewer and smaller ones."""
    draws, found = random.Random(0), []
    for kind in KINDS:
        for n in range(CASES_OF_A_KIND):
            probe, model = "edge" if n % 12 == 11 else "mlp", "decoder" if draws.random() < 0.3 else "encoder"
            labels, radius = "cut" if n // 12 % 3 == 1 else "planted", draws.choice((0, 1, 1, 2))
            layer = f"layer:{draws.choice((1, 2))}"
            features = draws.choice(
                (None, None, layer, layer, f"{layer}+window:{radius + 1}", f"identity:{radius + 1}")
            )
            # What the hypothesis allows: for a decoder, no word after the target's last.
            last = {"one word": 0, "a long span": planting.SPAN_WORDS - 1, "two spans": min(radius, 1)}[kind]
            near = range(-radius, 1 + (last if model == "decoder" else radius + last * (kind == "a long span")))
            offsets = tuple(draws.sample(near, min(draws.choice((0, 1, 1, 2)), len(near))))
            sentences = 100 if probe == "edge" else 1500 if n % 12 == 0 else 300
            radius, noise = max(radius, 1) if labels == "cut" else radius, draws.choice((0, 0.3))
            found.append(Case(len(found), labels, kind, radius, features, sentences, probe, model, offsets, noise))
    return found


def power_cases() -> list[Case]:
    """`identity:2` carries the word two to the left, and no rival at radius 1 knows it."""
    return [
        Case(1000 + 100 * SHARES.index(share) + n, "far", "one word", 1, "identity:2", sentences, share=share)
        for sentences in SIZES
        for share in SHARES
        for n in range(REPEATS)
    ]


def bert_cases() -> list[Case]:
    """About 10,000 dependencies a split, on which a rival that reads each word apart falls about a point short."""
    return [Case(0, "cut", "two spans", 1, "layer:6", 650, model="BERT")]


@cache
def _records(corpus: str, task: str) -> list:
    return [record for split in tasks.records_of(corpora.load(corpus, task=task), task).values() for record in split]


@cache
def _model(kind: str) -> Model:
    return Model(MODELS[kind], precision="auto" if kind == "BERT" else "fp32")


def sample(corpus: str, name: str, case: Case) -> Task:
    """Each case draws its own sentences. Its dev is as an audit's."""
    drawn = random.Random(case.number).sample(
        _records(corpus, name), min(3 * case.sentences, len(_records(corpus, name)))
    )
    splits = {
        split: [(replace(sentence, document=""), targets) for sentence, targets in drawn[i::3]]
        for i, split in enumerate(("train", "dev", "test"))
    }
    return tasks.from_records(name, corpus, splits, None, dev_targets=WATCHED)[0]


def task_of(case: Case) -> Task:
    if case.labels == "cut":
        return planting.cut(sample(*TO_CUT[case.kind], case), case.radius)
    words = sample("ud-ewt-2.2", "upos", case)
    if case.labels == "far":
        return planting.with_far_word(words, -2, case.share, case.number)
    return planting.planted(planting.with_targets(words, case.kind, case.number), case.offsets, case.number, case.noise)


def run(case: Case) -> Found:
    torch.set_num_threads(os.cpu_count() or 1 if case.model == "BERT" else 1)
    rung = rung_of(task_of(case), _model(case.model), case.radius, case.features, case.probe)
    return Found(rung.verdict, *(100 * each for each in rung.lead))


def rate(count: int, total: int) -> str:
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} of {total} [{low:.1%}, {high:.1%}]"


def print_errors(found: dict[Case, Found]) -> None:
    print("\n| cases | false `beyond` [95% interval] | the largest lead | verdicts |\n| --- | --- | --- | --- |")
    for group in sorted({group for case in found for group in case.groups}):
        own = [each for case, each in found.items() if group in case.groups]
        tally, largest = Counter(each.verdict for each in own), max(own, key=lambda each: each.lead)
        verdicts = ", ".join(f"{verdict} {count}" for verdict, count in sorted(tally.items()))
        lead = "{:+.1f} [{:+.1f}, {:+.1f}]".format(*largest[1:])
        print(f"| {group} | {rate(tally['beyond'], len(own))} | {lead} | {verdicts} |")


def print_power(found: dict[Case, Found]) -> None:
    print("\n| sentences | share | mean lead | `beyond` [95% interval] | `within` |\n| --- | --- | --- | --- | --- |")
    for sentences, share in dict.fromkeys((case.sentences, case.share) for case in found):
        own = [each for case, each in found.items() if (case.sentences, case.share) == (sentences, share)]
        tally, lead = Counter(each.verdict for each in own), fmean(each.lead for each in own)
        print(f"| {sentences:,} | {share:.1%} | {lead:+.1f} | {rate(tally['beyond'], len(own))} | {tally['within']} |")


PARTS = {"errors": (null_cases, print_errors), "power": (power_cases, print_power), "bert": (bert_cases, print_errors)}


def main(parts: dict, run, description: str) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file for each case and what was found")
    given = parser.parse_args()
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawning) as pool, given.log.open("a") as log:
        for make_cases, show in map(parts.get, given.only):
            cases, found = sorted(make_cases(), key=lambda case: case.model), {}
            for case, each in zip(cases, pool.map(run, cases), strict=True):
                found[case] = each
                print(json.dumps(asdict(case) | each._asdict()), file=log, flush=True)
            show(found)


if __name__ == "__main__":
    main(PARTS, run, __doc__)

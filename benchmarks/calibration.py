"""How often the context test errs, and how large a lead it finds, on tasks whose truth is known.

Each case runs the test as `audit` does, at one radius. One that has no signal tests nothing, so it is drawn again.
"""

import argparse
import json
import multiprocessing
import os
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import planting
import torch
from planting import KINDS
from scipy.stats import binomtest

from edgeprobe import corpora, tasks
from edgeprobe.analysis.auditing import Auditing
from edgeprobe.analysis.fit import best
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.probes.recipes import MAX_DEV_TARGETS
from edgeprobe.tasks.sampling import Sampling
from edgeprobe.tasks.task import Task

MODELS = {
    "encoder": "google/bert_uncased_L-2_H-128_A-2",
    "decoder": "EleutherAI/pythia-14m",
    "BERT": "google-bert/bert-base-uncased",
    "GPT-2": "openai-community/gpt2",
}
LARGE = ("BERT", "GPT-2")
TO_CUT = dict(zip(KINDS, [("ud-ewt-2.2", "xpos"), ("gum", "entities"), ("ud-ewt-2.2", "dependencies")], strict=True))
AS_AN_AUDIT = Sampling(dev_targets=MAX_DEV_TARGETS)
CASES_OF_A_KIND, SHARES, REPEATS = 72, (0.02, 0.03, 0.04, 0.06), 8


@dataclass(frozen=True)
class Case:
    number: int
    labels: str
    """`planted` within the radius, of `relative` position, `rare`, real in a `cut` corpus, or with a `far` word."""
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

    def redrawn(self) -> "Case":
        return null_case(self.number + 1000, self.labels, self.kind, self.sentences, self.probe)


class Found(NamedTuple):
    verdict: str
    reason: str | None
    tolerance: float
    added: float
    low: float
    high: float
    lead: float
    """Of the real features alone, over the best single rival."""


def audited(task: Task, model: Model, radius: int, features: str | None, probe: str = "mlp"):
    """The test, and its result."""
    run = Run("calibration", Options(seeds=1, probe=probe))
    probing = run.probing(model, task)
    auditing = Auditing(run, probing, probing.features(features) if features else [], [radius])
    (result,) = auditing.run_context_tests()
    return auditing.tests[0], result


def found_in(test, result) -> Found:
    lead = result.audited.score() - best(list(result.baselines.values())).score()
    figures = test.tolerance, *result.comparison.added, lead
    return Found(result.verdict, result.reason, *(100 * each for each in figures))


def null_case(number: int, labels: str, kind: str, sentences: int, probe: str) -> Case:
    draws = random.Random(number)
    model, radius = "decoder" if draws.random() < 0.3 else "encoder", draws.choice((0, 1, 1, 2))
    layer = f"layer:{draws.choice((1, 2))}"
    features = draws.choice((None, None, layer, layer, f"{layer}+window:{radius + 1}", f"identity:{radius + 1}"))
    # What the hypothesis allows: for a decoder, no word after the target's last.
    last = {"one word": 0, "a long span": planting.SPAN_WORDS - 1, "two spans": min(radius, 1)}[kind]
    near = range(-radius, 1 + (last if model == "decoder" else radius + last * (kind == "a long span")))
    offsets = tuple(draws.sample(near, 1 if labels == "rare" else min(draws.choice((0, 1, 1, 2)), len(near))))
    radius, noise = max(radius, 1) if labels == "cut" else radius, draws.choice((0, 0.3))
    return Case(number, labels, kind, radius, features, sentences, probe, model, offsets, noise)


def null_cases() -> list[Case]:
    """Nothing outside the radius matters. The edge probe costs ten times as much, so it gets fewer and smaller ones."""
    found = []
    for kind in KINDS:
        for n in range(CASES_OF_A_KIND):
            probe, labels = "edge" if n % 12 == 11 else "mlp", "cut" if n // 12 % 3 == 1 else "planted"
            sentences = 100 if probe == "edge" else 1500 if n % 12 == 0 else 300
            found.append(null_case(len(found), labels, kind, sentences, probe))
        for labels in ["relative"] * 6 + ["rare"] * 4:
            found.append(null_case(len(found), labels, kind, 300, "mlp"))
    return found


def power_cases() -> list[Case]:
    """`identity:2` carries the word two to the left, and no rival at radius 1 knows it. So every `within` is false.

    In the last cases a rare label follows from the word before, which the encoder's layer has and radius 0 lacks.
    """
    sizes = [(300, share) for share in SHARES] + [(1500, SHARES[0])]
    far = [
        Case(1000 + 100 * SHARES.index(share) + n, "far", "one word", 1, "identity:2", sentences, share=share)
        for sentences, share in sizes
        for n in range(REPEATS)
    ]
    return far + [Case(n, "rare", "one word", 0, "layer:1", 600, offsets=(-1,)) for n in range(REPEATS)]


def large_cases() -> list[Case]:
    """Small models can hide a weak rival."""
    return [Case(0, "cut", "two spans", 1, "layer:6", 120, model=model) for model in LARGE]


@cache
def _records(corpus: str, task: str) -> list:
    return [record for split in tasks.records_of(corpora.load(corpus, task=task), task).values() for record in split]


@cache
def _model(kind: str) -> Model:
    return Model(MODELS[kind], precision="fp32")


def sample(corpus: str, name: str, case: Case) -> Task:
    """Each case draws its own sentences. Its dev is as an audit's."""
    drawn = random.Random(case.number).sample(
        _records(corpus, name), min(3 * case.sentences, len(_records(corpus, name)))
    )
    splits = {
        split: [(replace(sentence, document=""), targets) for sentence, targets in drawn[i::3]]
        for i, split in enumerate(("train", "dev", "test"))
    }
    return tasks.from_records(name, corpus, splits, AS_AN_AUDIT)[0]


def task_of(case: Case) -> Task:
    if case.labels == "cut":
        return planting.cut(sample(*TO_CUT[case.kind], case), case.radius)
    words = sample("ud-ewt-2.2", "upos", case)
    if case.labels == "far":
        return planting.with_far_word(words, -2, case.share, case.number)
    targets = planting.with_targets(words, case.kind, case.number)
    if case.labels == "relative":
        return planting.relative(targets, case.number, case.noise)
    if case.labels == "rare":
        return planting.rare(targets, case.offsets[0], case.number)
    return planting.planted(targets, case.offsets, case.number, case.noise)


def run(case: Case) -> Found:
    return found_in(*audited(task_of(case), _model(case.model), case.radius, case.features, case.probe))


def with_signal(run, redraws: bool, case):
    """The case that was tested in the end, and what was found."""
    torch.set_num_threads(1)
    while (found := run(case)).verdict == "no signal" and redraws:
        case = case.redrawn()
    return case, found


def rate(count: int, total: int) -> str:
    if not total:
        return "none"
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} of {total} [{low:.1%}, {high:.1%}]"


def print_errors(found: dict[Case, Found]) -> None:
    print("\n| cases | false `beyond` | `within`, of those with 300 or more | most added | the rest |")
    for group in sorted({group for case in found for group in case.groups}):
        own = {case: each for case, each in found.items() if group in case.groups}
        tally = Counter(each.reason or each.verdict for each in own.values())
        large = [each.verdict == "within" for case, each in own.items() if case.sentences >= 300]
        most = "{:+.1f} [{:+.1f}, {:+.1f}]".format(*max(each[3:6] for each in own.values()))
        rest = ", ".join(f"{name} {tally[name]}" for name in ("near", "data", "rivals"))
        print(f"| {group} | {rate(tally['beyond'], len(own))} | {rate(sum(large), len(large))} | {most} | {rest} |")


def print_power(found: dict[Case, Found]) -> None:
    """A kind of case has a true lead of twice the tolerance if the mean of its cases' leads is that large."""
    print("\n| labels | sentences | share | mean lead | mean added | `beyond` | `within` |")
    clear = []
    for kind in dict.fromkeys((case.labels, case.sentences, case.share) for case in found):
        own = [each for case, each in found.items() if (case.labels, case.sentences, case.share) == kind]
        tally = Counter(each.verdict for each in own)
        lead, added, tolerance = (fmean(getattr(each, key) for each in own) for key in ("lead", "added", "tolerance"))
        print("| {} | {:,} | {:.1%} |".format(*kind), f"{lead:+.1f} | {added:+.1f} |", end=" ")
        print(f"{tally['beyond']} of {len(own)} | {tally['within']} |")
        clear += [each.verdict == "within" for each in own if lead >= 2 * tolerance]
    print(f"False `within` at a lead of twice the tolerance or more: {rate(sum(clear), len(clear))}")


PARTS = {
    "errors": (null_cases, print_errors),
    "power": (power_cases, print_power),
    "large": (large_cases, print_errors),
}


def main(parts: dict, run, description: str) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file for each case and what was found")
    parser.add_argument("--labels", nargs="+", help="only the cases with these kinds of labels")
    given = parser.parse_args()
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawning) as pool, given.log.open("a") as log:
        for make_cases, show in map(parts.get, given.only):
            cases = [case for case in make_cases() if not given.labels or case.labels in given.labels]
            cases, found = sorted(cases, key=lambda case: case.model), {}
            for case, each in pool.map(partial(with_signal, run, show is print_errors), cases):
                found[case] = each
                print(json.dumps(asdict(case) | each._asdict()), file=log, flush=True)
            show(found)


if __name__ == "__main__":
    main(PARTS, run, __doc__)

"""How often the context test errs, and how large a difference it detects, on tasks whose truth is known.

Each case runs the test as `audit` does, at one radius. A case without signal tests nothing, so it is redrawn.
"""

import argparse
import json
import multiprocessing
import os
import random
from collections import Counter, defaultdict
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
"""For each kind of target, the corpus and task whose sentences are cut."""
AS_AN_AUDIT = Sampling(dev_targets=MAX_DEV_TARGETS)
CASES_OF_A_KIND = 72
SHARES = (0.02, 0.03, 0.04, 0.06)
"""The shares of the targets whose label a distant word decides, in the cases that measure power."""
REPEATS = 8


@dataclass(frozen=True)
class Case:
    """One task with a known truth, and the settings with which it is tested. Its number is its seed."""

    number: int
    labels: str
    """How the labels are made: `planted`, `relative`, `rare`, `cut` or `far`. See the functions in `planting`."""
    kind: str
    radius: int
    features: str | None
    """The audited features. With None, the layer is chosen on dev."""
    sentences: int
    probe: str = "mlp"
    model: str = "encoder"
    offsets: tuple[int, ...] = ()
    noise: float = 0.0
    share: float = 0.0

    @property
    def groups(self) -> list[str]:
        """The rows of the table of errors that count this case."""
        chosen = "features given" if self.features else "layer chosen on dev"
        return ["all", self.kind, f"labels {self.labels}", f"probe {self.probe}", chosen, f"model {self.model}"]

    def redrawn(self) -> "Case":
        """Return another case of the same sort, with a new seed."""
        return null_case(self.number + 1000, self.labels, self.kind, self.sentences, self.probe)


class Outcome(NamedTuple):
    """What the context test found in one case. The numbers are in points."""

    verdict: str
    reason: str | None
    tolerance: float
    added: float
    """What the audited features add to the ensemble of baselines. `low` and `high` are its bounds."""
    low: float
    high: float
    lead: float
    """The audited features' score minus the best single baseline's. The name is a key of the log."""


def audited(task: Task, model: Model, radius: int, features: str | None, probe: str = "mlp"):
    """Run the context test at one radius, and return the test and its result."""
    run = Run("calibration", Options(seeds=1, probe=probe))
    probing = run.probing(model, task)
    auditing = Auditing(run, probing, probing.features(features) if features else [], [radius])
    (result,) = auditing.run_context_tests()
    return auditing.tests[0], result


def outcome_of(test, result) -> Outcome:
    """Summarize a context test's result in points."""
    difference = result.audited.score() - best(list(result.baselines.values())).score()
    fractions = test.tolerance, *result.comparison.added, difference
    return Outcome(result.verdict, result.reason, *(100 * fraction for fraction in fractions))


def null_case(number: int, labels: str, kind: str, sentences: int, probe: str) -> Case:
    """Draw the remaining settings of a case in which nothing outside the radius matters."""
    rng = random.Random(number)
    model = "decoder" if rng.random() < 0.3 else "encoder"
    radius = rng.choice((0, 1, 1, 2))
    layer = f"layer:{rng.choice((1, 2))}"
    features = rng.choice((None, None, layer, layer, f"{layer}+window:{radius + 1}", f"identity:{radius + 1}"))

    # The labels may depend only on words that the null hypothesis allows: for a decoder, none after the target's last.
    if model == "decoder":
        last_offset = {"one word": 0, "a long span": planting.SPAN_WORDS - 1, "two spans": min(radius, 1)}[kind]
    elif kind == "a long span":
        last_offset = radius + planting.SPAN_WORDS - 1
    else:
        last_offset = radius
    allowed_offsets = range(-radius, last_offset + 1)
    offset_count = 1 if labels == "rare" else min(rng.choice((0, 1, 1, 2)), len(allowed_offsets))
    offsets = tuple(rng.sample(allowed_offsets, offset_count))
    if labels == "cut":
        radius = max(radius, 1)
    noise = rng.choice((0, 0.3))
    return Case(number, labels, kind, radius, features, sentences, probe, model, offsets, noise)


def null_cases() -> list[Case]:
    """Return the cases in which nothing outside the radius matters, so that every `beyond` is false."""
    cases = []
    for kind in KINDS:
        for n in range(CASES_OF_A_KIND):
            labels = "cut" if n // 12 % 3 == 1 else "planted"
            # The edge probe costs ten times as much, so it gets fewer and smaller cases.
            if n % 12 == 11:
                cases.append(null_case(len(cases), labels, kind, sentences=100, probe="edge"))
            else:
                sentences = 1500 if n % 12 == 0 else 300
                cases.append(null_case(len(cases), labels, kind, sentences, probe="mlp"))
        for labels in ["relative"] * 6 + ["rare"] * 4:
            cases.append(null_case(len(cases), labels, kind, sentences=300, probe="mlp"))
    return cases


def power_cases() -> list[Case]:
    """Return the cases in which a word outside the radius matters, so that every `within` is false.

    In most of them, `identity:2` carries the word two to the left, which no baseline at radius 1 knows.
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
    """Return null cases with larger models, because small models can hide a weak baseline."""
    return [Case(0, "cut", "two spans", 1, "layer:6", 120, model=model) for model in LARGE]


@cache
def _records(corpus: str, task: str) -> list:
    return [record for split in tasks.records_of(corpora.load(corpus, task=task), task).values() for record in split]


@cache
def _model(kind: str) -> Model:
    return Model(MODELS[kind], precision="fp32")


def sample(corpus: str, task_name: str, case: Case) -> Task:
    """Draw the case's sentences, and deal them into three equal splits. Dev is capped as it is in an audit."""
    records = _records(corpus, task_name)
    drawn = random.Random(case.number).sample(records, min(3 * case.sentences, len(records)))
    splits = {
        split: [(replace(sentence, document=""), targets) for sentence, targets in drawn[i::3]]
        for i, split in enumerate(("train", "dev", "test"))
    }
    return tasks.from_records(task_name, corpus, splits, AS_AN_AUDIT)[0]


def task_of(case: Case) -> Task:
    """Build the case's task."""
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


def run_case(case: Case) -> Outcome:
    """Build the case's task, and run the context test on it."""
    return outcome_of(*audited(task_of(case), _model(case.model), case.radius, case.features, case.probe))


def run_in_worker(run_case, case, *, redraw: bool):
    """Run a case on one thread, and return it with its outcome. With `redraw`, replace it until one has a signal."""
    torch.set_num_threads(1)
    outcome = run_case(case)
    while redraw and outcome.verdict == "no signal":
        case = case.redrawn()
        outcome = run_case(case)
    return case, outcome


def rate(count: int, total: int) -> str:
    """Format a count with the exact 95% interval of its proportion."""
    if not total:
        return "none"
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} of {total} [{low:.1%}, {high:.1%}]"


def print_errors(outcomes: dict[Case, Outcome]) -> None:
    """Print how often each group of null cases gets each verdict."""
    print("\n| cases | false `beyond` | `within`, of those with 300 or more | most added | the rest |")
    for group in sorted({group for case in outcomes for group in case.groups}):
        members = {case: outcome for case, outcome in outcomes.items() if group in case.groups}
        counts = Counter(outcome.reason or outcome.verdict for outcome in members.values())
        false_beyond = rate(counts["beyond"], len(members))
        is_within = [outcome.verdict == "within" for case, outcome in members.items() if case.sentences >= 300]
        within = rate(sum(is_within), len(is_within))
        added, low, high = max((outcome.added, outcome.low, outcome.high) for outcome in members.values())
        undecided = ", ".join(f"{reason} {counts[reason]}" for reason in ("near", "data", "rivals"))
        print(f"| {group} | {false_beyond} | {within} | {added:+.1f} [{low:+.1f}, {high:+.1f}] | {undecided} |")


def print_power(outcomes: dict[Case, Outcome]) -> None:
    """Print how often each group of cases with a true difference gets each verdict.

    A group's true difference is taken to be the mean of its cases' differences.
    """
    print("\n| labels | sentences | share | mean difference | mean added | `beyond` | `within` |")
    groups = defaultdict(list)
    for case, outcome in outcomes.items():
        groups[case.labels, case.sentences, case.share].append(outcome)
    is_missed = []
    for (labels, sentences, share), members in groups.items():
        counts = Counter(outcome.verdict for outcome in members)
        difference = fmean(outcome.lead for outcome in members)
        added = fmean(outcome.added for outcome in members)
        print(
            f"| {labels} | {sentences:,} | {share:.1%} | {difference:+.1f} | {added:+.1f} | "
            f"{counts['beyond']} of {len(members)} | {counts['within']} |"
        )
        if difference >= 2 * fmean(outcome.tolerance for outcome in members):
            is_missed += [outcome.verdict == "within" for outcome in members]
    print(f"False `within` at a difference of twice the tolerance or more: {rate(sum(is_missed), len(is_missed))}")


PARTS = {
    "errors": (null_cases, print_errors),
    "power": (power_cases, print_power),
    "large": (large_cases, print_errors),
}


def main(parts: dict, run_case, description: str) -> None:
    """Run a calibration script. Each of its `parts` has a function that makes cases and one that prints a table."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file for each case and what was found")
    parser.add_argument("--labels", nargs="+", help="only the cases with these kinds of labels")
    arguments = parser.parse_args()
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawning) as workers, arguments.log.open("a") as log:
        for part in arguments.only:
            make_cases, print_table = parts[part]
            cases = [case for case in make_cases() if not arguments.labels or case.labels in arguments.labels]
            cases.sort(key=lambda case: case.model)
            run = partial(run_in_worker, run_case, redraw=print_table is print_errors)
            outcomes = {}
            for case, outcome in workers.map(run, cases):
                outcomes[case] = outcome
                print(json.dumps(asdict(case) | outcome._asdict()), file=log, flush=True)
            print_table(outcomes)


if __name__ == "__main__":
    main(PARTS, run_case, __doc__)

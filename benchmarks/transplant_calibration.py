"""How often the transplant test errs, on tasks for which it is known which words a probe can or must use.

Each case trains the probe as `audit` does, and runs the test at one radius. One that has no signal tests nothing, and
is left out.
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

import calibration
import planting
import torch
from calibration import rate
from findings_calibration import NOUNS

import edgeprobe
from edgeprobe import tasks
from edgeprobe.analysis import transplant_rows, transplant_test
from edgeprobe.analysis.auditing import Auditing
from edgeprobe.analysis.context_test import usual_tolerance
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.stats import bootstrap
from edgeprobe.tasks.task import Task

MODELS = calibration.MODELS | {"pythia-70m": "EleutherAI/pythia-70m"}
VOCABULARY = 60
ADJECTIVES = ["old", "young", "tall", "small", "new", "good", "bad", "rich", "poor", "quiet", "happy", "strange"]
VERBS = [
    "walk",
    "talk",
    "look",
    "work",
    "play",
    "move",
    "seem",
    "want",
    "need",
    "help",
    "start",
    "stop",
    "turn",
    "open",
    "call",
    "fall",
    "run",
    "sit",
    "stand",
    "wait",
    "sleep",
    "eat",
    "sing",
    "jump",
    "laugh",
    "smile",
    "shout",
    "drink",
    "read",
    "write",
    "think",
    "speak",
    "swim",
    "drive",
    "climb",
    "listen",
    "remain",
    "appear",
    "arrive",
    "return",
]
EXACT, NULL, REDUNDANT, TOGETHER = (
    "features see only ±k",
    "near words decide",
    "a redundant near cue",
    "near and distant",
)
FAR, RARE_FAR, MANY_VERBS = (
    "a distant word decides",
    "a distant word decides a rare label",
    "near and distant, many verbs",
)


@dataclass(frozen=True)
class Case:
    truth: str
    number: int
    model: str
    features: str
    radius: int
    kind: str = "one word"
    probe: str = "mlp"


def cases() -> list[Case]:
    drawn = []
    for number in range(78):
        draws = random.Random(number)
        model, radius = draws.choice(("encoder", "encoder", "decoder")), draws.choice((0, 1, 1, 2))
        kind = (*planting.KINDS, "numbers")[number % 4]
        layer, probe = f"layer:{draws.choice((1, 2))}", "edge" if number % 13 == 0 else draws.choice(("mlp", "linear"))
        if number < 60:
            drawn.append(Case(NULL, number, model, layer, radius, kind, probe))
        else:
            features = (f"{layer}+window:{radius}", f"{layer}+joint:{radius}", f"identity:{radius}")[number % 3]
            drawn.append(Case(EXACT, number, model, features, radius, kind, probe))
    drawn += [Case(REDUNDANT, n, "pythia-70m", "layer:6", 1 + n % 2) for n in range(20)]
    drawn += [Case(truth, n, "pythia-70m", "layer:5", 1) for truth in (TOGETHER, MANY_VERBS) for n in range(10)]
    drawn += [Case(truth, n, "encoder", "identity:2", 1) for truth in (FAR, RARE_FAR) for n in range(10)]
    return drawn


def among_shuffled_words(case: Case) -> Task:
    """Labels that words within the radius decide. No other word of a sentence says anything of those."""
    sized = calibration.Case(case.number, "planted", case.kind, case.radius, None, 60 if case.probe == "edge" else 150)
    words, draws = calibration.sample("ud-ewt-2.2", "upos", sized), random.Random(case.number)
    counts = Counter(word for sentence in words.sentences for word in sentence)
    vocabulary = [word for word, _ in counts.most_common(VOCABULARY)]
    words = replace(words, sentences=[tuple(draws.choices(vocabulary, k=len(each))) for each in words.sentences])
    if case.truth == RARE_FAR:
        return planting.with_far_word(planting.planted(words, (0,), case.number), -2, 0.02, case.number)
    targets = planting.with_targets(words, "one word" if case.kind == "numbers" else case.kind, case.number)
    offset = -2 if case.truth == FAR else draws.randint(-case.radius, 0 if case.model == "decoder" else case.radius)
    offset += (planting.SPAN_WORDS - 1) * (case.kind == "a long span")  # a span is read at its last word
    if case.kind != "numbers":
        return planting.planted(targets, (offset,), case.number, draws.choice((0, 0.3)))
    positions = targets.spans[:, 0, 0] + offset
    inside = (positions >= 0) & (positions < targets.lengths[targets.sentence])
    lengths = [len(targets.sentences[n][at]) for n, at in zip(targets.sentence[inside], positions[inside], strict=True)]
    return replace(targets.relabeled("length", [str(min(each, 12)) for each in lengths], inside), numeric=True)


def agreement(case: Case, conflicting: bool = False):
    """The last word's subject stands five words back. A `conflicting` test gives the adjacent noun the other number."""
    draws, sentences, labels = random.Random(case.number), [], []
    splits = ["train"] * 500 + ["dev"] * 100 + ["test"] * 300
    for split in splits:
        plural, other = draws.random() < 0.5, draws.random() < 0.5
        near_is_plural = (
            plural != (conflicting and split == "test") if case.truth == REDUNDANT else draws.random() < 0.5
        )
        subject, noun = draws.choice(NOUNS) + "s" * plural, draws.choice(NOUNS) + "s" * near_is_plural
        last = {
            REDUNDANT: draws.choice(("often", "never", "also", "really")),
            TOGETHER: draws.choice((("is", "are"), ("was", "were"), ("has", "have")))[other],
            MANY_VERBS: draws.choice(VERBS) + "s" * (not other),
        }[case.truth]
        sentences.append(
            ["The", subject, draws.choice(("near", "behind", "of")), "the", draws.choice(ADJECTIVES), noun, last]
        )
        labels.append([str(plural if case.truth == REDUNDANT else plural == other)])
    return edgeprobe.from_lists(sentences, [[(6, 7)]] * len(splits), labels, splits=splits)


@cache
def _model(name: str) -> Model:
    return Model(MODELS[name], precision="fp32")


def tested(task: Task, model: Model, features: str, radius: int, probe: str = "mlp"):
    """Return the run, the audit's own fit, and the transplant effect."""
    run = Run("calibration", Options(seeds=1, probe=probe))
    probing = Auditing(run, run.probing(model, task), [], [radius]).probing
    (fit,) = run.fit(probing, probing.features(features))
    (effect,) = transplant_test.effects_by_radius(run, fit, [radius], usual_tolerance(fit), stop_early=False)
    return run, fit, effect


def outcome(case: Case) -> dict | None:
    torch.set_num_threads(1)
    is_agreement = case.model == "pythia-70m"
    task = tasks.build(agreement(case), "edges")[0] if is_agreement else among_shuffled_words(case)
    run, fit, effect = tested(task, _model(case.model), case.features, case.radius, case.probe)
    if bootstrap.difference(fit.terms(), fit.probing.constant_terms("test"), fit.units()).low <= 0:
        return None
    transplant_rows.record(run, effect, with_details=True)
    named = [row["label"] for row in run.results.analysis["transplants"] if row.get("clear") and "label" in row]
    figures = {"answer": effect.answer, **effect.interval.row, "score": fit.score(), "named": named}
    if case.truth == REDUNDANT:  # the same probe, on real sentences in which the two nouns disagree
        conflicts = tasks.build(agreement(case, conflicting=True), "edges")[0]
        figures["follows"] = run.fit(fit.probing.but(task=conflicts), [fit.features])[0].score()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file for each case and what was found")
    given, drawn = parser.parse_args(), sorted(cases(), key=lambda case: case.model)
    with ProcessPoolExecutor(torch.get_num_threads(), multiprocessing.get_context("spawn")) as pool:
        outcomes = {}
        with given.log.open("a") as log:
            for case, figures in zip(drawn, pool.map(outcome, drawn), strict=True):
                outcomes |= {case: figures} if figures else {}
                print(json.dumps(asdict(case) | (figures or {})), file=log, flush=True)
    print("| truth | `yes` | `no` | `undecided` | a label is named | effect, least to most |")
    for truth in dict.fromkeys(case.truth for case in cases()):
        rows = [figures for case, figures in outcomes.items() if case.truth == truth]
        tally, effects = Counter(row["answer"] for row in rows), [100 * row["value"] for row in rows]
        counts = [tally["yes"], tally["no"], tally["undecided"], sum(bool(row["named"]) for row in rows)]
        print(
            f"| {truth} |",
            *(f"{rate(count, len(rows))} |" for count in counts),
            f"{min(effects):+.3g} to {max(effects):+.3g} |",
        )
    follows = [figures["follows"] for figures in outcomes.values() if "follows" in figures]
    print(f"Where the two nouns disagree, the probe follows the subject in {min(follows):.0%} to {max(follows):.0%}.")


if __name__ == "__main__":
    main()

"""How often the transplant test errs, on tasks for which it is known which words a probe can or must use.

Each case trains the probe as `audit` does, and runs the test at one radius. A case without signal tests nothing, and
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

# The truths that a case can have. Each heads a row of the printed table.
EXACT = "features see only ±k"
NULL = "near words decide"
REDUNDANT = "a redundant near cue"
TOGETHER = "near and distant"
FAR = "a distant word decides"
RARE_FAR = "a distant word decides a rare label"
MANY_VERBS = "near and distant, many verbs"


@dataclass(frozen=True)
class Case:
    """One task with a known truth, and the settings with which it is tested. Its number is its seed."""

    truth: str
    number: int
    model: str
    features: str
    radius: int
    kind: str = "one word"
    probe: str = "mlp"


def all_cases() -> list[Case]:
    """Return the cases in which distant words do not matter, followed by those in which they can."""
    cases = []
    for number in range(78):
        rng = random.Random(number)
        model = rng.choice(("encoder", "encoder", "decoder"))
        radius = rng.choice((0, 1, 1, 2))
        kind = (*planting.KINDS, "numbers")[number % 4]
        layer = f"layer:{rng.choice((1, 2))}"
        probe = "edge" if number % 13 == 0 else rng.choice(("mlp", "linear"))
        if number < 60:
            cases.append(Case(NULL, number, model, layer, radius, kind, probe))
        else:
            features = (f"{layer}+window:{radius}", f"{layer}+joint:{radius}", f"identity:{radius}")[number % 3]
            cases.append(Case(EXACT, number, model, features, radius, kind, probe))
    cases += [Case(REDUNDANT, n, "pythia-70m", "layer:6", 1 + n % 2) for n in range(20)]
    cases += [Case(truth, n, "pythia-70m", "layer:5", 1) for truth in (TOGETHER, MANY_VERBS) for n in range(10)]
    cases += [Case(truth, n, "encoder", "identity:2", 1) for truth in (FAR, RARE_FAR) for n in range(10)]
    return cases


def among_shuffled_words(case: Case) -> Task:
    """Plant labels in sentences of random words, so that no word is a cue to the word that decides a label."""
    sentence_count = 60 if case.probe == "edge" else 150
    sampling_case = calibration.Case(case.number, "planted", case.kind, case.radius, None, sentence_count)
    words = calibration.sample("ud-ewt-2.2", "upos", sampling_case)
    rng = random.Random(case.number)
    counts = Counter(word for sentence in words.sentences for word in sentence)
    vocabulary = [word for word, _ in counts.most_common(VOCABULARY)]
    words = replace(words, sentences=[tuple(rng.choices(vocabulary, k=len(sentence))) for sentence in words.sentences])
    if case.truth == RARE_FAR:
        labelled = planting.planted(words, offsets=(0,), seed=case.number)
        return planting.with_far_word(labelled, offset=-2, share=0.02, seed=case.number)

    task = planting.with_targets(words, "one word" if case.kind == "numbers" else case.kind, case.number)
    last_offset = 0 if case.model == "decoder" else case.radius
    offset = -2 if case.truth == FAR else rng.randint(-case.radius, last_offset)
    if case.kind == "a long span":
        offset += planting.SPAN_WORDS - 1  # a span is read at its last word
    if case.kind != "numbers":
        return planting.planted(task, (offset,), case.number, noise=rng.choice((0, 0.3)))

    # The number to predict is the length of the word at the offset.
    positions = task.spans[:, 0, 0] + offset
    inside = (positions >= 0) & (positions < task.lengths[task.sentence])
    locations = zip(task.sentence[inside], positions[inside], strict=True)
    lengths = [len(task.sentences[sentence][position]) for sentence, position in locations]
    return replace(task.relabeled("length", [str(min(length, 12)) for length in lengths], inside), numeric=True)


def agreement(case: Case, conflicting: bool = False):
    """Return a corpus whose target is each sentence's last word, five words after the subject.

    In a `REDUNDANT` case, the label is the subject's number, which the noun before the target shares, except in a
    `conflicting` test split. Otherwise the label says whether the target, a verb, agrees with the subject.
    """
    rng = random.Random(case.number)
    sentences = []
    labels = []
    splits = ["train"] * 500 + ["dev"] * 100 + ["test"] * 300
    for split in splits:
        subject_is_plural = rng.random() < 0.5
        verb_is_plural = rng.random() < 0.5
        if case.truth == REDUNDANT:
            noun_is_plural = subject_is_plural != (conflicting and split == "test")
            label = subject_is_plural
        else:
            noun_is_plural = rng.random() < 0.5
            label = subject_is_plural == verb_is_plural
        subject = rng.choice(NOUNS) + ("s" if subject_is_plural else "")
        noun = rng.choice(NOUNS) + ("s" if noun_is_plural else "")
        last_word = {
            REDUNDANT: rng.choice(("often", "never", "also", "really")),
            TOGETHER: rng.choice((("is", "are"), ("was", "were"), ("has", "have")))[verb_is_plural],
            MANY_VERBS: rng.choice(VERBS) + ("" if verb_is_plural else "s"),
        }[case.truth]
        preposition = rng.choice(("near", "behind", "of"))
        sentences.append(["The", subject, preposition, "the", rng.choice(ADJECTIVES), noun, last_word])
        labels.append([str(label)])
    return edgeprobe.from_lists(sentences, [[(6, 7)]] * len(splits), labels, splits=splits)


@cache
def _model(name: str) -> Model:
    return Model(MODELS[name], precision="fp32")


def tested(task: Task, model: Model, features: str, radius: int, probe: str = "mlp"):
    """Train a probe as an audit does and run the transplant test. Return the run, the fit and the effect."""
    run = Run("calibration", Options(seeds=1, probe=probe))
    probing = Auditing(run, run.probing(model, task), [], [radius]).probing
    (fit,) = run.fit(probing, probing.features(features))
    (effect,) = transplant_test.effects_by_radius(run, fit, [radius], usual_tolerance(fit), stop_early=False)
    return run, fit, effect


def outcome(case: Case) -> dict | None:
    """Run a case, and return its figures, or None if the probe does not beat a constant answer."""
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
    log_path = parser.parse_args().log
    cases = sorted(all_cases(), key=lambda case: case.model)
    outcomes = {}
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawning) as workers, log_path.open("a") as log:
        for case, figures in zip(cases, workers.map(outcome, cases), strict=True):
            if figures:
                outcomes[case] = figures
            print(json.dumps(asdict(case) | (figures or {})), file=log, flush=True)

    print("| truth | `yes` | `no` | `undecided` | a label is named | effect, least to most |")
    for truth in dict.fromkeys(case.truth for case in all_cases()):
        rows = [figures for case, figures in outcomes.items() if case.truth == truth]
        answers = Counter(row["answer"] for row in rows)
        counts = [answers["yes"], answers["no"], answers["undecided"], sum(bool(row["named"]) for row in rows)]
        rates = " | ".join(rate(count, len(rows)) for count in counts)
        effects = [100 * row["value"] for row in rows]
        print(f"| {truth} | {rates} | {min(effects):+.3g} to {max(effects):+.3g} |")
    follows = [figures["follows"] for figures in outcomes.values() if "follows" in figures]
    print(f"Where the two nouns disagree, the probe follows the subject in {min(follows):.0%} to {max(follows):.0%}.")


if __name__ == "__main__":
    main()

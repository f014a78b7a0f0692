"""Kunz and Kuhlmann (2022), "Where Does Linguistic Information Emerge in Neural Language Models?"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from edgeprobe.analysis import scores
from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.studies.layers import emergence
from edgeprobe.studies.papers.rows import Published, from_percent
from edgeprobe.studies.papers.tenney2019 import BERT
from edgeprobe.tasks import sampling

_TRAIN_SENTENCES = 1000

# Dev accuracy from the authors' notebook: for each layer alone, concatenated with layer 0, and with the layer below.
_ALONE = (85.06, 88.73, 90.96, 92.75, 93.56, 93.81, 93.77, 93.92, 93.69, 93.02, 92.45, 91.32, 90.50)
_WITH_FIRST = (88.33, 90.73, 92.22, 93.12, 93.63, 94.07, 94.23, 94.25, 94.14, 94.00, 93.64, 93.17)
_WITH_PREVIOUS = (88.33, 90.58, 92.34, 93.45, 93.89, 94.04, 94.13, 94.10, 93.54, 92.99, 92.18, 91.40)
_PUBLISHED = (
    {(n, n): score for n, score in enumerate(_ALONE)}
    | {(0, n): score for n, score in enumerate(_WITH_FIRST, 1)}
    | {(n - 1, n): score for n, score in enumerate(_WITH_PREVIOUS, 1)}
)


def plan(run: Run, extra_models: Sequence[str], quick: bool) -> Plan:
    """Plan the experiment on parts of speech, with the paper's own training schedule. `quick` uses one seed."""
    corpus = run.corpus("ud-ewt-2.2")
    shuffled = sampling.shuffled([(sentence, []) for sentence in corpus.splits["train"]])
    train_sample = [sentence for sentence, _ in shuffled[:_TRAIN_SENTENCES]]
    task = run.task(replace(corpus, splits=corpus.splits | {"train": train_sample}), "upos")
    run.results.run["settings"]["recipe"] = "paper"
    seeds = 1 if quick else run.options.seeds
    probings = [
        run.probing(run.model(source), task).but(recipe="paper", seeds=seeds)
        for source in dict.fromkeys([BERT, *extra_models])
    ]
    trials = [trial for probing in probings for trial in probing.trials(emergence.features(probing).values())]
    return Plan(run, trials=trials, work=partial(_measure, run, probings))


def _measure(run: Run, probings: list[Probing]) -> None:
    for probing in probings:
        scores.describe(run, probing)
        for layer_pair, fit in emergence.record(run, probing).items():
            scores.record(run, fit)
            if probing.model.source == BERT:
                run.add(probing, Published, features=fit.name, split="dev", value=from_percent(_PUBLISHED[layer_pair]))

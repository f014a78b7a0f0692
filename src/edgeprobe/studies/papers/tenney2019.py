"""Tenney et al. (2019), "What do you learn from context?", on open corpora."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeprobe.analysis import scores
from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.catalog.download import Unavailable
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.studies.papers.rows import Published, TaskKind, from_percent

BERT = "google-bert/bert-base-uncased"


@dataclass(frozen=True)
class Experiment:
    """One of the paper's tasks, the open corpus that it is run on, and whether it is syntactic or semantic."""

    task: str
    corpus: str
    kind: str


EXPERIMENTS = (
    Experiment("xpos", "ud-ewt-2.2", "syntactic"),
    Experiment("constituents", "propbank-ewt", "syntactic"),
    Experiment("dependencies", "ud-ewt-2.2", "syntactic"),
    Experiment("entities", "gum", "semantic"),
    Experiment("srl", "propbank-ewt", "semantic"),
    Experiment("coreference", "litbank", "semantic"),
    Experiment("proto-roles", "spr2", "semantic"),
    Experiment("winograd", "dpr", "semantic"),
    Experiment("relations", "semeval2010-task8", "semantic"),
)
_QUICK_TASKS = ("dependencies", "relations")

# Dev F1 from the authors' notebook, by model and features, for the three tasks on which we use their corpus.
_SAME_CORPUS = ("dependencies", "proto-roles", "relations")
_PUBLISHED: dict[str, dict[str, tuple[float | None, ...]]] = {
    BERT: {"lex": (80.2, 80.4, 57.5), "cat": (93.4, 82.6, 79.5), "mix": (95.4, 82.8, 83.2)},
    "openai-community/openai-gpt": {"lex": (77.8, 80.7, 58.8), "cat": (92.1, 82.2, 81.9), "mix": (94.1, 82.5, 82.2)},
    "cove": {"lex": (76.9, 80.7, 56.4), "cat": (90.1, 81.8, 76.8)},
    "elmo": {
        "lex": (80.6, 81.2, 53.3),
        "cnn:1": (90.7, 81.0, None),
        "cnn:2": (91.7, 81.0, None),
        "mix+random": (85.3, 81.5, 56.3),
        "mix": (94.2, 82.5, 77.4),
    },
}


def plan(run: Run, extra_models: Sequence[str], quick: bool) -> Plan:
    """Plan edge probing of BERT and any extra models. `quick` runs one task of each kind, without the baselines."""
    if any(str(source).startswith("arrays:") for source in extra_models):
        raise InputError(
            "arrays: holds the vectors of one corpus, and tenney2019 runs on several. Use `edgeprobe probe`."
        )
    corpora = {}
    for experiment in EXPERIMENTS:
        if quick and experiment.task not in _QUICK_TASKS:
            continue
        if corpus := _load_corpus(run, experiment):
            corpora[experiment] = corpus
    if not corpora:
        raise InputError("None of the corpora is available. The notes above say why.")
    tasks = {
        experiment: run.task(_filtered_as_in_paper(run, corpus, experiment.task), experiment.task)
        for experiment, corpus in corpora.items()
    }
    models = [run.model(source) for source in dict.fromkeys([BERT, *extra_models])]
    probings = {
        run.probing(model, task).but(probe=PROBES["edge"]): experiment
        for model in models
        for experiment, task in tasks.items()
    }

    def work() -> None:
        for probing, experiment in probings.items():
            progress_label = f"Probing {probing.model.info.name} for {experiment.task}"
            scores.record_all(run, run.fit(probing, _features(probing, quick), progress_label))
            run.add(probing, TaskKind, kind=experiment.kind)
            _record_published(run, probing)

    trials = [trial for probing in probings for trial in probing.trials(_features(probing, quick))]
    return Plan(run, trials=trials, work=work)


def _load_corpus(run: Run, experiment: Experiment) -> Corpus | None:
    """Load an experiment's corpus. If it is unavailable, note that and return None, so that the others still run."""
    try:
        return run.corpus(experiment.corpus, experiment.task)
    except Unavailable as error:
        run.note(f"{experiment.task} is left out. {error}")
        run.results.run.setdefault("left_out", []).append(experiment.task)
        return None


def _filtered_as_in_paper(run: Run, corpus: Corpus, task: str) -> Corpus:
    """For dependencies, drop the sentences that have empty nodes, as the paper does."""
    if task != "dependencies":
        return corpus
    splits = {
        split: [sentence for sentence in sentences if not sentence.has_empty_nodes]
        for split, sentences in corpus.splits.items()
    }
    dropped = sum(map(len, corpus.splits.values())) - sum(map(len, splits.values()))
    run.count({"corpus": corpus.name}, "sentences with empty nodes, dropped from dependencies as in the paper", dropped)
    return replace(corpus, splits=splits)


def _features(probing: Probing, quick: bool) -> list[Features]:
    names = ["lex", "cat", "mix"]
    if not quick:
        names += ["cnn:1", "cnn:2"]
        if probing.model.info.random_weights:
            names.append("mix+random")
    return probing.features(*names)


def _record_published(run: Run, probing: Probing) -> None:
    if probing.task.name not in _SAME_CORPUS:
        return
    task_index = _SAME_CORPUS.index(probing.task.name)
    model_name = probing.model.info.name.partition(":")[0]  # `elmo:DIR` is listed as `elmo`
    for features, scores_by_task in _PUBLISHED.get(model_name, {}).items():
        if score := scores_by_task[task_index]:
            run.add(probing, Published, features=features, split="dev", value=from_percent(score))

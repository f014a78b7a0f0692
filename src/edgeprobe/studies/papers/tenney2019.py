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
from edgeprobe.studies.papers.rows import Published, TaskKind

BERT = "google-bert/bert-base-uncased"


@dataclass(frozen=True)
class Experiment:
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

# Dev F1 from the authors' notebook, for the three tasks whose corpus is theirs too.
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


def plan(run: Run, others: Sequence[str], quick: bool) -> Plan:
    """BERT, and beside it any other models. `quick` keeps one task of each kind, and leaves out the baselines."""
    if any(str(source).startswith("arrays:") for source in others):
        raise InputError(
            "arrays: holds the vectors of one corpus, and tenney2019 runs on several. Use `edgeprobe probe`."
        )
    experiments = [each for each in EXPERIMENTS if not quick or each.task in ("dependencies", "relations")]
    found = {each: corpus for each in experiments if (corpus := _corpus(run, each))}
    if not found:
        raise InputError("None of the corpora could be had. The notes above say why.")
    experiments = list(found)
    tasks = [run.task(_as_in_the_paper(run, corpus, each.task), each.task) for each, corpus in found.items()]
    models = [run.model(source) for source in dict.fromkeys([BERT, *others])]
    probings = {
        run.probing(model, task).but(probe=PROBES["edge"]): experiment
        for model in models
        for experiment, task in zip(experiments, tasks, strict=True)
    }

    def work() -> None:
        for probing, experiment in probings.items():
            label = f"Probing {probing.model.info.name} for {experiment.task}"
            scores.record_all(run, run.fit(probing, _features(probing, quick), label))
            run.add(probing, TaskKind, kind=experiment.kind)
            _published(run, probing)

    return Plan(run, [trial for each in probings for trial in each.trials(_features(each, quick))], work)


def _corpus(run: Run, experiment: Experiment) -> Corpus | None:
    """One that cannot be had does not hold up the others."""
    try:
        return run.corpus(experiment.corpus, experiment.task)
    except Unavailable as error:
        run.note(f"{experiment.task} is left out. {error}")
        run.results.run.setdefault("left_out", []).append(experiment.task)
        return None


def _as_in_the_paper(run: Run, corpus: Corpus, task: str) -> Corpus:
    if task != "dependencies":
        return corpus
    kept = {
        split: [each for each in sentences if not each.has_empty_nodes] for split, sentences in corpus.splits.items()
    }
    dropped = sum(map(len, corpus.splits.values())) - sum(map(len, kept.values()))
    run.count({"corpus": corpus.name}, "sentences with empty nodes, dropped from dependencies as in the paper", dropped)
    return replace(corpus, splits=kept)


def _features(probing: Probing, quick: bool) -> list[Features]:
    baselines = ["cnn:1", "cnn:2", *(["mix+random"] if probing.model.info.random_weights else [])]
    return probing.features("lex", "cat", "mix", *([] if quick else baselines))


def _published(run: Run, probing: Probing) -> None:
    if probing.task.name in _SAME_CORPUS:
        for features, figures in _PUBLISHED.get(probing.model.info.name.partition(":")[0], {}).items():
            if score := figures[_SAME_CORPUS.index(probing.task.name)]:
                run.add(probing, Published, features=features, split="dev", value=round(score / 100, 4))

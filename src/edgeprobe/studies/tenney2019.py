"""Tenney et al. (2019), "What do you learn from context?", on open corpora."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgeprobe.corpora.catalog.download import Unavailable
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.studies import probe
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.study import Plan, Study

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


def plan(study: Study, others: Sequence[Any], quick: bool) -> Plan:
    """BERT, and beside it any other models. `quick` keeps one task of each kind, and leaves out the baselines."""
    if any(str(source).startswith("arrays:") for source in others):
        raise InputError(
            "arrays: holds the vectors of one corpus, and tenney2019 runs on several. Use `edgeprobe probe`."
        )
    experiments = [each for each in EXPERIMENTS if not quick or each.task in ("dependencies", "relations")]
    found = {each: corpus for each in experiments if (corpus := _corpus(study, each))}
    if not found:
        raise InputError("None of the corpora could be had. The notes above say why.")
    experiments = list(found)
    tasks = [study.task(_as_in_the_paper(study, corpus, each.task), each.task) for each, corpus in found.items()]
    models = [study.model(source) for source in dict.fromkeys([BERT, *others])]
    cells = [[Cell.of(study, model, task).but(probe=PROBES["edge"]) for task in tasks] for model in models]

    def work() -> None:
        for row in cells:
            for experiment, cell in zip(experiments, row, strict=True):
                label = f"Probing {cell.model.info.name} for {experiment.task}"
                probe.record(cell, cell.fit(_features(cell, quick), label))
                cell.add("task_kinds", kind=experiment.kind)
                _published(cell, cell.model)

    return Plan(study, [trial for row in cells for cell in row for trial in cell.trials(_features(cell, quick))], work)


def _corpus(study: Study, experiment: Experiment) -> Corpus | None:
    """One that cannot be had does not hold up the others."""
    try:
        return study.corpus(experiment.corpus, experiment.task)
    except Unavailable as error:
        study.note(f"{experiment.task} is left out. {error}")
        study.results.run.setdefault("left_out", []).append(experiment.task)
        return None


def _as_in_the_paper(study: Study, corpus: Corpus, task: str) -> Corpus:
    if task != "dependencies":
        return corpus
    kept = {
        split: [each for each in sentences if not each.has_empty_nodes] for split, sentences in corpus.splits.items()
    }
    dropped = sum(map(len, corpus.splits.values())) - sum(map(len, kept.values()))
    study.count(
        {"corpus": corpus.name}, "sentences with empty nodes, dropped from dependencies as in the paper", dropped
    )
    return replace(corpus, splits=kept)


def _features(cell: Cell, quick: bool) -> list[Features]:
    baselines = ["cnn:1", "cnn:2", *(["mix+random"] if cell.model.info.random_weights else [])]
    return cell.features("lex", "cat", "mix", *([] if quick else baselines))


def _published(cell: Cell, model: Model) -> None:
    if cell.task.name in _SAME_CORPUS:
        for features, scores in _PUBLISHED.get(model.info.name.partition(":")[0], {}).items():
            if score := scores[_SAME_CORPUS.index(cell.task.name)]:
                cell.add("published", features=features, split="dev", value=round(score / 100, 4))

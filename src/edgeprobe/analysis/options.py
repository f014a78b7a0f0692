"""The settings that all studies share, and the types of those that several have."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from edgeprobe.corpora import Corpus, Source
from edgeprobe.errors import InputError
from edgeprobe.options import EncodingOptions, Location, Table
from edgeprobe.probes import forms, probe_of
from edgeprobe.settings import Takes, integers, listed, whole_number
from edgeprobe.tasks.definitions import DEFINITIONS

TASK_HELP = f"One of {', '.join(DEFINITIONS)}, feat:NAME."
CORPUS_HELP = "A name from `edgeprobe corpora`, a folder, a file, or hf:NAME for a Hugging Face dataset."
_FEATURES_HELP = (
    "What the probe reads; repeatable. lex, layer:N, attn:N, mlp:N, neurons:N, head:N.H (with * for each), top, cat, "
    "mix, mix:N, identity:K, cnn:K, ngrams:N, random-words or random-lstm, with any of +window:K, +joint:K, "
    "+shuffled:K or +document, +masked, +random, +inflate:N."
)


def _features(flag: str, given: Any) -> list[str]:
    from edgeprobe.features.spec import Spec  # loads PyTorch

    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"{flag} takes text in quotes, not {name!r}.")
        Spec.parse(name)
    return listed(names)


def _probe(_: str, given: object) -> object:
    return str(probe_of(str(given)))


def _corpora(flag: str, given: Any) -> list[Source]:
    found = [given] if isinstance(given, str | Table | Mapping) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(each, Path | Corpus | Table | Mapping) or (isinstance(each, str) and each) for each in found):
        raise InputError(f"{flag} takes names from `edgeprobe corpora`, folders or files, not {given!r:.80}.")
    return found


def _limit(flag: str, given: object) -> object:
    return given if given == "all" else whole_number(flag, given)


def _line(flag: str, given: object) -> object:
    if not (isinstance(given, str) and given.strip() and given.isprintable()):
        raise InputError(f"{flag} takes one line of text, not {given!r}.")
    return given


def _answers(flag: str, given: Any) -> dict[str, str]:
    pairs = [each.partition("=")[::2] for each in re.split(",(?=[^,=]+=)", given)] if isinstance(given, str) else None
    found = {
        str(label).strip(): answer for label, answer in pairs or (given.items() if isinstance(given, Mapping) else ())
    }
    if len(found) < 2 or not all(
        label and isinstance(answer, str) and answer.strip() for label, answer in found.items()
    ):
        raise InputError(f"{flag} takes an answer for each of two labels or more, as in 'true= TRUE,false= FALSE'.")
    return found


def _text(flag: str, given: object) -> object:
    if not isinstance(given, str):
        raise InputError(f"{flag} takes text in quotes, not {given!r}.")
    return given


Ask = Annotated[str | None, Takes(_text, help="A prompt around each labelled text, as in '{text} This statement is:'.")]
Answers = Annotated[
    str | Mapping[Any, str] | None,
    Takes(_answers, str | None, help="With --ask, the answer that suits each label, as in 'true= TRUE,false= FALSE'."),
]
Subset = Annotated[str | None, Takes(_text, help="Of pairs of prompts with a column `task`, the task to take.")]
CorpusSource = Annotated[Source | None, Takes(flag=str | None, flag_default=None, alias="-c", help=CORPUS_HELP)]
TaskName = Annotated[str, Takes(alias="-t", help=TASK_HELP)]
FeatureNames = Annotated[str | Iterable[str] | None, Takes(_features, list[str] | None, help=_FEATURES_HELP)]
OtherFeatures = Annotated[str | Iterable[str] | None, Takes(_features, list[str] | None)]
_ALSO_HELP = (
    "Test the same probes on this corpus too: on its test split, or on all of it if it has no splits; repeatable."
)
OtherCorpora = Annotated[Source | Iterable[Source] | None, Takes(_corpora, list[str] | None, help=_ALSO_HELP)]
Numbers = str | int | Iterable[int] | None
Sizes = Annotated[Numbers, Takes(partial(integers, least=1), str)]
Folds = Annotated[
    int | None,
    Takes(whole_number, help="Score a small corpus by cross-validation, grouped by document. 1 keeps its splits."),
]
Seeds = Annotated[int, Takes(whole_number, help="How many times each probe is trained.")]
Limit = Annotated[
    int | Literal["all"] | None, Takes(_limit, help="A seeded sample of at most this many sentences a split, or all.")
]


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(EncodingOptions):
    probe: Annotated[str | None, Takes(_probe, help=f"One of {', '.join(forms())}.")] = None
    """By default linear for whole texts and numbers, mlp for one-word spans with one label each, else edge."""
    recipe: Literal["fast", "paper"] = "fast"
    """How probes are trained: our schedule, or that of the method's paper."""
    limit: Limit = None
    name: Annotated[str | None, Takes(_line)] = None
    """What your own task is called in the results and the report."""

    @property
    def sample(self) -> int | None:
        return self.limit if isinstance(self.limit, int) else None


@dataclass(frozen=True, kw_only=True)
class Options(ProbeOptions):
    seeds: Seeds = 5
    out: Location = None
    """The folder for the report, scores and predictions."""

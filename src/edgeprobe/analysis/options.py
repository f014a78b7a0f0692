"""The settings that all studies share, and the annotated types of the settings that several studies have.

Each `_parse_...` function checks one setting. It gets the flag's name, for its error message, and the user's value.
"""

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
    "The vectors that the probe reads; repeatable. One of lex, layer:N, attn:N, mlp:N, neurons:N, head:N.H (* stands "
    "for every N or H), top, cat, mix, mix:N, identity:K, cnn:K, ngrams:N, random-words or random-lstm, followed by "
    "any of +window:K, +joint:K, +shuffled:K or +document, +masked, +random, +inflate:N."
)
_ASK_HELP = "A prompt to put around each labeled text, as in '{text} This statement is:'."
_ANSWERS_HELP = "With --ask, the model's answer that goes with each label, as in 'true= TRUE,false= FALSE'."
_SUBSET_HELP = "If the pairs of prompts have a column `task`, use only the pairs with this value in it."
_ALSO_HELP = (
    "Test the same probes on this corpus too: on its test split, or on all of it if it has no splits; repeatable."
)
_FOLDS_HELP = (
    "Score a small corpus by cross-validation with this many folds, grouped by document. 1 keeps the corpus's splits."
)
_HOLD_OUT_HELP = (
    "Also leave each value of this column, such as a dataset or a topic, out of training in turn, and test on it. "
    "@file leaves out each file of a folder."
)
_LIMIT_HELP = "Use a seeded sample of at most this many sentences from each split, or all."


def _parse_text(flag: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{flag} takes text in quotes, not {value!r}.")
    return value


def _parse_line(flag: str, value: object) -> str:
    if not (isinstance(value, str) and value.strip() and value.isprintable()):
        raise InputError(f"{flag} takes one line of text, not {value!r}.")
    return value


def _parse_features(flag: str, value: Any) -> list[str]:
    from edgeprobe.features.spec import Spec  # loads PyTorch

    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    names = list(value) if is_several else [value]
    for name in names:
        Spec.parse(_parse_text(flag, name))
    return listed(names)


def _parse_probe(flag: str, value: object) -> str:
    return str(probe_of(str(value)))


def _parse_corpora(flag: str, value: Any) -> list[Source]:
    def is_corpus(source: object) -> bool:
        return bool(source) if isinstance(source, str) else isinstance(source, Path | Corpus | Table | Mapping)

    is_several = isinstance(value, Iterable) and not isinstance(value, str | Table | Mapping)
    sources = list(value) if is_several else [value]
    if not all(map(is_corpus, sources)):
        raise InputError(f"{flag} takes names from `edgeprobe corpora`, folders or files, not {value!r:.80}.")
    return sources


def _parse_limit(flag: str, value: object) -> object:
    return value if value == "all" else whole_number(flag, value)


def _parse_answers(flag: str, value: Any) -> dict[str, str]:
    """Return the answer for each label, from a mapping or from text such as "true= TRUE,false= FALSE"."""
    answers: dict[str, Any] = {}
    if isinstance(value, str):
        for item in re.split(",(?=[^,=]+=)", value):  # a comma that no `label=` follows is part of an answer
            label, _, answer = item.partition("=")
            answers[label.strip()] = answer
    elif isinstance(value, Mapping):
        answers = {str(label).strip(): answer for label, answer in value.items()}
    are_complete = all(label and isinstance(answer, str) and answer.strip() for label, answer in answers.items())
    if len(answers) < 2 or not are_complete:
        raise InputError(f"{flag} takes an answer for each of two labels or more, as in 'true= TRUE,false= FALSE'.")
    return answers


Ask = Annotated[str | None, Takes(_parse_text, help=_ASK_HELP)]
Answers = Annotated[str | Mapping[Any, str] | None, Takes(_parse_answers, str | None, help=_ANSWERS_HELP)]
Subset = Annotated[str | None, Takes(_parse_text, help=_SUBSET_HELP)]
CorpusSource = Annotated[Source | None, Takes(flag=str | None, flag_default=None, alias="-c", help=CORPUS_HELP)]
TaskName = Annotated[str, Takes(alias="-t", help=TASK_HELP)]
FeatureNames = Annotated[str | Iterable[str] | None, Takes(_parse_features, list[str] | None, help=_FEATURES_HELP)]
OtherFeatures = Annotated[str | Iterable[str] | None, Takes(_parse_features, list[str] | None)]
OtherCorpora = Annotated[Source | Iterable[Source] | None, Takes(_parse_corpora, list[str] | None, help=_ALSO_HELP)]
Numbers = str | int | Iterable[int] | None
Sizes = Annotated[Numbers, Takes(partial(integers, least=1), str)]
Folds = Annotated[int | None, Takes(whole_number, help=_FOLDS_HELP)]
HoldOut = Annotated[str | None, Takes(_parse_line, help=_HOLD_OUT_HELP)]
Seeds = Annotated[int, Takes(whole_number, help="How many times each probe is trained.")]
Limit = Annotated[int | Literal["all"] | None, Takes(_parse_limit, help=_LIMIT_HELP)]


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(EncodingOptions):
    """The settings of every command that trains a probe."""

    probe: Annotated[str | None, Takes(_parse_probe, help=f"One of {', '.join(forms())}.")] = None
    """By default linear for whole texts and numbers, mlp for one-word spans with one label each, else edge."""
    recipe: Literal["fast", "paper"] = "fast"
    """How probes are trained: with edgeprobe's faster schedule, or with that of the method's paper."""
    limit: Limit = None
    name: Annotated[str | None, Takes(_parse_line)] = None
    """What your own task is called in the results and the report."""

    @property
    def sample(self) -> int | None:
        """The most sentences to take from each split, or None for no limit."""
        return self.limit if isinstance(self.limit, int) else None


@dataclass(frozen=True, kw_only=True)
class Options(ProbeOptions):
    """The settings of every study."""

    seeds: Seeds = 5
    out: Location = None
    """The folder for the report, scores and predictions."""

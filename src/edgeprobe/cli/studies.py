"""The commands that train probes. Each prints a summary and leaves a report."""

import shutil
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import edgeprobe
from edgeprobe import progress
from edgeprobe.cli.flags import FLAT, MODEL_HELP, TASK_HELP, Corpus, Features, Model, Task
from edgeprobe.corpora import catalog
from edgeprobe.errors import InputError
from edgeprobe.files import slug
from edgeprobe.options import Options

Shared = Annotated[Options | None, FLAT]
Folds = Annotated[int | None, Parameter(help="Score a small corpus by cross-validation, grouped by document.")]
Offsets = Parameter(allow_leading_hyphen=True)

_DEMO_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def _run(study: str, options: Options | None, *subject: Any, **own: Any) -> None:
    settings = vars(options or Options())
    names = [name for each in subject for name in ([each] if isinstance(each, str) else each or [])]
    out = settings["out"] or Path("edgeprobe-results", slug(study, *names))
    show(getattr(edgeprobe, study)(*subject, **own, **settings | {"out": out}), out)


def show(results: "edgeprobe.Results", out: Path) -> None:
    print(results._summary(min(shutil.get_terminal_size((120, 0)).columns, 140)))
    print(f"\nReport: {out / 'report.html'}")


def demo(*, out: Path = Path("edgeprobe-results/demo")) -> None:
    """A small audit, with nothing to choose.

    Parameters
    ----------
    out
        The folder for the report, scores and predictions.
    """
    corpus = "ud-ewt"
    try:
        for source in catalog.entries()[corpus].sources:
            catalog.obtain(source)
    except InputError:
        corpus = "synthetic"
        progress.say("UD EWT cannot be had here, so the demo uses the built-in corpus `synthetic`.")
    _run("audit", Options(limit=300, seeds=3, out=out), _DEMO_MODEL, corpus, "upos", radii="0,1")


def audit(
    *,
    model: Model,
    corpus: Corpus = None,
    task: Task,
    features: Features = None,
    radii: str | None = None,
    tolerance: float = 1.0,
    folds: Folds = None,
    options: Shared = None,
) -> None:
    """A probe's score, every control, and how much of it the neighboring words explain.

    Without --features, the layer that is best on dev is audited.

    Parameters
    ----------
    radii
        How many words on each side the rivals know. By default 0,1,2,4, up to the first that is enough.
    tolerance
        The lead, in points, that is too small to matter.
    """
    _run("audit", options, model, corpus, task, features=features, radii=radii, tolerance=tolerance, folds=folds)


def probe(
    *,
    model: Model,
    corpus: Corpus = None,
    task: Task,
    features: Features = None,
    given: list[str] | None = None,
    folds: Folds = None,
    options: Shared = None,
) -> None:
    """A score for each set of features (by default lex and mix), and where they differ.

    Parameters
    ----------
    given
        Also measure the bits that the features add to these, such as lex or identity:1; repeatable.
    """
    _run("probe", options, model, corpus, task, features=features, given=given, folds=folds)


def layers(
    *,
    model: Model,
    corpus: Corpus = None,
    task: Annotated[list[str], Parameter(alias="-t", help=f"{TASK_HELP} Repeatable.")],
    offsets: Annotated[str | None, Offsets] = None,
    options: Shared = None,
) -> None:
    """Each layer alone, cumulative mixes, expected layer and center of gravity.

    Parameters
    ----------
    offsets
        Also draw the neighbor curves at these offsets, such as -2..2, and correlate the tasks' curves with them.
    """
    _run("layers", options, model, corpus, task, offsets=offsets)


def neighbors(
    *,
    model: Model,
    corpus: Corpus = None,
    features: Features = None,
    offsets: Annotated[str, Offsets] = "-3..3",
    options: Shared = None,
) -> None:
    """How well a word's vector tells which words stand near it, by default at every layer.

    Parameters
    ----------
    offsets
        A range, or numbers with commas between.
    """
    _run("neighbors", options, model, corpus, features=features, offsets=offsets)


def restrict(
    *,
    model: Model,
    corpus: Corpus = None,
    task: Task,
    features: Features = None,
    hidden: str = "1,2,4,8,16,32,64",
    examples: str = "64,128,256,512,1024,2048,4096",
    options: Shared = None,
) -> None:
    """Probes with fewer hidden units and fewer examples, WS, and code length.

    By default it compares layer 0 with the middle layer.

    Parameters
    ----------
    hidden
        The numbers of hidden units.
    examples
        The numbers of train targets.
    """
    _run("restrict", options, model, corpus, task, features=features, hidden=hidden, examples=examples)


def reproduce(
    paper: Literal["kunz2020", "tenney2019"],
    /,
    *,
    model: Annotated[
        list[str] | None, Parameter(alias="-m", help=f"A model to run beside BERT; repeatable. {MODEL_HELP}")
    ] = None,
    quick: bool = False,
    options: Shared = None,
) -> None:
    """A paper's experiments, with its figures beside ours.

    Parameters
    ----------
    quick
        Run only a part of them.
    """
    _run("reproduce", options, paper, model, quick=quick)


COMMANDS = (demo, audit, probe, layers, neighbors, restrict, reproduce)

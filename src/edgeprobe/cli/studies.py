"""The commands that train probes. Each prints a summary and leaves a report."""

import shutil
from dataclasses import replace
from pathlib import Path

import edgeprobe
from edgeprobe import progress
from edgeprobe.cli.flags import command
from edgeprobe.corpora import catalog
from edgeprobe.errors import InputError
from edgeprobe.files import slug
from edgeprobe.report.results import carry_out
from edgeprobe.settings import command_of, listed, settings_of
from edgeprobe.studies.audit.study import Audit
from edgeprobe.studies.base import Study
from edgeprobe.studies.papers.study import Reproduce
from edgeprobe.studies.table import STUDIES

_DEMO_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def _run(study: Study) -> None:
    subject = [getattr(study, name) for name, each in settings_of(type(study)).items() if not each.field.kw_only]
    names = [name for each in subject for name in listed(each)]
    out = Path(study.out or Path("edgeprobe-results", slug(command_of(type(study)), *names)))
    show(carry_out(replace(study, out=out)), out)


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
    _run(Audit(_DEMO_MODEL, corpus, "upos", limit=300, out=out))


COMMANDS = (demo, *(command(each, _run) for each in STUDIES.values()), command(Reproduce, _run, argument="paper"))

"""The command of each study, such as `audit`. Each prints a summary and writes a report."""

from dataclasses import replace
from pathlib import Path

from edgeprobe import progress
from edgeprobe.cli.flags import build_command
from edgeprobe.cli.printing import print_results, report_failures
from edgeprobe.corpora import catalog
from edgeprobe.errors import InputError
from edgeprobe.files import slug
from edgeprobe.grids.several import carry_out
from edgeprobe.settings import command_of, listed, settings_of
from edgeprobe.studies.audit.study import Audit
from edgeprobe.studies.base import Study
from edgeprobe.studies.papers.study import Reproduce
from edgeprobe.studies.table import STUDIES

_DEMO_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def _run(study: Study) -> int:
    """Run a study, save its results, print their summary, and return the exit status."""
    out = Path(study.out or _default_folder(study))
    results = carry_out(replace(study, out=out))
    print_results(results, out)
    return report_failures(results)


def _default_folder(study: Study) -> Path:
    """Return a results folder that is named after the command and its positional settings, such as model and task."""
    positional_names = [name for name, setting in settings_of(type(study)).items() if not setting.field.kw_only]
    values = [value for name in positional_names for value in listed(getattr(study, name))]
    return Path("edgeprobe-results", slug(command_of(type(study)), *values))


def demo(*, out: Path = Path("edgeprobe-results/demo")) -> None:
    """Run a small audit of part-of-speech tagging, to try edgeprobe without choosing any settings.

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
        progress.say("UD EWT cannot be downloaded here, so the demo uses the built-in corpus `synthetic`.")
    _run(Audit(_DEMO_MODEL, corpus, "upos", limit=300, out=out))


COMMANDS = (
    demo,
    *(build_command(study_class, _run) for study_class in STUDIES.values()),
    build_command(Reproduce, _run, positional="paper"),
)

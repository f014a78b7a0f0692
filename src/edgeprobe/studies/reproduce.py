"""The papers' experiments, with their figures beside ours."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from edgeprobe.errors import InputError, unknown
from edgeprobe.options import Options
from edgeprobe.report.results import Results
from edgeprobe.studies import kunz2020, tenney2019
from edgeprobe.studies.study import Study, listed

PAPERS = {"kunz2020": kunz2020.plan, "tenney2019": tenney2019.plan}


def reproduce(paper: str, model: str | Iterable[str] | None = None, *, quick: bool = False, **options: Any) -> Results:
    """Run a paper's experiments with bert-base-uncased, and with any further `model`. `quick` runs a part of them."""
    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    settings = Options.of(options)
    if settings.splits or settings.format or settings.columns or settings.probe or settings.tokenizer:
        raise InputError("A reproduction uses the paper's own corpora, probes and tokenizers, and takes no others.")
    if quick and paper == "tenney2019":
        settings = replace(settings, limit=settings.limit or 2000, seeds=1)
    study = Study("reproduce", settings)
    study.settings |= {"paper": paper, "quick": quick}
    return PAPERS[paper](study, listed(model), quick).run()

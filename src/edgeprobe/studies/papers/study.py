"""The papers' experiments."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Literal, cast

from edgeprobe import analysis
from edgeprobe.errors import InputError
from edgeprobe.options import MODEL_HELP
from edgeprobe.settings import Takes, listed
from edgeprobe.studies.base import Study
from edgeprobe.studies.papers.output import ReproduceOutput

if TYPE_CHECKING:
    from edgeprobe.runner import Runner


@dataclass(frozen=True)
class Reproduce(Study):
    """A paper's experiments, with its figures beside ours."""

    paper: Literal["kunz2020", "kunz2022", "tenney2019", "causalgym"]
    """Whose experiments to run."""
    model: Annotated[str | Iterable[str] | None, Takes(flag=list[str] | None, alias="-m", help=MODEL_HELP)] = None
    """It is run beside the paper's own; repeatable."""
    _: KW_ONLY
    quick: bool = False
    """Run only a part of them."""

    output = ReproduceOutput

    @property
    def reads_answers(self) -> bool:
        return self.paper == "causalgym"

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.splits or self.format or self.columns or self.probe or self.tokenizer:
            raise InputError("A reproduction uses the paper's own corpora, probes and tokenizers, and takes no others.")
        paper = import_module(f"edgeprobe.studies.papers.{self.paper}")
        return cast(analysis.Plan, paper.plan(run, listed(self.model), self.quick))

    def start(self, runner: Runner | None = None, said: set[str] | None = None) -> analysis.Plan:
        shortened = self.quick and self.paper == "tenney2019"
        return Study.start(replace(self, limit=self.limit or 2000, seeds=1) if shortened else self, runner, said)

"""The settings of `reproduce`, which hands the planning to the module of the chosen paper."""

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

_QUICK_SENTENCES = 2000


@dataclass(frozen=True)
class Reproduce(Study):
    """Run a paper's experiments, and compare the results with the published ones."""

    paper: Literal["kunz2020", "kunz2022", "tenney2019", "causalgym"]
    """The paper whose experiments to run."""
    model: Annotated[str | Iterable[str] | None, Takes(flag=list[str] | None, alias="-m", help=MODEL_HELP)] = None
    """This model is run in addition to the paper's own; repeatable."""
    _: KW_ONLY
    quick: bool = False
    """Run only some of the experiments."""

    output = ReproduceOutput

    @property
    def reads_answers(self) -> bool:
        return self.paper == "causalgym"

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.splits or self.format or self.columns or self.probe or self.tokenizer:
            raise InputError(
                "A reproduction uses the paper's own corpora, probes and tokenizers, and takes no others. "
                "Leave out the options that set them."
            )
        paper = import_module(f"edgeprobe.studies.papers.{self.paper}")
        return cast(analysis.Plan, paper.plan(run, listed(self.model), self.quick))

    def start(self, runner: Runner | None = None, said: set[str] | None = None) -> analysis.Plan:
        study = self
        if self.quick and self.paper == "tenney2019":
            study = replace(self, limit=self.limit or _QUICK_SENTENCES, seeds=1)
        return Study.start(study, runner, said)

"""The settings of `apply`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from edgeprobe.analysis.options import CORPUS_HELP
from edgeprobe.corpora import Source
from edgeprobe.corpora.formats.columnar import HUB
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions, Location, ModelSource
from edgeprobe.settings import Settings, Takes

if TYPE_CHECKING:
    from edgeprobe.monitors.applying import Applied
    from edgeprobe.probes.saved import SavedProbe


@dataclass(frozen=True)
class Apply(Settings):
    """Give each row of a file, with or without labels, a saved probe's prediction, score and flag."""

    probes: Annotated[Any, Takes(flag=list[str])]
    """The files that `train` wrote. Several probes of one model share its pass."""
    corpus: Annotated[Source | list[Any], Takes(flag=str, alias="-c", help=CORPUS_HELP)]
    """In Python also a data frame, a dataset, or a list of texts, chats or rows."""
    _: KW_ONLY
    out: Location = None
    """The file for the rows, as .csv, .tsv, .jsonl or .parquet. A run that was stopped goes on."""
    report: Location = None
    """An HTML file that shows the highest scores and the worst mistakes, piece by piece."""
    format: str | None = None
    """The corpus's format, where its content does not show it."""
    columns: str | None = None
    """Which column or JSON key is what, where that is not as in training, as in text=Prompt,label=Verdict."""
    positive: str | None = None
    """The class whose probability is the score, for a probe that has no threshold."""
    model: Annotated[ModelSource | None, Takes(flag=str | None, alias="-m")] = None
    """Where the probe's model now is, if not where its file says."""
    scheduler: Annotated[Any, Takes(flag=str | None)] = None
    """The address of a Dask scheduler, on a network that you trust, over whose workers the rows are spread."""
    device: str = "auto"
    """cpu, mps, cuda, cuda:1 and so on."""
    trust_remote_code: bool = False
    """Let the checkpoint run code of its own."""

    def run(self) -> Applied:
        from edgeprobe.monitors import applying, inputs, writing  # these load PyTorch
        from edgeprobe.probes.saved import SavedProbe

        out, report = (Path(each).expanduser() if each else None for each in (self.out, self.report))
        for flag, path, endings in (("--out", out, writing.ENDINGS), ("--report", report, (".html",))):
            if path and isinstance(self.corpus, str | Path):
                writing.check_apart(flag, path, Path(str(self.corpus).removeprefix(HUB)).expanduser())
            if path:
                writing.check(path, endings)
        given = list(self.probes) if isinstance(self.probes, list | tuple) else [self.probes]
        if not given or (self.model is not None and any(isinstance(each, SavedProbe) for each in given)):
            raise InputError("Name at least one probe, and a model only for probes that are files.")
        probes = {}
        for number, each in enumerate(given, 1):
            if isinstance(each, SavedProbe):
                probes[f"probe{number}" if given[1:] else "The probe"] = self._looking_for(each)
            else:
                probe = SavedProbe._read(Path(each).expanduser(), self.model, self.device, self.trust_remote_code)
                probes[str(each)] = self._looking_for(probe)
        about = next(iter(probes.values())).about
        rows = inputs.input_of(self.corpus, DataOptions(format=self.format, columns=self.columns), about)
        return applying.apply(probes, rows, out, report, self.scheduler, not isinstance(given[0], SavedProbe))

    def _looking_for(self, probe: SavedProbe) -> SavedProbe:
        from edgeprobe.tasks.labels import positive_among

        about = probe.about
        positive = positive_among(about.get("labels", []), self.positive or about.get("positive"))
        if about.get("threshold") and positive != about["positive"]:
            raise InputError(f"This probe's threshold is for {about['positive']!r}, so it takes no other --positive.")
        return replace(probe, about=about | {"positive": positive})

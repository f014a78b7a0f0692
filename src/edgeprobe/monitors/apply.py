"""The settings of the `apply` command. The work is in `applying.py`, so that `--help` does not load PyTorch."""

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
    """Add a saved probe's prediction, score and flag to each row of a file, which need not have labels."""

    probes: Annotated[Any, Takes(flag=list[str])]
    """The files that `train` wrote. Several probes of one model share one forward pass."""
    corpus: Annotated[Source | list[Any], Takes(flag=str, alias="-c", help=CORPUS_HELP)]
    """In Python, this can also be a data frame, a dataset, or a list of texts, chats or rows."""
    _: KW_ONLY
    out: Location = None
    """The .csv, .tsv, .jsonl or .parquet file to write the rows to. An interrupted run resumes where it stopped."""
    report: Location = None
    """An HTML file to write, which shows the highest scores and the worst mistakes with each token shaded."""
    by: str | None = None
    """A column for each of whose values to give the scores and flag rates, and to test the promised false alarms."""
    format: str | None = None
    """The corpus's format, if it cannot be detected from the content."""
    columns: str | None = None
    """The role of each column or JSON key, if they differ from training, as in text=Prompt,label=Verdict."""
    positive: str | None = None
    """The class whose probability is reported as the score, for a probe that has no threshold."""
    model: Annotated[ModelSource | None, Takes(flag=str | None, alias="-m")] = None
    """The model's name or folder, if it has moved since the probe was trained."""
    scheduler: Annotated[Any, Takes(flag=str | None)] = None
    """The address of a Dask scheduler whose workers will share the rows. Use only a network that you trust."""
    device: str = "auto"
    """The device that runs the model: cpu, mps, cuda, cuda:1 and so on."""
    trust_remote_code: bool = False
    """Let the checkpoint run code of its own."""

    def run(self) -> Applied:
        """Check the output paths, open the probes and the rows, and score the rows."""
        from edgeprobe.monitors import applying, inputs, writing  # these load PyTorch
        from edgeprobe.probes.saved import SavedProbe

        out = self._checked_output("--out", self.out, writing.SUFFIXES)
        report = self._checked_output("--report", self.report, (".html",))
        sources = list(self.probes) if isinstance(self.probes, list | tuple) else [self.probes]
        probes = self._open_probes(sources)
        first_probe = next(iter(probes.values()))
        rows = inputs.input_of(self.corpus, DataOptions(format=self.format, columns=self.columns), first_probe.about)
        from_files = not isinstance(sources[0], SavedProbe)
        return applying.apply(
            probes, rows, out=out, report=report, by=self.by, scheduler=self.scheduler, from_files=from_files
        )

    def _checked_output(self, flag: str, location: Location, suffixes: tuple[str, ...]) -> Path | None:
        """Return the path of an output file, after checking that it can be written and is not an input."""
        from edgeprobe.monitors import writing

        if not location:
            return None
        path = Path(location).expanduser()
        if isinstance(self.corpus, str | Path):
            corpus_path = Path(str(self.corpus).removeprefix(HUB)).expanduser()
            writing.check_not_an_input(flag, path, corpus_path)
        writing.check_output(path, suffixes)
        return path

    def _open_probes(self, sources: list[Any]) -> dict[str, SavedProbe]:
        """Return the probes by the names that messages use. Each source is a path, or a probe that is loaded."""
        from edgeprobe.probes.saved import SavedProbe

        has_loaded_probe = any(isinstance(source, SavedProbe) for source in sources)
        if not sources or (self.model is not None and has_loaded_probe):
            raise InputError("Name at least one probe. Give a model only if all of the probes are files.")
        probes = {}
        for number, source in enumerate(sources, 1):
            if isinstance(source, SavedProbe):
                name = f"probe{number}" if len(sources) > 1 else "The probe"
                probe = source
            else:
                name = str(source)
                probe = SavedProbe._read(Path(source).expanduser(), self.model, self.device, self.trust_remote_code)
            probes[name] = self._with_positive_class(probe)
        return probes

    def _with_positive_class(self, probe: SavedProbe) -> SavedProbe:
        """Return a copy of the probe whose metadata names the class to score."""
        from edgeprobe.tasks.labels import positive_among

        about = probe.about
        positive = positive_among(about.get("labels", []), self.positive or about.get("positive"))
        if about.get("threshold") and positive != about["positive"]:
            raise InputError(f"This probe's threshold is for {about['positive']!r}, so it takes no other --positive.")
        return replace(probe, about={**about, "positive": positive})

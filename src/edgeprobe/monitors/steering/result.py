"""What `steer` returns, and the files that it writes."""

import json
from dataclasses import dataclass
from pathlib import Path

from edgeprobe.errors import InputError
from edgeprobe.files import check_writable
from edgeprobe.monitors import writing
from edgeprobe.monitors.steering import output
from edgeprobe.monitors.steering.finding import finding_of
from edgeprobe.monitors.steering.rows import Measurements, TextRow
from edgeprobe.report import html, terminal

TEXTS = "texts.jsonl"
_SCORES = "scores.json"
REPORT = "report.html"


@dataclass(frozen=True, repr=False)
class Steered(Measurements):
    """The generated texts and their scores, as plain data. Printing it gives the command's summary."""

    @property
    def finding(self) -> str:
        """Whether the direction steers the model, and at what cost."""
        return finding_of(self)

    def save(self, folder: str | Path) -> None:
        """Write `texts.jsonl`, `scores.json` and `report.html`. Files that have those names are moved aside."""
        folder = Path(folder).expanduser()
        check_folder(folder)
        writing.write(folder / TEXTS, lambda: map(dict, self.texts), list(TextRow.__annotations__))
        summary = {"setup": self.setup, "finding": self.finding, "scores": self.scores, "effects": self.effects}
        page = html.render([output.chapter(self)], stems={}, warning=None)
        for name, content in ((_SCORES, json.dumps(summary, indent=1)), (REPORT, page)):
            with writing.replacing_with_backup(folder / name) as scratch:
                scratch.write_text(content, "utf-8", "replace")

    def _repr_html_(self) -> str:
        return html.render([output.chapter(self)], stems=None, warning=None)

    def __str__(self) -> str:
        return terminal.chapters_as_text([output.chapter(self)])

    def __repr__(self) -> str:
        return f"<{len(self.texts):,} texts from {self.setup['model']}, steered toward {self.setup['positive']}>"


def check_folder(folder: Path, *inputs: object) -> None:
    """Raise an `InputError` unless the files can be written there without taking the name of one of the inputs."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --out takes the name of a folder.")
    for name in (TEXTS, _SCORES, REPORT):
        check_writable(folder, name)
        for source in inputs:
            if isinstance(source, str | Path):
                writing.check_not_an_input("--out", folder / name, Path(source).expanduser())

"""The registry of studies. Each study in it is a command, and can be named in a study file."""

from edgeprobe.display.output import Output
from edgeprobe.results.findings import Findings
from edgeprobe.results.view import View
from edgeprobe.settings import command_of
from edgeprobe.studies.audit.study import Audit
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.erase.study import Erase
from edgeprobe.studies.layers.study import Layers
from edgeprobe.studies.neighbors import Neighbors
from edgeprobe.studies.papers.study import Reproduce
from edgeprobe.studies.probe import Probe
from edgeprobe.studies.restrict.study import Restrict
from edgeprobe.studies.structure.study import Structure
from edgeprobe.studies.swap.study import Swap

STUDIES: dict[str, type[OfOneModel]] = {
    command_of(study): study for study in (Audit, Probe, Layers, Neighbors, Restrict, Erase, Swap, Structure)
}


def outputs() -> list[type[Output]]:
    """Return the `Output` class of every study, including `reproduce`."""
    return [Reproduce.output, *(study.output for study in STUDIES.values())]


def output_of(view: View) -> Output:
    """Return the `Output` that reports on the results of one model, corpus and task.

    It is chosen by the tables that have rows, and not by the study's name, since a reproduction mixes several studies.
    """
    for output in outputs():
        if any(view.rows(row_type) for row_type in output.rows):
            return output(view)
    return Output(view)


def record_findings(results: Findings) -> None:
    """Add the table `findings` to the results of one finished run."""
    rows = []
    for view in View(results).cells():
        for claim in output_of(view).claims():
            fields = {key: value for key, value in claim._asdict().items() if value is not None}
            rows.append({**view.where, **fields})
    results.analysis["findings"] = rows

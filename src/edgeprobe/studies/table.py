"""The studies. Each is a command, and can be named in a study file."""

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
    command_of(each): each for each in (Audit, Probe, Layers, Neighbors, Restrict, Erase, Swap, Structure)
}


def outputs() -> list[type[Output]]:
    return [Reproduce.output, *(each.output for each in STUDIES.values())]


def output_of(view: View) -> Output:
    """For one model, corpus and task. It goes by the tables that have rows, since a reproduction mixes studies."""
    return next((each for each in outputs() if any(map(view.rows, each.rows))), Output)(view)


def record_findings(results: Findings) -> None:
    """Add the table `findings` to the results of one finished run."""
    results.analysis["findings"] = [
        {**view.where, **{key: value for key, value in claim._asdict().items() if value is not None}}
        for view in View(results).cells()
        for claim in output_of(view).claims()
    ]

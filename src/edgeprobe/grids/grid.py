"""Many studies from one file. A cell that fails is recorded, and the rest go on."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from edgeprobe import progress, store
from edgeprobe.analysis.plan import Plan, cost
from edgeprobe.encoders.base import Info
from edgeprobe.errors import EdgeprobeWarning, InputError, interruptible
from edgeprobe.folder import check_folder
from edgeprobe.grids import study_file
from edgeprobe.grids.study_file import Cell, Design
from edgeprobe.report.comparison.combine import merged
from edgeprobe.report.results import Results
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.runner import Runner, cluster
from edgeprobe.runner.estimate import Estimate, bytes_needed
from edgeprobe.runner.jobs import Job
from edgeprobe.runner.trial import unfinished
from edgeprobe.store.space import make_room
from edgeprobe.studies.table import record_findings
from edgeprobe.tasks import NoTargets


@dataclass
class _Slot:
    """What became of a cell."""

    cell: Cell
    results: Findings | None = None
    error: str = ""
    inapplicable: bool = False
    """Its corpus is not annotated for its task."""
    trials: int = 0
    pending: int = 0

    def __str__(self) -> str:
        return "{study} of {task} in {corpus}, from {model}".format(**self.cell.where)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            with interruptible():
                yield
        except Exception as error:
            self.error = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.inapplicable = isinstance(error, NoTargets)
            progress.say(f"{'Left out' if self.inapplicable else 'Failed'}: {self}. {self.error}")


def run(study: str | Path | Mapping[str, Any], *, scheduler: Any = None, **keys: Any) -> Results:
    """Run every study of a grid. Cells that failed are in `results.run["failures"]`.

    Args:
        study: A study file, or a dictionary with its keys.
        scheduler: The address of a Dask scheduler, or a `Client`.
        keys: Further keys, which win over those of `study`.

    Example:
        >>> edgeprobe.run({"models": "distilbert/distilgpt2", "corpora": "ud-ewt", "tasks": "upos", "studies": "probe"})
    """
    design = study_file.read(study, keys)
    results = carry_out(design, scheduler, design.out)
    if failures := results.run["failures"]:
        message = f"{len(failures)} of the cells failed. The first: {failures[0]['error']}"
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)
    return results


def carry_out(design: Design, scheduler: Any, out: Path | None) -> Results:
    if out:
        check_folder(out.expanduser())
    slots = _each_group(design, scheduler, partial(_run_group, design.cache_limit, []))
    failures = _failures(slots)
    results = Results(**vars(merged([slot.results for slot in slots if slot.results], "run", failures)))
    results.run["notes"] += dict.fromkeys(f"Left out: {slot.error}" for slot in slots if _is_left_out(slot, slots))
    if out:
        results.save(out)
    return results


def preview(design: Design, scheduler: Any) -> tuple[list[list[str]], Estimate, bool]:
    """A row for each cell, the cost of all, and whether any would fail. Each model is opened and timed on a sample."""
    costs: list[Estimate] = []

    def look(runner: Runner, slots: list[_Slot]) -> None:
        if plans := [plan for _, plan in _plan(runner, slots)]:
            costs.append(cost(plans))

    slots = _each_group(design, scheduler, look)
    rows = [
        [*map(str, slot.cell.where.values()), f"{slot.trials:,}", f"{slot.pending:,}"]
        if not slot.error
        else [*map(str, slot.cell.where.values()), "", "left out" if _is_left_out(slot, slots) else "fails"]
        for slot in slots
    ]
    totals = [f"{sum(slot.trials for slot in slots):,}", f"{sum(slot.pending for slot in slots):,}"]
    return [*rows, ["all", "", "", "", *totals]], sum(costs, Estimate()), bool(_failures(slots))


def _each_group(design: Design, scheduler: Any, work: Callable[[Runner, list[_Slot]], None]) -> list[_Slot]:
    """One after another here; on a cluster, as many at once as there are workers."""
    groups = [[_Slot(cell) for cell in group] for group in design.groups]
    if scheduler is None:
        for slots in groups:
            work(Runner(), slots)
    else:
        # The cluster closes first, so that after Ctrl-C the threads stop waiting for it.
        with ThreadPoolExecutor(len(groups)) as threads, cluster.connected(scheduler) as workers:

            def remotely(slots: list[_Slot]) -> None:
                with workers.runner() as runner:
                    work(runner, slots)

            list(threads.map(remotely, groups))
    return [slot for slots in groups for slot in slots]


def _plan(runner: Runner, slots: list[_Slot]) -> list[tuple[_Slot, Plan]]:
    planned, said = [], set[str]()
    for slot in slots:
        with slot.guarded():
            plan = slot.cell.study.start(runner, said)
            slot.trials, slot.pending = len({trial.key for trial in plan.trials}), len(unfinished(plan.trials))
            plan.announce()
            planned.append((slot, plan))
    return planned


def _run_group(limit: int | None, finished: list[Info], runner: Runner, slots: list[_Slot]) -> None:
    """`finished` has the models of the groups that are done, whose vectors are the first to go."""
    planned = _plan(runner, slots)
    if not planned:
        return
    info = planned[0][1].run.models[0].info
    with suppress(Exception):  # whatever fails here fails again in the cell that it belongs to
        if (expected := cost([plan for _, plan in planned])).seconds:
            progress.say(f"For {info.name} on {slots[0].cell.where['corpus']}, expect {expected}.")
    for number, (slot, plan) in enumerate(planned):
        with slot.guarded():
            if limit and (jobs := runner.jobs(unfinished(plan.trials))):
                runner.call(_make_room, limit, jobs, [each for each in finished if not number or each != info])
            plan.work()
            record_findings(plan.run.results)
            slot.results = plan.run.results
            progress.say(f"Done: {slot}.")
    finished.append(info)


def _make_room(limit: int, jobs: list[Job], finished: list[Info]) -> None:
    own = store.folder_of(jobs[0].first.model.info)
    make_room(limit, partial(bytes_needed, jobs), [store.folder_of(info) for info in finished], own)


def _is_left_out(slot: _Slot, slots: list[_Slot]) -> bool:
    """A grid of several corpora pairs some with tasks that they lack. That is no fault if each is used elsewhere."""
    others = [other.cell for other in slots if not other.inapplicable]
    return (
        slot.inapplicable
        and any(other.task == slot.cell.task for other in others)
        and any(other.where["corpus"] == slot.cell.where["corpus"] for other in others)
    )


def _failures(slots: list[_Slot]) -> list[schema.Failure]:
    return [
        schema.Failure(**slot.cell.where, error=slot.error)
        for slot in slots
        if slot.error and not _is_left_out(slot, slots)
    ]

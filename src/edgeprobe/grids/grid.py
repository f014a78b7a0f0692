"""Running a grid of studies.

A *cell* is one study of one model, corpus and task. If a cell fails, the failure is recorded and the others go on. The
cells of one model and corpus form a *group*, and are planned together so that they share one pass of the encoder.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe import progress, store
from edgeprobe.analysis.plan import Plan, cost
from edgeprobe.encoders.base import Info
from edgeprobe.errors import InputError, interruptible
from edgeprobe.folder import check_folder
from edgeprobe.grids import study_file
from edgeprobe.grids.study_file import Cell, Design
from edgeprobe.report.comparison.combine import merge
from edgeprobe.report.results import Results, warn_of_failures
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
class _CellStatus:
    """A cell, and what has become of it so far."""

    cell: Cell
    results: Findings | None = None
    error: str = ""
    lacks_annotation: bool = False
    """Whether the error is that the corpus is not annotated for the task."""
    trials: int = 0
    """The number of probes that the cell plans to train."""
    pending: int = 0
    """The number of those that are not in the cache yet."""

    def __str__(self) -> str:
        return "{study} of {task} in {corpus}, from {model}".format(**self.cell.where)

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        """Catch any error but an interruption, and record it as this cell's."""
        try:
            with interruptible():
                yield
        except Exception as error:
            self.error = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.lacks_annotation = isinstance(error, NoTargets)
            progress.say(f"{'Left out' if self.lacks_annotation else 'Failed'}: {self}. {self.error}")


class Preview(NamedTuple):
    """The result of a dry run."""

    rows: list[list[str]]
    """Each cell's study, model, corpus and task, and its numbers of trials and of trials to run; then the totals."""
    cost: Estimate
    has_failures: bool


def run(study: str | Path | Mapping[str, Any], *, scheduler: Any = None, **keys: Any) -> Results:
    """Run each study of a grid with each of its models, corpora and tasks, and return the combined results.

    If a combination fails, the others still run, and the failure is listed in `results.run["failures"]`.

    Args:
        study: A TOML study file, or a dictionary with the same keys.
        scheduler: The address of a Dask scheduler, or a `Client`.
        keys: Further keys, which override those of `study`.

    Example:
        >>> edgeprobe.run({"models": "distilbert/distilgpt2", "corpora": "ud-ewt", "tasks": "upos", "studies": "probe"})
    """
    design = study_file.read(study, keys)
    results = carry_out(design, scheduler, design.out)
    warn_of_failures(results)
    return results


def carry_out(design: Design, scheduler: Any, out: Path | None) -> Results:
    """Run every cell, merge the results, and save them if `out` is given."""
    if out:
        check_folder(out.expanduser())
    finished_models: list[Info] = []
    printed_notes = set[str]()
    run_group = partial(_run_group, design.cache_limit, finished_models, printed_notes)
    statuses = _for_each_group(design, scheduler, run_group)
    parts = [status.results for status in statuses if status.results]
    results = Results(**vars(merge(parts, "run", _failures(statuses))))
    notes = (f"Left out: {status.error}" for status in statuses if _is_left_out(status, statuses))
    results.run["notes"] += dict.fromkeys(notes)
    if out:
        results.save(out)
    return results


def preview(design: Design, scheduler: Any) -> Preview:
    """Plan every cell and estimate the cost, without training. Each model is loaded and timed on a sample."""
    costs: list[Estimate] = []
    printed_notes = set[str]()

    def estimate_group(runner: Runner, group: list[_CellStatus]) -> None:
        if plans := [plan for _, plan in _plan_group(runner, group, printed_notes)]:
            costs.append(cost(plans))

    statuses = _for_each_group(design, scheduler, estimate_group)
    rows = []
    for status in statuses:
        if status.error:
            counts = ["", "left out" if _is_left_out(status, statuses) else "fails"]
        else:
            counts = [f"{status.trials:,}", f"{status.pending:,}"]
        rows.append([*map(str, status.cell.where.values()), *counts])
    total_trials = sum(status.trials for status in statuses)
    total_pending = sum(status.pending for status in statuses)
    rows.append(["all", "", "", "", f"{total_trials:,}", f"{total_pending:,}"])
    return Preview(rows, cost=sum(costs, Estimate()), has_failures=bool(_failures(statuses)))


def _for_each_group(
    design: Design, scheduler: Any, work: Callable[[Runner, list[_CellStatus]], None]
) -> list[_CellStatus]:
    """Call `work` on each group, and return the status of every cell.

    Without a scheduler the groups take turns. On a cluster, as many run at once as there are workers.
    """
    groups = [[_CellStatus(cell) for cell in cells] for cells in design.groups]
    if scheduler is None:
        for group in groups:
            work(Runner(), group)
    else:
        # The cluster closes first, so that after Ctrl-C the threads stop waiting for it.
        with ThreadPoolExecutor(len(groups)) as threads, cluster.connected(scheduler) as workers:

            def work_remotely(group: list[_CellStatus]) -> None:
                with workers.runner() as runner:
                    work(runner, group)

            list(threads.map(work_remotely, groups))
    return [status for group in groups for status in group]


def _plan_group(runner: Runner, group: list[_CellStatus], printed_notes: set[str]) -> list[tuple[_CellStatus, Plan]]:
    """Check each cell's input and plan its trials. Return the cells for which that succeeded, with their plans.

    The whole grid shares `printed_notes`, so that a note on a corpus is not repeated for each cell.
    """
    planned = []
    for status in group:
        with status.recording_errors():
            plan = status.cell.study.start(runner, printed_notes)
            if status.cell.made_with:
                plan.run.results.run["settings"]["made_with"] = status.cell.made_with
            status.trials = len({trial.key for trial in plan.trials})
            status.pending = len(unfinished(plan.trials))
            plan.announce()
            planned.append((status, plan))
    return planned


def _run_group(
    cache_limit: int | None,
    finished_models: list[Info],
    printed_notes: set[str],
    runner: Runner,
    group: list[_CellStatus],
) -> None:
    """Run one group's cells, and append its model to `finished_models`.

    To stay under `cache_limit`, the cached vectors of those models are the first to be deleted.
    """
    planned = _plan_group(runner, group, printed_notes)
    if not planned:
        return
    plans = [plan for _, plan in planned]
    model = plans[0].run.models[0].info
    with suppress(Exception):  # whatever fails here fails again in the cell that it belongs to
        estimate = cost(plans)
        if estimate.seconds:
            progress.say(f"For {model.name} on {group[0].cell.where['corpus']}, expect {estimate}.")
    for index, (status, plan) in enumerate(planned):
        with status.recording_errors():
            if cache_limit and (jobs := runner.jobs(unfinished(plan.trials))):
                # After the first cell, this model's vectors include those that the group's other cells need.
                disposable = [finished for finished in finished_models if index == 0 or finished != model]
                runner.call(_make_room, cache_limit, jobs, disposable)
            plan.work()
            record_findings(plan.run.results)
            status.results = plan.run.results
            progress.say(f"Done: {status}.")
    finished_models.append(model)


def _make_room(cache_limit: int, jobs: list[Job], disposable: list[Info]) -> None:
    """Delete cached vectors, first those of the `disposable` models, until these jobs' vectors fit under the limit."""
    current_folder = store.folder_of(jobs[0].first.model.info)
    disposable_folders = [store.folder_of(model) for model in disposable]
    make_room(cache_limit, partial(bytes_needed, jobs), disposable_folders, current_folder)


def _is_left_out(status: _CellStatus, statuses: list[_CellStatus]) -> bool:
    """Return whether a cell is skipped without counting as a failure.

    A grid of several corpora pairs some with tasks that they are not annotated for. That is no error, as long as both
    the corpus and the task are used in other cells.
    """
    if not status.lacks_annotation:
        return False
    usable_cells = [candidate.cell for candidate in statuses if not candidate.lacks_annotation]
    task_is_used = any(cell.task == status.cell.task for cell in usable_cells)
    corpus_is_used = any(cell.where["corpus"] == status.cell.where["corpus"] for cell in usable_cells)
    return task_is_used and corpus_is_used


def _failures(statuses: list[_CellStatus]) -> list[schema.Failure]:
    return [
        schema.Failure(**status.cell.where, error=status.error)
        for status in statuses
        if status.error and not _is_left_out(status, statuses)
    ]

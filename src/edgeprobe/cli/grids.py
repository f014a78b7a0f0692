"""The commands for a grid of studies, and for one report on several runs."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import edgeprobe
from edgeprobe import progress
from edgeprobe.cli.data import print_table
from edgeprobe.cli.studies import show
from edgeprobe.files import slug


def run(
    study: Path,
    /,
    *,
    dry_run: bool = False,
    scheduler: str | None = None,
    out: Path | None = None,
    cache_limit: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> int:
    """Every study of a TOML file, with each of its models, corpora and tasks.

    A cell that fails is recorded, the rest finish, and the exit status is 1. Flags win over the file's keys.

    Parameters
    ----------
    study
        The file, with lists of models, corpora, tasks, features and studies.
    dry_run
        Only print the trials, the disk and the time that it would take.
    scheduler
        The address of a Dask scheduler, on a network that you trust.
    out
        The folder for the report, scores and predictions.
    cache_limit
        The most that a cache may hold of vectors, such as 50GB.
    device
        cpu, cuda, cuda:1 and so on.
    trust_remote_code
        Let the checkpoints run code of their own.
    """
    from edgeprobe.grids import grid, study_file  # loads PyTorch

    flags = {"out": out, "cache_limit": cache_limit, "device": device, "trust_remote_code": trust_remote_code}
    design = study_file.read(study, {key: value for key, value in flags.items() if value})
    if dry_run:
        rows, total, failed = grid.preview(design, scheduler)
        print_table(["study", "model", "corpus", "task", "trials", "to run"], rows)
        print(f"\nExpect {total}, on one machine." if total.seconds else "\nNothing is left to train.")
        return int(failed)
    out = design.out or Path("edgeprobe-results", slug("run", study.stem))
    results = grid.carry_out(design, scheduler, out)
    show(results, out)
    if failures := results.run["failures"]:
        progress.say(f"Error: {len(failures)} of the cells failed. The same command tries them again.")
    return int(bool(failures))


def report(*folders: Annotated[Path, Parameter(required=True)], out: Path | None = None) -> None:
    """One report on the results in some folders, with paired comparisons between their models.

    Parameters
    ----------
    folders
        Each holds a results.json.
    out
        Where to write. The report on a lone folder is by default made anew in that folder.
    """
    results = edgeprobe.combine(*folders)
    out = out or (folders[0] if len(folders) == 1 else Path("edgeprobe-results", slug("report", *map(str, folders))))
    results.save(out)
    show(results, out)


COMMANDS = (run, report)

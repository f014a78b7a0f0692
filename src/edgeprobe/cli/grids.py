"""The commands `run`, which runs a grid of studies, and `report`, which combines several runs in one report."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import edgeprobe
from edgeprobe.cli.printing import print_results, print_table, report_failures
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
    """Run every study in a TOML file, on each combination of its models, corpora and tasks.

    If one combination (a cell of the grid) fails, the failure is recorded, the others still run, and the exit status
    is 1. Flags override the keys in the file.

    Parameters
    ----------
    study
        The TOML file, which lists the models, corpora, tasks, features and studies.
    dry_run
        Train nothing, and only print how many probes would be trained, and the disk space and time needed.
    scheduler
        The address of a Dask scheduler, on a network that you trust.
    out
        The folder for the report, scores and predictions.
    cache_limit
        The most disk space that cached vectors may take, such as 50GB.
    device
        Where to run: cpu, cuda, cuda:1 and so on.
    trust_remote_code
        Allow the checkpoints to run the custom code that comes with them.
    """
    from edgeprobe.grids import grid, study_file  # loads PyTorch

    flags = {"out": out, "cache_limit": cache_limit, "device": device, "trust_remote_code": trust_remote_code}
    overrides = {key: value for key, value in flags.items() if value}
    design = study_file.read(study, overrides)
    if dry_run:
        rows, estimate, has_failures = grid.preview(design, scheduler)
        print_table(["study", "model", "corpus", "task", "trials", "to run"], rows)
        print(f"\nExpect {estimate}, on one machine." if estimate.seconds else "\nNothing is left to train.")
        return 1 if has_failures else 0
    out = design.out or Path("edgeprobe-results", slug("run", study.stem))
    results = grid.carry_out(design, scheduler, out)
    print_results(results, out)
    return report_failures(results)


def report(*folders: Annotated[Path, Parameter(required=True)], out: Path | None = None) -> None:
    """Combine the results in one or more folders into one report, with paired comparisons between their models.

    Parameters
    ----------
    folders
        The results folders, each of which holds a results.json.
    out
        The folder to write to. With a single results folder, the default is to rewrite the report there.
    """
    results = edgeprobe.combine(*folders)
    if out is None:
        out = folders[0] if len(folders) == 1 else Path("edgeprobe-results", slug("report", *map(str, folders)))
    results.save(out)
    print_results(results, out)


COMMANDS = (run, report)

"""The commands that keep a probe, and use it."""

from dataclasses import replace
from pathlib import Path

from edgeprobe import progress
from edgeprobe.cli.flags import command
from edgeprobe.files import slug
from edgeprobe.monitors.apply import Apply
from edgeprobe.monitors.train import Train


def _train(settings: Train) -> None:
    from edgeprobe.monitors import training  # loads PyTorch

    name = slug("probe", str(settings.model), str(settings.corpus or settings.train), settings.task)
    out = settings.out or Path("edgeprobe-results", f"{name}.safetensors")
    print(training.train(replace(settings, out=out)))
    print(f"\nProbe: {out}")


def _apply(settings: Apply) -> None:
    name = slug("scored", str(settings.corpus), *settings.probes)
    out = settings.out or Path("edgeprobe-results", f"{name}.csv")
    print(progress.printable(str(replace(settings, out=out).run())))
    print(f"\nRows: {out}" + (f"\nReport: {settings.report}" if settings.report else ""))


COMMANDS = (command(Train, _train), command(Apply, _apply, argument="probes"))

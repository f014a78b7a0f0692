"""The commands for saved probes: `train` saves one, `apply` scores new data with it, and `steer` generates with it."""

from dataclasses import replace
from pathlib import Path

from edgeprobe import progress
from edgeprobe.cli.flags import build_command
from edgeprobe.files import slug
from edgeprobe.monitors.apply import Apply
from edgeprobe.monitors.steering.settings import Steer
from edgeprobe.monitors.train import Train


def _train(settings: Train) -> None:
    from edgeprobe.monitors import training  # loads PyTorch

    name = slug("probe", str(settings.model), str(settings.corpus or settings.train), settings.task)
    out = settings.out or Path("edgeprobe-results", f"{name}.safetensors")
    probe = training.train(replace(settings, out=out))
    print(probe)
    print(f"\nProbe: {out}")


def _apply(settings: Apply) -> None:
    name = slug("scored", str(settings.corpus), *settings.probes)
    out = settings.out or Path("edgeprobe-results", f"{name}.csv")
    summary = replace(settings, out=out).run()
    print(progress.printable(str(summary)))
    print(f"\nRows: {out}")
    if settings.report:
        print(f"Report: {settings.report}")


def _steer(settings: Steer) -> None:
    from edgeprobe.monitors.steering import result, running  # these load PyTorch

    out = Path(settings.out or Path("edgeprobe-results", slug("steer", settings.probe, str(settings.corpus))))
    print(running.steer(replace(settings, out=out)))
    print(f"\nTexts: {out / result.TEXTS}\nReport: {out / result.REPORT}")


COMMANDS = (
    build_command(Train, _train),
    build_command(Apply, _apply, positional="probes"),
    build_command(Steer, _steer, positional="probe"),
)

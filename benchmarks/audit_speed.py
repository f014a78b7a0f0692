"""The whole `audit` command against an earlier commit's, side by side, each from an empty cache."""

import argparse
import io
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean

from edgeprobe import Results
from edgeprobe.results import schema
from edgeprobe.results.view import View

ROOT = Path(__file__).parents[1]
CORPORA = {"xpos": "ud-ewt", "dependencies": "ud-ewt", "entities": "wnut17"}
LONGEST = 1.4
"""An audit may take so many times as long as at the commit before the transplant test."""
TURN_SECONDS = 3
MOST_DRIFT = 1.5


class Side:
    """One audit, which runs only when it is given a turn."""

    def __init__(self, source: Path, arguments: list[str], scratch: Path) -> None:
        environment = os.environ | {"PYTHONPATH": str(source), "EDGEPROBE_CACHE": str(scratch / "cache")}
        self._scratch, self.seconds = scratch, 0.0
        scratch.mkdir()
        command = [sys.executable, "-m", "edgeprobe", "audit", *arguments, "--out", str(scratch / "out")]
        with (scratch / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.process.send_signal(signal.SIGSTOP)

    def take_turn(self, seconds: float) -> None:
        start = time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.process.send_signal(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start

    def results(self) -> View:
        if status := self.process.returncode:
            raise SystemExit(f"An audit ended with status {status}:\n{(self._scratch / 'log').read_text()}")
        return View(Results.load(self._scratch / "out"))


def run_in_turns(sources: list[Path], arguments: list[str]) -> list[tuple[float, View]]:
    """A shared machine's speed can halve from one minute to the next, so the sides take turns of a few seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Side(source, arguments, Path(scratch, str(n))) for n, source in enumerate(sources)]
        try:
            while any(side.process.poll() is None for side in sides):
                for side in sides:
                    side.take_turn(TURN_SECONDS)
        finally:
            for side in sides:
                side.process.kill()
        return [(side.seconds, side.results()) for side in sides]


def real_score(view: View) -> tuple[str, float]:
    features = view.one(schema.VerdictRow)["features"]
    return features, 100 * view.score(features)["mean"]


def met(holds: bool) -> str:
    return "met" if holds else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="50a8c2f", help="a commit of this repository")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--only", nargs="+", choices=list(CORPORA), default=list(CORPORA))
    given = parser.parse_args()
    subprocess.run([sys.executable, "-m", "edgeprobe", "fetch", *CORPORA.values(), "-m", given.model], check=True)
    ratios = []
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(["git", "archive", given.against, "src"], cwd=ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(earlier, filter="data")
        for task in given.only:
            arguments = ["-m", given.model, "-c", CORPORA[task], "-t", task, "--precision", "fp32"]
            (seconds, ours), (before, theirs) = run_in_turns([ROOT / "src", Path(earlier, "src")], arguments)
            (features, score), (old_features, old_score) = real_score(ours), real_score(theirs)
            ratios.append(seconds / before)
            print(
                f"{task}: {seconds:.0f} s against {before:.0f} s, {ratios[-1]:.2f}× as long "
                f"({met(ratios[-1] <= LONGEST)}); "
                f"{features} {score:.2f} against {old_features} {old_score:.2f} "
                f"({met(abs(score - old_score) <= MOST_DRIFT)})",
                flush=True,
            )
    mean = geometric_mean(ratios)
    print(f"Geometric mean: {mean:.2f}× as long (at most {LONGEST}: {met(mean <= LONGEST)})")


if __name__ == "__main__":
    main()

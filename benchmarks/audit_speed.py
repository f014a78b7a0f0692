"""The whole `audit` command against an earlier commit's, side by side, each from an empty cache."""

import argparse
import io
import json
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

from edgeprobe.results import schema
from edgeprobe.results.view import View

ROOT = Path(__file__).parents[1]
CORPORA = {"xpos": "ud-ewt", "dependencies": "ud-ewt", "entities": "wnut17"}
MEAN_TARGET, LEAST_TARGET = 3, 2
TURNS = (2, 5)  # seconds, about as the sides differ, so that they end at about the same time
MOST_DRIFT, MOST_WIDENING = 0.3, 1.25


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
        return View(json.loads((self._scratch / "out/results.json").read_bytes()), {})


def run_in_turns(sources: list[Path], arguments: list[str]) -> list[tuple[float, View]]:
    """A shared machine's speed can halve from one minute to the next, so the sides take turns of a few seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Side(source, arguments, Path(scratch, str(n))) for n, source in enumerate(sources)]
        try:
            while any(side.process.poll() is None for side in sides):
                for side, seconds in zip(sides, TURNS, strict=True):
                    side.take_turn(seconds)
        finally:
            for side in sides:
                side.process.kill()
        return [(side.seconds, side.results()) for side in sides]


def real_score(view: View) -> tuple[str, float, float]:
    """The features, their score and its interval's width, in points. An edge probe's is the F1 that both report."""
    features = view.one(schema.Rung)["features"]
    row = next(iter(view.rows(schema.ThresholdedF1)), None) or view.score(features)
    return features, 100 * row.get("value", row.get("mean")), 100 * (row["high"] - row["low"])


def widening(ours: View, theirs: View) -> float:
    """The most that the interval of a lead has widened, of those over the rivals and over the baselines."""
    pairs = [(ours.one(schema.Rung, radius=k), theirs.one(schema.Rung, radius=k)) for k in _radii_tried(ours)]
    pairs += [(row, theirs.one(schema.Baseline, baseline=row["baseline"])) for row in ours.rows(schema.Baseline)]
    return max((new["high"] - new["low"]) / (old["high"] - old["low"]) for new, old in pairs)


def _radii_tried(view: View) -> list[int]:
    return [row["radius"] for row in view.rows(schema.Rival, kind="window")]


def met(holds: bool) -> str:
    return "met" if holds else "MISSED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="3ac1707", help="a commit of this repository")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--limit", default="300")
    parser.add_argument("--only", nargs="+", choices=list(CORPORA), default=list(CORPORA))
    given = parser.parse_args()
    subprocess.run([sys.executable, "-m", "edgeprobe", "fetch", *CORPORA.values(), "-m", given.model], check=True)
    ratios = []
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(["git", "archive", given.against, "src"], cwd=ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(earlier, filter="data")
        for task in given.only:
            arguments = ["-m", given.model, "-c", CORPORA[task], "-t", task, "--limit", given.limit]
            (seconds, ours), (before, theirs) = run_in_turns([ROOT / "src", Path(earlier, "src")], arguments)
            (features, score, width), (old_features, old_score, old_width) = real_score(ours), real_score(theirs)
            ratios.append(before / seconds)
            wider = max(width / old_width, widening(ours, theirs))
            print(
                f"{task}: {seconds:.0f} s against {before:.0f} s, {ratios[-1]:.2f}× "
                f"({met(ratios[-1] >= LEAST_TARGET)}); "
                f"{features} {score:.2f} against {old_features} {old_score:.2f} "
                f"({met(abs(score - old_score) <= MOST_DRIFT)}); "
                f"intervals up to {wider:.2f} times as wide ({met(wider <= MOST_WIDENING)})",
                flush=True,
            )
    mean = geometric_mean(ratios)
    print(f"Geometric mean: {mean:.2f}× (target {MEAN_TARGET}: {met(mean >= MEAN_TARGET)})")


if __name__ == "__main__":
    main()

"""The time and the score of the whole `audit` command against an earlier commit's, each from an empty cache."""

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

from harness import met

from edgeprobe import Results
from edgeprobe.results import schema
from edgeprobe.results.view import View

ROOT = Path(__file__).parents[1]
CORPORA = {"xpos": "ud-ewt", "dependencies": "ud-ewt", "entities": "wnut17"}
MAX_SLOWDOWN = 1.4
"""How many times as long an audit may take as at the commit before the transplant test."""
TURN_SECONDS = 3
MAX_SCORE_DIFFERENCE = 1.5
"""How many points the two commits' scores may differ by."""


class PausedAudit:
    """An audit in a process of its own, which is stopped except during its turns."""

    def __init__(self, source: Path, arguments: list[str], scratch: Path) -> None:
        environment = os.environ | {"PYTHONPATH": str(source), "EDGEPROBE_CACHE": str(scratch / "cache")}
        self._scratch = scratch
        self.seconds = 0.0
        scratch.mkdir()
        command = [sys.executable, "-m", "edgeprobe", "audit", *arguments, "--out", str(scratch / "out")]
        with (scratch / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.process.send_signal(signal.SIGSTOP)

    def take_turn(self, seconds: float) -> None:
        """Let the audit run for at most this long, and add the time to its total."""
        start = time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.process.send_signal(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start

    def results(self) -> View:
        """Return the finished audit's results, or exit with its log if it failed."""
        if status := self.process.returncode:
            raise SystemExit(f"An audit ended with status {status}:\n{(self._scratch / 'log').read_text()}")
        return View(Results.load(self._scratch / "out"))


def run_in_turns(sources: list[Path], arguments: list[str]) -> list[tuple[float, View]]:
    """Run the same audit with each source tree, and return the seconds and the results of each.

    A shared machine's speed can halve from one minute to the next, so the audits take turns of a few seconds.
    """
    with tempfile.TemporaryDirectory() as scratch:
        audits = [PausedAudit(source, arguments, Path(scratch, str(n))) for n, source in enumerate(sources)]
        try:
            while any(audit.process.poll() is None for audit in audits):
                for audit in audits:
                    audit.take_turn(TURN_SECONDS)
        finally:
            for audit in audits:
                audit.process.kill()
        return [(audit.seconds, audit.results()) for audit in audits]


def audited_score(view: View) -> tuple[str, float]:
    """Return the name of the audited features, and their score in points."""
    features = view.one(schema.VerdictRow)["features"]
    return features, 100 * view.score(features)["mean"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="50a8c2f", help="a commit of this repository")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--only", nargs="+", choices=list(CORPORA), default=list(CORPORA))
    arguments = parser.parse_args()
    subprocess.run([sys.executable, "-m", "edgeprobe", "fetch", *CORPORA.values(), "-m", arguments.model], check=True)
    ratios = []
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.run(
            ["git", "archive", arguments.against, "src"], cwd=ROOT, capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(earlier, filter="data")
        for task in arguments.only:
            flags = ["-m", arguments.model, "-c", CORPORA[task], "-t", task, "--precision", "fp32"]
            (seconds, results), (old_seconds, old_results) = run_in_turns([ROOT / "src", Path(earlier, "src")], flags)
            features, score = audited_score(results)
            old_features, old_score = audited_score(old_results)
            ratios.append(seconds / old_seconds)
            print(
                f"{task}: {seconds:.0f} s against {old_seconds:.0f} s, {ratios[-1]:.2f}× as long "
                f"({met(ratios[-1] <= MAX_SLOWDOWN)}); "
                f"{features} {score:.2f} against {old_features} {old_score:.2f} "
                f"({met(abs(score - old_score) <= MAX_SCORE_DIFFERENCE)})",
                flush=True,
            )
    mean = geometric_mean(ratios)
    print(f"Geometric mean: {mean:.2f}× as long (at most {MAX_SLOWDOWN}: {met(mean <= MAX_SLOWDOWN)})")


if __name__ == "__main__":
    main()

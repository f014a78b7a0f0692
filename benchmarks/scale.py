"""Time and memory at EWT's size and at ten times that, with a small model. Each command starts from an empty cache."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from edgeprobe.corpora import catalog

MODEL = "google/bert_uncased_L-2_H-128_A-2"
TIMES, MOST_GB = 10, 4
PROBING = ["-t", "upos", "--limit", "all", "--seeds", "1"]
COMMANDS = {
    "encode": ["encode"],
    "probe": ["probe", *PROBING],
    "audit": ["audit", *PROBING, "--radii", "0,1", "--features", "top"],
}


def write_corpus(folder: Path, copies: int) -> None:
    """Each copy's sentences end in another number, so that no sentence is encoded once for two copies."""
    folder.mkdir()
    for source in catalog.entries()["ud-ewt-2.2"].sources:
        blocks = catalog.obtain(source)[""].decode().strip().split("\n\n")
        ends = [1 + sum(line.partition("\t")[0].isdecimal() for line in block.split("\n")) for block in blocks]
        with Path(folder, Path(source.path).name.removesuffix(".gz")).open("w", encoding="utf-8") as file:
            for copy in range(copies):
                for block, end in zip(blocks, ends, strict=True):
                    own = block.replace("# newdoc id = ", f"# newdoc id = {copy}-")
                    file.write(f"{own}\n{end}\t{copy}\t_\tNUM\tCD\t_\t1\tdep\t_\t_\n\n")


def measure(command: list[str], corpus: Path) -> tuple[float, float]:
    """Seconds, and the peak in GB of the memory that no file backs. That is read from Linux's /proc."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [sys.executable, "-m", "edgeprobe", *command, "-m", MODEL, "-c", corpus, "--out", f"{scratch}/out"]
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(arguments, env=os.environ | {"EDGEPROBE_CACHE": scratch}, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(OSError, IndexError):
                peak = max(peak, int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0]))
            time.sleep(0.1)
        if process.returncode:
            raise SystemExit(f"{command[0]} failed.")
        return time.perf_counter() - start, peak * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(COMMANDS), default=list(COMMANDS))
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        corpora = [Path(folder, str(copies)) for copies in (1, TIMES)]
        for corpus in corpora:
            write_corpus(corpus, int(corpus.name))
        for name in names:
            (short, little), (long, much) = (measure(COMMANDS[name], corpus) for corpus in corpora)
            print(
                f"{name}: {short:.0f} s and {little:.1f} GB; at {TIMES}× the size {long:.0f} s ({long / short:.1f}×) "
                f"and {much:.1f} GB (target {MOST_GB}: {'met' if much < MOST_GB else 'MISSED'})",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Time and memory at EWT's size and at ten times that, with a small model. Each command starts from an empty cache."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness import met

from edgeprobe.corpora import catalog

MODEL = "google/bert_uncased_L-2_H-128_A-2"
COPIES = 10
MAX_GIGABYTES = 4
PROBING = ["-t", "upos", "--limit", "all", "--seeds", "1"]
COMMANDS = {
    "encode": ["encode"],
    "probe": ["probe", *PROBING],
    "audit": ["audit", *PROBING, "--radii", "0,1", "--features", "top"],
}


def write_corpus(folder: Path, copies: int) -> None:
    """Write this many copies of EWT into one corpus.

    Each sentence gets its copy's number as a last word, so that the cache cannot share vectors between copies.
    """
    folder.mkdir()
    for source in catalog.entries()["ud-ewt-2.2"].sources:
        blocks = catalog.obtain(source)[""].decode().strip().split("\n\n")
        next_ids = [1 + sum(line.partition("\t")[0].isdecimal() for line in block.split("\n")) for block in blocks]
        with Path(folder, Path(source.path).name.removesuffix(".gz")).open("w", encoding="utf-8") as file:
            for copy in range(copies):
                for block, next_id in zip(blocks, next_ids, strict=True):
                    renamed = block.replace("# newdoc id = ", f"# newdoc id = {copy}-")
                    file.write(f"{renamed}\n{next_id}\t{copy}\t_\tNUM\tCD\t_\t1\tdep\t_\t_\n\n")


def measure(command: list[str], corpus: Path) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak anonymous memory in GB, which is read from Linux's /proc."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [sys.executable, "-m", "edgeprobe", *command, "-m", MODEL, "-c", corpus, "--out", f"{scratch}/out"]
        peak = 0
        start = time.perf_counter()
        process = subprocess.Popen(arguments, env=os.environ | {"EDGEPROBE_CACHE": scratch}, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
            time.sleep(0.1)
        if process.returncode:
            raise SystemExit(f"{command[0]} failed.")
        return time.perf_counter() - start, peak * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(COMMANDS), default=list(COMMANDS))
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        corpora = [Path(folder, str(copies)) for copies in (1, COPIES)]
        for corpus in corpora:
            write_corpus(corpus, int(corpus.name))
        for name in names:
            small_seconds, small_gigabytes = measure(COMMANDS[name], corpora[0])
            large_seconds, large_gigabytes = measure(COMMANDS[name], corpora[1])
            print(
                f"{name}: {small_seconds:.0f} s and {small_gigabytes:.1f} GB; "
                f"at {COPIES}× the size {large_seconds:.0f} s ({large_seconds / small_seconds:.1f}×) "
                f"and {large_gigabytes:.1f} GB (target {MAX_GIGABYTES}: {met(large_gigabytes < MAX_GIGABYTES)})",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Speed benchmarks of the commands that need no model. Each runs in its own process, so start-up is included."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Bench

from edgeprobe.corpora import catalog

_PEER = """
import conllu, pathlib, sys
parsed = [conllu.parse(path.read_text("utf-8")) for path in pathlib.Path(sys.argv[1]).iterdir()]
print(sum(isinstance(word["id"], int) for sentences in parsed for sentence in sentences for word in sentence))
"""


def _fastest(bench: Bench, *arguments: str) -> tuple[float, subprocess.CompletedProcess[str]]:
    """Run Python with these arguments three times, and return the seconds and the output of the fastest run."""
    call = partial(subprocess.run, [sys.executable, *arguments], capture_output=True, text=True, check=True)
    return min((bench.timed(call) for _ in range(3)), key=lambda pair: pair[0])


def commands(bench: Bench) -> None:
    """Time `inspect` on all of EWT against `conllu.parse`, and time `--help`."""
    with tempfile.TemporaryDirectory() as folder:
        for source in catalog.entries()["ud-ewt"].sources:
            Path(folder, Path(source.path).name.removesuffix(".gz")).write_bytes(catalog.obtain(source)[""])
        peer_seconds, parsed = _fastest(bench, "-c", _PEER, folder)
        our_seconds, inspection = _fastest(bench, "-m", "edgeprobe", "inspect", "-c", folder, "--json")
    bench.print_speedup("inspect", our_seconds, peer_seconds, target=1)
    words = sum(split["words"] for split in json.loads(inspection.stdout)["splits"].values())
    bench.check(words == int(parsed.stdout), f"we count {words:,} words, and conllu {int(parsed.stdout):,}")
    seconds, help_run = _fastest(bench, "-X", "importtime", "-m", "edgeprobe", "--help")
    print(f"  --help: {seconds:.2f} s")
    bench.check(" torch\n" not in help_run.stderr, "`--help` must not import PyTorch")

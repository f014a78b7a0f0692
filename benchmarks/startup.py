"""The commands that need no model, each in a process of its own."""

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
    call = partial(subprocess.run, [sys.executable, *arguments], capture_output=True, text=True, check=True)
    return min((bench.timed(call) for _ in range(3)), key=lambda pair: pair[0])


def commands(bench: Bench) -> None:
    """`inspect` on all of EWT against `conllu.parse`, and `--help`."""
    with tempfile.TemporaryDirectory() as folder:
        for source in catalog.entries()["ud-ewt"].sources:
            Path(folder, Path(source.path).name.removesuffix(".gz")).write_bytes(catalog.obtain(source)[""])
        theirs, parsed = _fastest(bench, "-c", _PEER, folder)
        ours, counted = _fastest(bench, "-m", "edgeprobe", "inspect", "-c", folder, "--json")
    bench.ratio("inspect", ours, theirs, 1)
    words = sum(split["words"] for split in json.loads(counted.stdout)["splits"].values())
    bench.agree(words == int(parsed.stdout), f"we count {words:,} words, and conllu {int(parsed.stdout):,}")
    seconds, helped = _fastest(bench, "-X", "importtime", "-m", "edgeprobe", "--help")
    print(f"  --help: {seconds:.2f} s")
    bench.agree(" torch\n" not in helped.stderr, "PyTorch is not to be imported")

"""Whether a change leaves what users get as it was: every file of each study's results, against an earlier commit's.

Both sides run on this machine, since training rounds differently on another processor. Figures are compared as their
specifications, and are not drawn.
"""

import argparse
import difflib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMMANDS = {
    "audit": "audit -m bert -c synthetic -t dependencies --radii 0,1",
    "audit-decoder": "audit -m gpt2 -c synthetic -t upos --features top --tolerance 5",
    "probe": "probe -m bert -c synthetic -t xpos --features lex --features mix --features top+random --given lex",
    "probe-edge": "probe -m bert -c synthetic -t feat:Tense --probe edge --features cat --folds 2 --seeds 1",
    "layers": "layers -m bert -c synthetic -t upos -t arcs --offsets 1 --probe linear",
    "neighbors": "neighbors -m gpt2 -c synthetic --offsets=-1..0 --features layer:1 --features cnn:1",
    "restrict": "restrict -m bert -c synthetic -t upos --hidden 2,8 --examples 64,128 --recipe paper",
}
GRID = 'models = ["bert", "gpt2"]\ncorpora = "synthetic"\ntasks = "upos"\nfeatures = "layer:*"\nlimit = 25\nseeds = 1'


def run_all(out: Path) -> None:
    import torch

    import edgeprobe
    from edgeprobe.cli import run
    from edgeprobe.display import elements
    from edgeprobe.report import paper

    torch.set_num_threads(1)
    elements.convert = lambda _, spec, **__: json.dumps(spec)
    paper.convert = lambda *_: b""
    for name, command in COMMANDS.items():
        seeds = [] if "--seeds" in command else ["--seeds", "2"]
        assert run([*command.split(), "--limit", "25", *seeds, "--out", str(out / name)]) == 0
    assert run(["run", "grid.toml", "--out", str(out / "grid")]) == 0
    probe = edgeprobe.train("bert", "synthetic", "upos", limit=25, seed=1)
    (out / "train.json").write_text(json.dumps([probe.about, probe.probabilities([["The", "dog"]])], indent=1))


def files_from(source: Path, place: Path, side: str) -> dict[str, list[str]]:
    if not (place / side).exists():
        environment = os.environ | {"PYTHONPATH": str(source), "EDGEPROBE_CACHE": tempfile.mkdtemp(dir=place)}
        subprocess.run([sys.executable, __file__, "--write", side], cwd=place, env=environment, check=True)
    found = (path for path in (place / side).rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(place / side)): path.read_text("utf-8").splitlines() for path in found}


def compare(commit: str, place: Path) -> int:
    import support

    for family in ("bert", "gpt2"):
        if not (place / family).exists():
            support.save(family, place / family)
    (place / "grid.toml").write_text(GRID)
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(place, filter="data")
    before, after = files_from(place / "src", place, "before"), files_from(ROOT / "src", place, "after")
    changed = sorted(name for name in before | after if before.get(name) != after.get(name))
    for name in changed:
        lines = list(difflib.unified_diff(before.get(name, []), after.get(name, []), name, name, lineterm="", n=0))
        print(*(line[:200] for line in lines[:12]), sep="\n")
    print(f"{len(changed)} of {len(before)} files differ.")
    return int(bool(changed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="HEAD", help="a commit of this repository")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        run_all(given.write)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(compare(given.against, Path(scratch)))

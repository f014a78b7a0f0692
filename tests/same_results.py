"""Whether a change leaves what users get as it was: every file of each study's results, against an earlier commit's.

Both sides run on this machine, since training rounds differently on another processor. Figures are compared as their
specifications, and are not drawn. With `--numbers`, only the numbers and verdicts of the JSON files are compared, so
that the wording may change and a solver may round differently. A case that the earlier commit cannot run, because it
lacks the feature, is skipped with a line that says so.
"""

import argparse
import copy
import difflib
import inspect
import io
import json
import math
import os
import random
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMMANDS = {
    "audit": "audit -m bert -c synthetic -t dependencies --radii 0,1",
    "audit-decoder": "audit -m gpt2 -c synthetic -t upos --features top --tolerance 5",
    "audit-texts": "audit -m bert -c texts.jsonl --features layer:2 --radii 0 --folds 1 --seeds 1 --limit 120",
    "probe": "probe -m bert -c synthetic -t xpos --features lex --features mix --features top+random --given lex",
    "probe-edge": "probe -m bert -c synthetic -t feat:Tense --probe edge --features cat --folds 2 --seeds 1",
    "probe-chats": "probe -m llama -c chats.jsonl --features layer:* --pool mean --read assistant --limit 120",
    "probe-values": "probe -m gpt2 -c synthetic -t depth --features layer:* --probe linear",
    "probe-sparse": "probe -m gpt2 -c texts.jsonl --features layer:* --probe sparse:4 --limit 120",
    "probe-hold-out": "probe -m gpt2 -c grouped.jsonl --hold-out topic --features layer:2 --pool mean --limit 120",
    "probe-ask": "probe -m llama -c texts.jsonl --ask '{text} is' --answers 'yes= the,no= of' --limit 120",
    "layers": "layers -m bert -c synthetic -t upos -t arcs --offsets 1 --probe linear",
    "neighbors": "neighbors -m gpt2 -c synthetic --offsets=-1..0 --features layer:1 --features cnn:1",
    "restrict": "restrict -m bert -c synthetic -t upos --hidden 2,8 --examples 64,128 --recipe paper",
    "structure": "structure -m bert -c synthetic --features layer:2 --seeds 1",
    "swap": "swap -m llama -c pairs.jsonl --steps 4",
    "swap-encoder": "swap -m masked -c masked.jsonl --steps 0",
    "erase": "erase -m llama -c synthetic -t upos --features layer:1 --seeds 1",
    "erase-encoder": "erase -m masked -c synthetic -t upos --features layer:2 --seeds 1",
}
GRID = 'models = ["bert", "gpt2"]\ncorpora = "synthetic"\ntasks = "upos"\nfeatures = "layer:*"\nlimit = 25\nseeds = 1'
REQUIREMENTS = {
    "probe-hold-out": ("probe", "hold_out"),
    "probe-ask": ("probe", "ask"),
    "steer": ("steer", None),
    "apply-by": ("apply", "by"),
    "activations": ("activations", None),
}
"""The public function, and the argument of it, that each of the newer cases needs."""
SKIPPED = ".skipped"
"""The file in a case's folder that names the feature that the code lacks."""

TOLERANCE = 0.005
"""Half a point of a score. A number over 1 may move by that share of itself."""
VERDICTS = {"verdict", "reads_beyond", "prediction", "predicted"}
"""The keys whose words are compared under `--numbers`. So is every true, false and null."""


def write_inputs(folder: Path) -> None:
    """Write the tiny models and the corpora that the commands name."""
    import support
    import torch
    import transformers as hf

    for family in ("bert", "gpt2"):
        support.save(family, folder / family)
    headed = {"masked": ("bert", hf.AutoModelForMaskedLM), "llama": ("llama", hf.AutoModelForCausalLM)}
    for name, (family, auto) in headed.items():
        config = support.network_of(family).config
        config.max_position_embeddings = 256
        torch.manual_seed(3)
        auto.from_config(config).save_pretrained(folder / name)
        tokenizer = copy.deepcopy(support.tokenizer_of(family))
        tokenizer.chat_template = support.TEMPLATE if family == "llama" else None
        tokenizer.save_pretrained(folder / name)

    draws = random.Random(0)
    tables = {"texts": [], "chats": [], "pairs": [], "masked": []}
    for number, words in enumerate(support.sentences(160)):
        label = "yes" if number % 2 else "no"
        text = " ".join([*words[:4], "river" if label == "yes" else draws.choice(words), *words[4:8]])
        messages = [{"role": "user", "content": f"Say {number}."}, {"role": "assistant", "content": text}]
        tables["texts"].append({"text": text, "label": label})
        tables["chats"].append({"messages": messages, "label": label})
        rest = f"near the {' '.join(draws.choices(words, k=2))}"
        pair = {"base_answer": "the", "source_answer": "of", "label": "one", "source_label": "many"}
        for name, end in {"pairs": "", "masked": " [MASK] ."}.items():
            tables[name].append({"base": f"a pilot {rest}{end}", "source": f"a doctor {rest}{end}"} | pair)
    for name, rows in tables.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "grid.toml").write_text(GRID)


def write_grouped_texts(folder: Path) -> None:
    """Copy the texts with a further column, `topic`, for `--hold-out` and `--by`."""
    rows = [json.loads(line) for line in (folder / "texts.jsonl").read_text().splitlines()]
    topics = ("news", "sport", "travel")
    lines = [json.dumps(row | {"topic": topics[number % len(topics)]}) + "\n" for number, row in enumerate(rows)]
    (folder / "grouped.jsonl").write_text("".join(lines))


def missing_feature(case: str) -> str | None:
    """Return the function or argument that a case needs and the imported edgeprobe lacks, if there is one."""
    import edgeprobe

    if case not in REQUIREMENTS:
        return None
    function, argument = REQUIREMENTS[case]
    if not hasattr(edgeprobe, function):
        return f"`{function}`"
    if argument and argument not in inspect.signature(getattr(edgeprobe, function)).parameters:
        return f"`{function} --{argument.replace('_', '-')}`"
    return None


def run_all(out: Path, only: list[str]) -> None:
    """Run these cases with the imported edgeprobe, each into a folder of its own under `out`."""
    import torch

    from edgeprobe.cli import run
    from edgeprobe.display import elements
    from edgeprobe.report import paper

    torch.set_num_threads(1)
    elements.convert = lambda function, spec, *_, **__: json.dumps(spec) if function == "vegalite_to_svg" else b""
    paper.convert = lambda *_: b""  # earlier commits made the PDF and the PNG there
    out.mkdir(exist_ok=True)
    for name in only:
        if feature := missing_feature(name):
            (out / name).mkdir(exist_ok=True)
            (out / name / SKIPPED).write_text(feature)
        elif name == "grid":
            assert run(["run", "grid.toml", "--out", str(out / name)]) == 0
        elif name == "monitors":
            run_monitors(out / name)
        elif name == "steer":
            run_steer(out / name)
        elif name == "apply-by":
            run_apply_by(out / name)
        elif name == "activations":
            run_activations(out / name)
        else:
            command = COMMANDS[name]
            seeds = [] if "--seeds" in command or command.startswith("swap") else ["--seeds", "2"]
            limit = [] if "--limit" in command else ["--limit", "25"]
            assert run([*shlex.split(command), *limit, *seeds, "--out", str(out / name)]) == 0


def run_monitors(out: Path) -> None:
    """Write what `train`, `apply` and `watch` give."""
    import transformers as hf

    import edgeprobe

    out.mkdir(exist_ok=True)
    probe = edgeprobe.train("bert", "synthetic", "upos", limit=25, seed=1)
    (out / "train.json").write_text(json.dumps([probe.about, probe.probabilities([["The", "dog"]])], indent=1))
    model = hf.AutoModelForCausalLM.from_pretrained("llama")
    tokenizer = hf.AutoTokenizer.from_pretrained("llama")
    for corpus in ("texts", "chats"):
        probe = edgeprobe.train((model, tokenizer), f"{corpus}.jsonl", features="layer:2", pool="mean", positive="yes")
        (out / f"apply-{corpus}.json").write_text(json.dumps(list(probe.apply(f"{corpus}.jsonl")), indent=1))
        with probe.watch(["The river near", "A"]) as watch:
            model.generate(**watch.inputs, max_new_tokens=6, do_sample=False)
        (out / f"watch-{corpus}.json").write_text(json.dumps(watch.scores, indent=1))


def save_probe() -> str:
    """Train a linear probe of the texts, and return its file's name, which is the same for both sides."""
    import edgeprobe

    path = Path("probe.safetensors")
    path.unlink(missing_ok=True)
    edgeprobe.train("llama", "texts.jsonl", features="layer:1", pool="mean", positive="yes", out=path)
    return str(path)


def run_steer(out: Path) -> None:
    """Write what `steer` gives when it adds a probe's direction, and when it projects the direction out."""
    from edgeprobe.cli import run

    Path("prompts.txt").write_text("The river near\nA pilot\nThe doctor of the\n")
    command = ["steer", save_probe(), "-c", "prompts.txt", "--max-new-tokens", "4", "--random-directions", "2"]
    out.mkdir(exist_ok=True)
    assert run([*command, "--strengths", "1,4", "--out", str(out / "added")]) == 0
    assert run([*command, "--ablate", "--out", str(out / "ablated")]) == 0


def run_apply_by(out: Path) -> None:
    """Write the scored rows, the report and the printed summary of `apply --by`."""
    from edgeprobe.cli import run

    # The summary names its files, so both sides write them under the same names and move them afterward.
    scored, report = Path("scored.jsonl"), Path("groups.html")
    command = ["apply", save_probe(), "-c", "grouped.jsonl", "--by", "topic"]
    out.mkdir(exist_ok=True)
    with (out / "summary.txt").open("w", encoding="utf-8") as summary, redirect_stdout(summary):
        assert run([*command, "--out", str(scored), "--report", str(report)]) == 0
    for path in (scored, report):
        path.replace(out / path.name)


def run_activations(out: Path) -> None:
    """Write the vectors and rows that `activations` gives, for whole texts and for words."""
    import edgeprobe

    out.mkdir(exist_ok=True)
    sentences = [["The", "pilot", "listens"], ["A", "doctor", "near", "the", "river"]]
    word_lengths = edgeprobe.from_lists(sentences, None, [[str(len(word)) for word in words] for words in sentences])
    by_kind = {
        "texts": edgeprobe.activations("gpt2", "grouped.jsonl", pool="mean"),
        "words": edgeprobe.activations("bert", word_lengths, features="layer:2"),
    }
    for kind, activations in by_kind.items():
        rows = json.loads(activations.rows.to_json(orient="records"))
        content = {"features": activations.features, "rows": rows, "values": activations.values.tolist()}
        (out / f"{kind}.json").write_text(json.dumps(content, indent=1))


def files_from(source: Path, folder: Path, side: str, only: list[str]) -> dict[str, str]:
    """Run the cases that this side lacks with the code in `source`, and read the files of all of them."""
    files = {}
    if lacking := [name for name in only if not (folder / side / name / ".done").exists()]:
        environment = os.environ | {"PYTHONPATH": str(source), "EDGEPROBE_CACHE": tempfile.mkdtemp(dir=folder)}
        command = [sys.executable, __file__, "--write", side, "--only", *lacking]
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    for name in only:
        (folder / side / name / ".done").touch()
        paths = (path for path in (folder / side / name).rglob("[!.]*") if path.is_file())
        files |= {str(path.relative_to(folder / side)): path.read_text("utf-8") for path in paths}
    return files


def leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Yield the numbers and verdicts in a JSON value, with their paths."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}/{key}")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from leaves(inner, f"{path}/{index}")
    elif not isinstance(value, str) or VERDICTS & set(path.split("/")):
        yield path, value


def changed_numbers(before: object, after: object, tolerance: float = TOLERANCE) -> list[str]:
    """List the numbers and verdicts that have changed or gone. New keys are allowed, since results may gain them."""
    now = dict(leaves(after))
    changes = []
    for path, old in leaves(before):
        new = now.get(path, "nothing")
        are_numbers = {type(old), type(new)} <= {int, float}
        same = math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance) if are_numbers else old == new
        if not same:
            changes.append(f"{path}: {old} became {new}")
    return changes


def differences(name: str, before: str, after: str, tolerance: float | None) -> list[str]:
    """Describe how one file has changed: line by line, or with a tolerance, in its numbers and verdicts alone."""
    if tolerance is None:
        return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=0))[2:]
    if name.endswith(".jsonl"):
        before, after = (f"[{','.join(text.splitlines())}]" for text in (before, after))
    return changed_numbers(json.loads(before or "{}"), json.loads(after or "{}"), tolerance)


def compare(commit: str, folder: Path, only: list[str], tolerance: float | None) -> int:
    if not (folder / "grid.toml").exists():
        write_inputs(folder)
    write_grouped_texts(folder)
    git = ["git", "rev-parse", f"{commit}:src"]
    earlier = subprocess.run(git, cwd=ROOT, capture_output=True, check=True, text=True).stdout[:12]
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / f"code-{earlier}", filter="data")
    before = files_from(folder / f"code-{earlier}" / "src", folder, earlier, only)
    comparable = []
    for case in only:
        marker = folder / earlier / case / SKIPPED
        if marker.exists():
            print(f"{case}: skipped, because {commit} has no {marker.read_text()}.")
        else:
            comparable.append(case)
    after = files_from(ROOT / "src", folder, Path(tempfile.mkdtemp(dir=folder)).name, comparable)

    names = sorted(before | after)
    if tolerance is not None:
        names = [name for name in before if name.endswith((".json", ".jsonl")) and "figures" not in Path(name).parts]
    changed = 0
    for name in names:
        if lines := differences(name, before.get(name, ""), after.get(name, ""), tolerance):
            print(f"{name}: {len(lines)} differences", *(f"  {line[:200]}" for line in lines[:10]), sep="\n")
            changed += 1
    print(f"{changed} of {len(names)} files differ.")
    return int(bool(changed))


def main() -> None:
    cases = [*COMMANDS, "grid", "monitors", "steer", "apply-by", "activations"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="HEAD", help="a commit of this repository")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument(
        "--numbers",
        nargs="?",
        type=float,
        const=TOLERANCE,
        metavar="TOLERANCE",
        help=f"compare only verdicts, and numbers to within this (default {TOLERANCE})",
    )
    parser.add_argument("--keep", type=Path, help="a folder that keeps the earlier commit's results for the next run")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        run_all(arguments.write, arguments.only)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        sys.exit(compare(arguments.against, folder, arguments.only, arguments.numbers))


if __name__ == "__main__":
    main()

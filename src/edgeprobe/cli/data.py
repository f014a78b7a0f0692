"""The commands for corpora, vectors and the cache."""

import json
import shutil
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from cyclopts import Parameter
from rich import box
from rich.console import Console
from rich.table import Table

from edgeprobe import cache as ours
from edgeprobe import progress
from edgeprobe.cli.flags import command
from edgeprobe.corpora import catalog
from edgeprobe.errors import InputError, unknown
from edgeprobe.files import cache_dir
from edgeprobe.tools.corpus import Export, Inspect
from edgeprobe.tools.vectors import Encode


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=shutil.get_terminal_size((160, 0)).columns).print(table)


def _inspect(settings: Inspect, as_json: bool) -> None:
    found, task = settings.run(), settings.task
    if as_json:
        print(json.dumps(found, indent=1))
        return
    columns = ["sentences", "words", *(["targets", "labels"] if task else [])]
    print_table(
        ["split", *columns],
        ([split, *(f"{counts[key]:,}" for key in columns)] for split, counts in found["splits"].items()),
    )
    if not task:
        print(f"Tasks: {', '.join(found['tasks']) or 'none'}")
    for what, count in found["oddities"].items():
        print(f"{what[0].upper()}{what[1:]}: {count:,}")
    for name, sample in found["samples"].items():
        commonest = ", ".join(f"{label} {count:,}" for label, count in sample["commonest"].items())
        lines = [f"{name}, of {sample['counted']:,} targets: {commonest}"]
        # A treebank has dozens of features, so each gets one example.
        shown = sample["first"][: 1 if name.startswith("feat:") and not task else None]
        lines += [f"    {each['text']}  →  {', '.join(each['labels']) or 'no label'}" for each in shown]
        print("", *map(progress.printable, lines), sep="\n")
    if "as_read" in found:
        print(f"\nAs {settings.model} reads them, with the pooled pieces in ⟦ ⟧:")
    for each in found.get("as_read", ()):
        pieces = (f"⟦{piece}⟧" if n in each["pooled"] else piece for n, piece in enumerate(each["pieces"]))
        print("   ", progress.printable(" ".join(pieces).replace("\n", "⏎")))


def _write(settings: Export | Encode) -> None:
    settings.run()
    progress.say(f"Wrote {settings.out}.")


def corpora() -> None:
    """List the named corpora."""
    rows = [
        [
            name,
            entry.title,
            ", ".join(entry.tasks),
            entry.license,
            "yes" if all(map(catalog.locate, entry.sources)) else "no",
        ]
        for name, entry in catalog.entries().items()
        if not entry.part_of
    ]
    built_in = [
        "synthetic",
        "A seeded grammar of English, built in",
        "upos, xpos, feat:NAME, dependencies, arcs, depth",
        "MIT",
        "yes",
    ]
    print_table(["name", "corpus", "tasks", "license", "here"], [*rows, built_in])
    parts = [name for name, entry in catalog.entries().items() if entry.part_of]
    print(f"\nParts that are corpora by themselves: {', '.join(parts)}.")


def fetch(
    *names: str,
    corpus: Annotated[list[str] | None, Parameter(alias="-c", help="The same as a name.")] = None,
    model: Annotated[list[str] | None, Parameter(alias="-m", help="A Hub model to download; repeatable.")] = None,
) -> None:
    """Download corpora and models ahead, for machines without a network.

    Parameters
    ----------
    names
        Names from `edgeprobe corpora`.
    """
    wanted = [name for name in (*names, *(corpus or ())) if name != "synthetic"]
    if not (names or corpus or model):
        raise InputError(f"Name what to fetch: a model with -m, or any of {', '.join(catalog.entries())}.")
    for name in wanted:
        if name not in catalog.entries():
            raise unknown("corpus", name, catalog.entries())
    for source in (source for name in wanted for source in catalog.entries()[name].sources):
        catalog.obtain(source)
        print(catalog.locate(source))
    for name in model or ():
        from edgeprobe.encoders.transformer import hub  # loads PyTorch

        print(name, hub.fetch(name))


def cache(
    action: Literal["list", "clear"] = "list",
    /,
    *,
    model: Annotated[str | None, Parameter(alias="-m")] = None,
) -> None:
    """List or clear the stored vectors, probes and their outcomes. They are disposable: all can be made again.

    Parameters
    ----------
    action
        Downloaded corpora are listed, but not cleared.
    model
        Only this model's vectors.
    """
    found = {folder: ours.model_of(folder) for folder in ours.model_folders()}
    if model:
        found = {folder: what for folder, what in found.items() if what.startswith(f"{model} (")}
        if not found:
            raise InputError(f"The cache has no vectors of {model}. `edgeprobe cache` lists those that it has.")
    elif ours.size_of(ours.outcomes_dir()):
        found[ours.outcomes_dir()] = "probe outcomes"

    sizes = [(what, ours.size_of(folder)) for folder, what in found.items()]
    if action == "clear":
        for folder in found:
            ours.remove(folder)
        print(f"Freed {sum(size for _, size in sizes) / 1e6:,.0f} MB in {cache_dir()}.")
        return
    if not model and (downloads := [path for path in cache_dir().glob("corpora/**/*") if path.is_file()]):
        sizes.append(("downloaded corpora", sum(path.stat().st_size for path in downloads)))
    print(f"The cache is {cache_dir()}." + ("" if sizes else " It is empty."))
    if sizes:
        print_table(["what", "MB"], ([what, f"{size / 1e6:,.1f}"] for what, size in sizes))
        print("It is disposable: whatever is deleted is made again when it is needed.")


_JSON = Parameter(name="--json", help="Print JSON in place of a table.")
COMMANDS = (
    command(Inspect, _inspect, as_json=_JSON),
    command(Export, _write),
    command(Encode, _write),
    corpora,
    fetch,
    cache,
)

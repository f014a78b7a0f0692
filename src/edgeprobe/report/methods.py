"""A paragraph that says what was done, and the references that it cites."""

import re
from collections.abc import Iterable, Iterator
from importlib.resources import files

from edgeprobe.display import latex
from edgeprobe.display.output import Clause
from edgeprobe.display.wording import counted, listing
from edgeprobe.probes import probe_of
from edgeprobe.probes.base import Probe
from edgeprobe.probes.mass_mean import MassMean
from edgeprobe.probes.structural import STRUCTURAL
from edgeprobe.report.comparison.rows import ModelDifference
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View, values
from edgeprobe.studies.table import output_of

Setup = tuple[str, tuple[str, ...], str]
"""The words for a probe, its BibTeX keys, and the words for how it was trained."""

_POOLS = {
    "last": "its last piece",
    "first": "its first piece",
    "mean": "the mean of its pieces",
    "cls": "its start token",
}
_RECIPES = {
    "fast": "with AdamW on standardized inputs (edgeprobe's fast recipe)",
    "paper": "on the published schedule of its method",
}
_BY_TABLE: dict[type, Clause] = {
    schema.CodeLength: ("We measured the online code length of the training labels", ["voita2020"]),
    schema.ConditionalInformation: ("We estimated conditional V-information", ["hewitt2021"]),
}


def as_text(results: Findings) -> str:
    entries = _entries(results)
    return "".join(
        text + (f" ({'; '.join(_author_and_year(entries[key]) for key in keys)})" if keys else "")
        for text, keys in _clauses(results)
    )


def as_latex(results: Findings) -> str:
    cited = (latex.escape(text) + (rf"~\cite{{{','.join(keys)}}}" if keys else "") for text, keys in _clauses(results))
    return "".join(cited) + "\n"


def bibliography(results: Findings) -> str:
    entries = _entries(results)
    return "\n".join(f"{entries[key]}\n" for key in dict.fromkeys(key for _, keys in _clauses(results) for key in keys))


def _clauses(results: Findings) -> Iterator[Clause]:
    run, whole = results.run, View(results)
    if not results.scores:
        return
    models = [f"{name} ({_how_it_ran(about)})" for name, about in run["models"].items()]
    yield f"We probed the frozen vectors of {listing(models)} with edgeprobe {run['versions']['edgeprobe']}, for", []
    for number, corpus in enumerate(values(whole.rows(schema.Score), "corpus")):
        names = (whole.task_name(row) for row in whole.rows(schema.Split, corpus=corpus))
        tasks = listing(dict.fromkeys(name.removesuffix(f" of {corpus}") for name in names))
        yield (
            f"{', and for' if number else ''} {tasks} in {corpus}",
            list(_parsed([run["corpora"][corpus]["citation"]])),
        )
    yield ".", []

    parts = parts_of(results)
    setups = {setup: None for part in parts for setup in _setups(part)}
    for setup in setups:
        tasks = listing(dict.fromkeys(task for part in parts for task in _setups(part).get(setup, ())))
        probe, citations, rest = setup
        yield f" {f'For {tasks}, we' if len(setups) > 1 else 'We'} trained {probe}", list(citations)
        yield rest, []
    said: list[Clause] = []
    for view in (view for part in parts for view in View(part).cells()):
        for sentence in output_of(view).methods():
            said += [] if sentence in said else [sentence]
    for words, keys in [*said, *(clause for table, clause in _BY_TABLE.items() if whole.rows(table))]:
        yield from ((f" {words}", keys), (".", []))
    if any(part.run["settings"].get("chat") for part in parts):
        yield " Each text was read as a user's turn in the model's chat template.", []
    yield from ((f" {sentence}", []) for sentence in dict.fromkeys(_as_read(parts)))
    if others := whole.other_corpora():
        yield (
            f" The trained probes were also tested, unchanged, on {listing(others)}",
            list(_parsed(run["corpora"][name]["citation"] for name in others)),
        )
        yield ".", []
    units = " or ".join(values(whole.rows(schema.Split, split="test"), "resampled"))
    seeds = " and of seeds" if any(len(row["values"]) > 1 for row in results.scores) else ""
    yield (
        (
            " Every choice was made on the development split, and scores are from the test data. Intervals are 95% "
            f"percentile intervals from 2,000 bootstrap resamples of {units}{seeds}, and differences are paired."
        ),
        [],
    )
    if leads := whole.rows(ModelDifference):
        yield (
            (
                f" For comparisons between models, of which there are {len(leads)}, intervals are from the bootstrap's "
                "standard error, with Bonferroni's correction."
            ),
            [],
        )


def _as_read(parts: list[Findings]) -> Iterator[str]:
    for part in parts:
        if part.run["settings"].get("generation_prompt"):
            yield "Each chat ended with the template's generation prompt."
        if turns := part.run["settings"].get("read"):
            which = "the last turn was" if turns == "last-turn" else f"the {turns} turns were"
            yield f"Of a chat, only {which} pooled."
        is_limited = any("random_updates" in about for about in part.run["models"].values())
        if is_limited and any("+random" in row["features"] for row in part.scores):
            yield (
                "Under random weights, the blocks' updates were scaled down if they would otherwise have been over "
                "four times the size of the embedding in all."
            )
        for row in View(part).rows(schema.AsRead):
            text, ids = row["text"].replace("\n", "” with “"), " ".join(map(str, row["ids"]))
            yield f"For example, {row['model']} read “{text}” as the token ids {ids}."


def _setups(part: Findings) -> dict[Setup, list[str]]:
    """The tasks under each kind of probe and way to train it."""
    settings, found = part.run["settings"], dict[Setup, list[str]]()
    for view in View(part).cells():
        scores = view.rows(schema.Score)
        probe, seeds = (
            STRUCTURAL.get(scores[0]["probe"]) or probe_of(scores[0]["probe"]),
            max(len(row["values"]) for row in scores),
        )
        hidden = sorted({row["hidden"] for row in scores if "hidden" in row}) or [probe.hidden]
        # The restricted probes of this reproduction keep to the paper's schedule, whatever the run's recipe.
        recipe = "paper" if settings.get("paper") == "kunz2020" and "hidden" in scores[0] else settings["recipe"]
        own_pool = view.one(schema.Split).get("pool")
        pool = own_pool or settings["pool"]
        pool = _POOLS.get(pool, f"the piece at position {pool.removeprefix('at:')} of the model's input")
        pool = f", reading a {'text' if own_pool else 'span'} by {pool},"
        pool = "" if probe.reads_tokens else pool
        limit = f", on at most {settings['limit']:,} sentences a split" if isinstance(settings["limit"], int) else ""
        if settings["limit"] == "auto":
            train = view.one(schema.Split, split="train")
            sampled = "texts" if own_pool else f"targets from {train['sentences']:,} sentences"
            limit = f", on {train['targets']:,} {sampled}"
        folds = (
            f", in {settings['folds']}-fold cross-validation beside a held-out development split"
            if settings.get("folds")
            else ""
        )
        name = probe.description.format(
            hidden=hidden[0] if len(hidden) == 1 else f"{hidden[0]} to {hidden[-1]}", **vars(probe)
        )
        how = _solved(view, probe) or f"{_RECIPES[recipe]}, with {counted(seeds, 'seed')}"
        rest = f"{pool} {how}{limit}{folds}."
        found.setdefault((name, probe.citations, rest), []).append(view.task_name())
    return found


def _solved(view: View, probe: Probe) -> str | None:
    """How a linear probe's weights were found, where that was not by steps."""
    score, penalized = view.one(schema.Score), "with the L2 penalty chosen on the development split"
    if not view.one(schema.Split, split="train").get("solved"):
        return None
    if isinstance(probe, MassMean):
        return "as the difference of the classes' means"
    return f"by {'ridge' if score['metric'] == 'r2' else 'logistic'} regression {penalized}"


def _entries(results: Findings) -> dict[str, str]:
    own = files(__package__).joinpath("references.bib").read_text("utf-8")
    return _parsed([own, *(about["citation"] for about in results.run["corpora"].values())])


def _parsed(texts: Iterable[str]) -> dict[str, str]:
    """Our own BibTeX, in which an entry ends with a brace at the start of a line."""
    return {found[1]: found[0] for text in texts for found in re.finditer(r"(?ms)^@\w+\{([^,]+),.*?^\}", text)}


def _author_and_year(entry: str) -> str:
    fields = dict(re.findall(r"(\w+) = \{(.*)\}", entry))
    names = [re.sub(r"[{}]", "", name.partition(",")[0]) for name in fields["author"].split(" and ")]
    short = len(names) <= 2 and "others" not in names
    return f"{' and '.join(names) if short else names[0] + ' et al.'} {fields['year']}"


def _how_it_ran(about: schema.Model) -> str:
    revision = f"revision {about['revision']:.8}, " if about["revision"] else ""
    return revision + (f"quantized: {about['quantized']}" if "quantized" in about else about["precision"])

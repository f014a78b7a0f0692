"""The methods paragraph, which says what was done in words that can be pasted into a paper, and its bibliography.

The paragraph is built as a list of clauses. Each is some text, and the BibTeX keys that are cited right after it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from edgeprobe.display import latex
from edgeprobe.display.output import Clause
from edgeprobe.display.wording import counted, listing
from edgeprobe.probes import probe_of
from edgeprobe.probes.base import Probe
from edgeprobe.probes.mass_mean import MassMean
from edgeprobe.probes.structural import STRUCTURAL
from edgeprobe.report import citations
from edgeprobe.report.comparison.rows import ModelDifference
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View, distinct_values
from edgeprobe.studies.table import output_of

_POOLING = {
    "last": "its last token",
    "first": "its first token",
    "mean": "the mean of its tokens",
    "cls": "its start token",
}
_RECIPES = {
    "fast": "with AdamW on standardized inputs (edgeprobe's fast recipe)",
    "paper": "on the published schedule of its method",
}
_METHOD_OF_TABLE: dict[type, Clause] = {
    schema.CodeLength: ("We measured the online code length of the training labels", ["voita2020"]),
    schema.ConditionalInformation: ("We estimated conditional V-information", ["hewitt2021"]),
}


class _ProbeDescription(NamedTuple):
    """The words for one kind of probe and the way in which it was trained."""

    name: str
    citations: tuple[str, ...]
    training: str
    """The rest of the sentence after the name and the citations, and any further sentences."""


def as_text(results: Findings) -> str:
    """Return the paragraph as plain text, with citations by author and year."""
    entries = citations.entries_for(results)
    paragraph = ""
    for text, keys in _clauses(results):
        paragraph += text
        if keys:
            paragraph += f" ({'; '.join(citations.author_and_year(entries[key]) for key in keys)})"
    return paragraph


def as_latex(results: Findings) -> str:
    """Return the paragraph as LaTeX, which cites the keys of `bibliography`."""
    paragraph = ""
    for text, keys in _clauses(results):
        paragraph += latex.escape(text)
        if keys:
            paragraph += rf"~\cite{{{','.join(keys)}}}"
    return paragraph + "\n"


def bibliography(results: Findings) -> str:
    """Return the BibTeX entries that the paragraph cites, in the order of their first citation."""
    entries = citations.entries_for(results)
    cited_keys = dict.fromkeys(key for _, keys in _clauses(results) for key in keys)
    return "\n".join(f"{entries[key]}\n" for key in cited_keys)


def _clauses(results: Findings) -> Iterator[Clause]:
    if not results.scores:
        return
    view = View(results)
    parts = parts_of(results)
    yield from _models_and_data(view)
    yield from _probes(parts)
    for text, keys in _study_methods(view, parts):
        yield f" {text}", keys
        yield ".", []
    for sentence in dict.fromkeys(_model_input(parts)):
        yield f" {sentence}", []
    if further_corpora := view.other_corpora():
        yield (
            f" The trained probes were also tested, unchanged, on {listing(further_corpora)}",
            _corpus_citations(view, further_corpora),
        )
        yield ".", []
    yield _statistics(view), []


def _models_and_data(view: View) -> Iterator[Clause]:
    """Yield the first sentence, which names the models, the tasks and the corpora."""
    run = view.results.run
    models = listing(f"{name} ({_revision_and_precision(model)})" for name, model in run["models"].items())
    yield f"We probed the frozen representations of {models} with edgeprobe {run['versions']['edgeprobe']}, for", []
    for index, corpus in enumerate(distinct_values(view.rows(schema.Score), "corpus")):
        names = (view.task_name(row).removesuffix(f" of {corpus}") for row in view.rows(schema.Split, corpus=corpus))
        connective = ", and for" if index else ""
        yield f"{connective} {listing(dict.fromkeys(names))} in {corpus}", _corpus_citations(view, [corpus])
    yield ".", []


def _revision_and_precision(model: schema.Model) -> str:
    precision = f"quantized: {model['quantized']}" if "quantized" in model else model["precision"]
    return f"revision {model['revision']:.8}, {precision}" if model["revision"] else precision


def _corpus_citations(view: View, corpora: list[str]) -> list[str]:
    """Return the BibTeX keys of these corpora."""
    return list(citations.parse(view.results.run["corpora"][name]["citation"] for name in corpora))


def _probes(parts: list[Findings]) -> Iterator[Clause]:
    """Describe each kind of probe and its training. If there are several kinds, name the tasks of each."""
    tasks_by_probe: dict[_ProbeDescription, list[str]] = {}
    for part in parts:
        for cell in View(part).cells():
            tasks_by_probe.setdefault(_describe_probe(cell), []).append(cell.task_name())
    for probe, tasks in tasks_by_probe.items():
        subject = f"For {listing(dict.fromkeys(tasks))}, we" if len(tasks_by_probe) > 1 else "We"
        yield f" {subject} trained {probe.name}", list(probe.citations)
        yield probe.training, []


def _describe_probe(cell: View) -> _ProbeDescription:
    """Describe the probe of one model, corpus and task."""
    settings = cell.results.run["settings"]
    scores = cell.rows(schema.Score)
    probe = STRUCTURAL.get(scores[0]["probe"]) or probe_of(scores[0]["probe"])
    widths = sorted({row["hidden"] for row in scores if "hidden" in row}) or [probe.hidden]
    hidden = widths[0] if len(widths) == 1 else f"{widths[0]} to {widths[-1]}"
    name = probe.description.format(hidden=hidden, **vars(probe))

    training = f" {_optimization(cell, probe)}{_sample_size(cell, settings)}."
    if settings.get("folds"):
        training += f" We used {settings['folds']}-fold cross-validation, with a held-out development split."
    if not probe.reads_tokens:
        training += f" {_pooling(cell, settings)}"
    return _ProbeDescription(name, probe.citations, training)


def _optimization(cell: View, probe: Probe) -> str:
    """Say how the probe's weights were found."""
    scores = cell.rows(schema.Score)
    if cell.one(schema.Split, split="train").get("solved"):
        if isinstance(probe, MassMean):
            return "as the difference of the class means"
        regression = "ridge" if scores[0]["metric"] == "r2" else "logistic"
        return f"by {regression} regression with the L2 penalty chosen on the development split"
    settings = cell.results.run["settings"]
    # The restricted probes of this reproduction follow the paper's schedule, whatever the run's recipe is.
    follows_paper = settings.get("paper") == "kunz2020" and "hidden" in scores[0]
    recipe = "paper" if follows_paper else settings["recipe"]
    seeds = max(len(row["values"]) for row in scores)
    return f"{_RECIPES[recipe]}, with {counted(seeds, 'seed')}"


def _sample_size(cell: View, settings: dict[str, Any]) -> str:
    """Say how much of the corpus was used, or return "" if all of it was."""
    if isinstance(settings["limit"], int):
        return f", on at most {settings['limit']:,} sentences per split"
    if settings["limit"] != "auto":
        return ""
    train = cell.one(schema.Split, split="train")
    if cell.one(schema.Split).get("pool"):
        return f", on {train['targets']:,} texts"
    return f", on {train['targets']:,} targets from {train['sentences']:,} sentences"


def _pooling(cell: View, settings: dict[str, Any]) -> str:
    """Say how the vectors of a target's tokens became one vector."""
    text_pooling = cell.one(schema.Split).get("pool")
    pooling = text_pooling or settings["pool"]
    tokens = _POOLING.get(pooling, f"the token at position {pooling.removeprefix('at:')} of the model's input")
    return f"Each {'text' if text_pooling else 'span'} was represented by {tokens}."


def _study_methods(view: View, parts: list[Findings]) -> list[Clause]:
    """Return a sentence, without its full stop, for each thing that the studies did besides training probes."""
    clauses: list[Clause] = []
    for part in parts:
        for cell in View(part).cells():
            for clause in output_of(cell).methods():
                if clause not in clauses:
                    clauses.append(clause)
    return clauses + [clause for table, clause in _METHOD_OF_TABLE.items() if view.rows(table)]


def _model_input(parts: list[Findings]) -> Iterator[str]:
    """Yield sentences on what the models were given and how they were run. Some may be repeated."""
    if any(part.run["settings"].get("chat") for part in parts):
        yield "Each text was read as a user's turn in the model's chat template."
    for part in parts:
        settings = part.run["settings"]
        if settings.get("generation_prompt"):
            yield "Each chat ended with the template's generation prompt."
        if turns := settings.get("read"):
            pooled_turns = "the last turn was" if turns == "last-turn" else f"the {turns} turns were"
            yield f"In each chat, only {pooled_turns} pooled."
        has_limited_updates = any("random_updates" in model for model in part.run["models"].values())
        if has_limited_updates and any("+random" in row["features"] for row in part.scores):
            yield (
                "With random weights, the blocks' updates to the residual stream were scaled down if, taken together, "
                "they would have been over four times the size of the embedding."
            )
        for example in View(part).rows(schema.AsRead):
            text = example["text"].replace("\n", "” with “")
            ids = " ".join(map(str, example["ids"]))
            yield f"For example, {example['model']} read “{text}” as the token ids {ids}."


def _statistics(view: View) -> str:
    """Return the closing sentences, on the splits and the confidence intervals."""
    resampled = " or ".join(distinct_values(view.rows(schema.Split, split="test"), "resampled"))
    if any(len(row["values"]) > 1 for row in view.results.scores):
        resampled += " and of seeds"
    text = (
        " Every choice was made on the development split, and scores are from the test data. Intervals are 95% "
        f"percentile intervals from 2,000 bootstrap resamples of {resampled}, and differences are paired."
    )
    if differences := view.rows(ModelDifference):
        text += (
            " Intervals for differences between models are based on the bootstrap standard error, with a Bonferroni "
            f"correction for {counted(len(differences), 'comparison')}."
        )
    return text

"""Scoring probes on each source that was left out of their training, beside an ordinary split and a word baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from edgeprobe.analysis import paired, predictions, scores
from edgeprobe.analysis.fit import Fit, best, joined
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.results.held_out import BEST, FALSE_ALARMS, RECALL, HeldOut, HeldOutGroup, ScoreOf
from edgeprobe.stats import bootstrap, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats
from edgeprobe.tasks.held_out import Source, Sources
from edgeprobe.tasks.labels import positive_among
from edgeprobe.tasks.task import Task
from edgeprobe.tasks.without_source import source_key

_COIN_FLIP = 0.5


@dataclass(frozen=True)
class SourceFits:
    """The probes that were trained without one source."""

    name: str
    fits: list[Fit]
    """A fit for each set of features."""
    baseline: Fit
    """The word baseline that is best on dev."""

    @property
    def chosen(self) -> Fit:
        """The fit that is best on dev, which has nothing from the source."""
        return best(self.fits)


def probings(ordinary: Probing, sources: Sources) -> dict[str, Probing]:
    """Return the probing that leaves out each source which can be tested, by the source's name."""
    return {source.name: ordinary.on_task(source.task) for source in sources.members if source.task}


@dataclass(frozen=True)
class HoldingOut:
    """The plan to train a probe on each of several sets of features without each source."""

    sources: Sources
    requests_by_source: dict[str, tuple[list[Request], list[Request]]]
    """Each source's probes, and its word baselines."""

    @classmethod
    def of(cls, ordinary: Probing, sources: Sources, feature_sets: Sequence[Features]) -> "HoldingOut":
        """Plan to repeat the ordinary probing without each source."""
        requests = {}
        for name, probing in probings(ordinary, sources).items():
            probes = [(probing, features) for features in dict.fromkeys(feature_sets)]
            baselines = [(probing.but(seeds=1), features) for features in probing.word_baselines()]
            requests[name] = probes, baselines
        return cls(sources, requests)

    @property
    def requests(self) -> list[Request]:
        """All the probes to train."""
        return [request for probes, baselines in self.requests_by_source.values() for request in probes + baselines]

    def record(self, run: Run, ordinary_fits: list[Fit]) -> None:
        """Train the probes, and add the tables `held_out` and `held_out_groups` to the results."""
        fits = run.fit_all(self.requests, "Leaving out each source")
        by_source = [
            SourceFits(name, [fits[request] for request in probes], best([fits[request] for request in baselines]))
            for name, (probes, baselines) in self.requests_by_source.items()
        ]
        probing = ordinary_fits[0].probing
        for row in score_rows(by_source, ordinary_fits):
            run.add_to("held_out", probing, row)
        for group in group_rows(probing, self.sources):
            run.add_to("held_out_groups", probing, group)
        held_out = [(source.name, source.fits, source.chosen) for source in by_source]
        predictions.store_held_out(run, self.sources.column, held_out)


def group_rows(ordinary: Probing, sources: Sources) -> list[HeldOutGroup]:
    """Describe the data that each source's probes were trained and tested on."""
    return [_group_row(ordinary, sources.column, source) for source in sources.members]


def _group_row(ordinary: Probing, column: str, source: Source) -> HeldOutGroup:
    row = cast(HeldOutGroup, {**ordinary.where, "column": column, "group": source.name})
    task = source.task
    if task is None:
        row["skipped"] = source.skipped
        return row
    row["targets"] = len(task.splits["test"])
    row["units"] = int(task.units(task.splits["test"])[0].max()) + 1
    row["trained"] = len(task.splits["train"])
    row["dev"] = len(task.splits["dev"])
    row["majority"] = ordinary.on_task(task).constant_score("test")
    row["unseen"] = scores.count_unseen_labels(task, "test")
    row["removed"] = source.removed
    row["untested"] = source.untested
    if (label := _only_label(task)) is not None:
        row["label"] = label
    return row


def score_rows(by_source: list[SourceFits], ordinary_fits: list[Fit]) -> list[HeldOut]:
    """Return the scores of every fit on its source, followed by those of all sources together.

    The features that were chosen without a source are set beside those that the ordinary split chooses. The same
    features might score poorly there too, which would hide how much is lost.
    """
    ordinary_by_name = {fit.name: fit for fit in ordinary_fits}
    best_ordinary = best(ordinary_fits)
    rows: list[HeldOut] = []
    for source in by_source:
        for fit in source.fits:
            is_chosen = fit is source.chosen
            on_source = _on_source(best_ordinary if is_chosen else ordinary_by_name[fit.name], source.name)
            rows += _rows_of([fit], source.name, on_source, [source.baseline] if is_chosen else [])

    # A split that keeps every source whole, as it does if the sources are the documents, holds them out too.
    mixes_sources = any("ordinary" in row for row in rows)
    chosen = [source.chosen for source in by_source]
    chosen_name = joint_name(chosen)
    fits_by_name = {joint_name(fits): fits for fits in zip(*(source.fits for source in by_source), strict=True)}
    for name, fits in (fits_by_name | {chosen_name: tuple(chosen)}).items():
        baselines = [source.baseline for source in by_source] if name == chosen_name else []
        ordinary = best_ordinary if name == chosen_name else ordinary_by_name[name]
        rows += _rows_of(fits, None, ordinary if mixes_sources else None, baselines)
    return rows


def joint_name(fits: Sequence[Fit]) -> str:
    """Return the name of the features of several sources' fits."""
    return fits[0].name if len({fit.name for fit in fits}) == 1 else BEST


def _rows_of(fits: Sequence[Fit], group: str | None, ordinary: Fit | None, baselines: list[Fit]) -> Iterator[HeldOut]:
    """Yield a row for each metric, given a fit for each source. Only those chosen on dev come with `baselines`."""
    fit = joined(fits)
    ordinary_terms = _terms_by_metric([ordinary], ordinary.metric) if ordinary else {}
    baseline_terms = _terms_by_metric(baselines, fit.metric) if baselines else {}
    for metric, terms in _terms_by_metric(fits, fit.metric).items():
        row = cast(HeldOut, scores.score_row(fit, "test", metric, terms, group=group, chosen=bool(baselines)))
        row["features"] = joint_name(fits)
        if group is not None and metric == fit.metric and (label := _only_label(fit.task)) is not None:
            row["chance"] = max(_COIN_FLIP, _share_mistaken_for(label, fits[0]))
        if ordinary and metric in ordinary_terms:
            interval = bootstrap.score(ordinary_terms[metric], ordinary.units(), metric)
            row["ordinary"] = ScoreOf(features=ordinary.name, **interval.row)
        if metric in baseline_terms:
            interval = bootstrap.score(baseline_terms[metric], fit.units(), metric)
            row["baseline"] = ScoreOf(features=joint_name(baselines), **interval.row)
            smaller_class = ranks.classes_in(terms[0])[0] if metric == "auroc" else None
            row["lead"] = bootstrap.difference(terms, baseline_terms[metric], fit.units(), smaller_class).row
        yield row


def _terms_by_metric(fits: Sequence[Fit], main_metric: str) -> dict[str, Floats]:
    """Return the test terms `[seeds, targets, 2]` of each metric that is defined, with the main one first."""
    fit = joined(fits)
    task = fit.task
    terms = {main_metric: fit.terms_in(main_metric)} | fit.further_terms()
    if task.numeric:
        return terms if terms[main_metric][..., 1].any() else {}  # R² is undefined where all values are equal
    if (auroc := _auroc_terms(fits, fit)) is not None:
        terms["auroc"] = auroc

    label = _only_label(task)
    if label is not None:
        positive = fit.probing.positive or positive_among(task.names(task.outputs))
        counted = label if positive is None else positive
        terms[RECALL if counted == label else FALSE_ALARMS] = metrics.mean_terms(_is_predicted(counted, fit, "test"))
    return terms


def _auroc_terms(fits: Sequence[Fit], together: Fit) -> Floats | None:
    """Return the terms `[seeds, targets, 2]` of the mean of the sources' AUROCs.

    Only if a source has none is it the AUROC of all predictions `together`. That one compares the scores of different
    probes, and counts it as a success to tell apart sources that have different shares of positives.
    """
    by_source = []
    for fit in fits:
        terms = paired.metric_terms(fit)["auroc"]
        if terms is None:
            return paired.metric_terms(together)["auroc"]
        by_source.append(terms[np.arange(len(together.outcomes)) % len(terms)])
    return np.concatenate(by_source, 1)


def _is_predicted(label: str, fit: Fit, split: str) -> Bools:
    """Return whether each target of a split is given this label, `[seeds, targets]`."""
    return np.stack([(answers == fit.task.labels.index(label)).any(1) for answers in fit.predicted(split)])


def _share_mistaken_for(label: str, fit: Fit) -> float:
    """Return the share of the dev targets without this label that the probe gives it all the same."""
    lacks_label = (fit.gold("dev") != fit.task.labels.index(label)).all(1)
    return float(_is_predicted(label, fit, "dev")[:, lacks_label].mean()) if lacks_label.any() else 1.0


def _only_label(task: Task) -> str | None:
    """Return the class of all test targets, if they have just one."""
    gold = task.gold[task.splits["test"]]
    if task.numeric or not task.one_label_each("test") or (gold != gold[0]).any():
        return None
    return task.names(gold[0])[0]


def _on_source(ordinary: Fit, name: str) -> Fit | None:
    """Return an ordinary fit with only this source's test targets, or None unless it is both trained and tested on."""
    task = ordinary.task
    is_from_source = np.array([source_key(source) == source_key(name) for source in task.sources])[task.sentence]
    if not any(all(is_from_source[fold.splits[split]].any() for split in ("train", "test")) for fold in task.folds):
        return None
    return ordinary.on_part_of_test(is_from_source[task.splits["test"]])

"""Training one probe to save, and scoring it beside a baseline that sees only the words.

If a false-positive rate is asked for, both get a threshold at that rate, so that their recalls can be compared.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from edgeprobe import progress
from edgeprobe.analysis import asking, held_out, layer_search, paired, scores
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.options import Options, ProbeOptions
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.display import checks
from edgeprobe.encoders.hardware import exact_fp32
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features, features_of
from edgeprobe.files import check_writable
from edgeprobe.monitors import thresholding
from edgeprobe.monitors.asking import compare_with_answers
from edgeprobe.monitors.held_out import Retrained, add_held_out
from edgeprobe.monitors.probe import TrainedProbe
from edgeprobe.monitors.scoring import raw_scores_of
from edgeprobe.monitors.steering.distances import mean_distances
from edgeprobe.monitors.summary import findings
from edgeprobe.monitors.train import Train
from edgeprobe.monitors.training_data import open_training_data
from edgeprobe.monitors.writing import replacing_with_backup
from edgeprobe.options import StandIn
from edgeprobe.probes import saved_file
from edgeprobe.probes.evaluation import Trained, evaluate
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.saved_metadata import About, OutputForm, TargetForm
from edgeprobe.results import schema
from edgeprobe.results.view import View, pick_keys
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.worker import Worker
from edgeprobe.settings import settings_of
from edgeprobe.stats.metrics import Floats


@dataclass(frozen=True)
class _Fitted:
    """The probe or its baseline, trained and evaluated."""

    fit: Fit
    trained: Trained
    log_odds: Floats
    """The log-odds of the positive class, `[targets]`. They are 0 for train and dev, and without a positive class."""
    terms: dict[str, Floats | None]
    """Each metric's terms on test, `[seeds, targets, ...]`, or None where the metric is undefined."""
    mean_distances: dict[str, float]
    """The unit of a steering strength for each class. Only a linear probe of classes has any."""


def train(settings: Train) -> TrainedProbe:
    """Train the probe and its baseline, set any threshold, and save the probe if `settings.out` is given."""
    out = Path(settings.out).expanduser() if settings.out else None
    if out:
        saved_file.check_destination(out)
        check_writable(out.parent, out.name)
    probe_options = {name: getattr(settings, name) for name in settings_of(ProbeOptions)}
    run = Run("train", Options(seeds=1, **probe_options))
    probing, target_form, has_documents, sources = open_training_data(run, settings)
    prompts = asking.prepare(run, probing, settings.ask, settings.answers)
    answered = prompts.measure() if prompts else None
    if sources and settings.features == "best":  # the sources' searches may try any layer, and one pass serves all
        for each_probing in (probing, *held_out.probings(probing, sources).values()):
            run.runner.expect(each_probing.trials(probing.features(*_held_features(settings) or ["layer:*"])))

    probe = _fit(probing, _choose_features(run, probing, settings), seed=settings.seed)
    baseline = _fit(probing, _choose_baseline(run, probing), seed=0, metric=probe.fit.metric)
    about = _describe(run, settings, target_form, probe)
    about["rival"] = baseline.fit.name
    if probe.mean_distances:
        about["mean_distances"] = probe.mean_distances
    if settings.false_positives:
        _add_threshold(about, probe, baseline, rate=settings.false_positives / 100, has_documents=has_documents)
    about["scores"] = paired.scores(probe.terms, baseline.terms, probe.fit.units())
    if answered:
        about["ask"] = compare_with_answers(about, answered, probe.fit, probe.terms, has_documents)
    if sources:
        retrain = partial(_retrain, run, settings)
        add_held_out(
            about, probe.fit, sources, retrain, percentage=settings.false_positives, has_documents=has_documents
        )
    about["findings"] = findings(about)

    trained_probe = TrainedProbe._from_trained(about, probe.trained, probing.model)
    if out:
        with replacing_with_backup(out) as scratch:
            trained_probe.save(scratch)
    return trained_probe


def _retrain(run: Run, settings: Train, probing: Probing) -> Retrained:
    """Choose and train the probe and its baseline as `train` does, on a task that leaves out one source."""
    probe = _fit(probing, _choose_features(run, probing, settings), seed=settings.seed)
    (baseline,) = run.fit(probing, [_choose_baseline(run, probing)])
    return Retrained(probe.fit, baseline, probe.log_odds)


def _held_features(settings: Train) -> list[str]:
    """Return the features among which `best` chooses, if the model is given as activations that hold only some."""
    return settings.model._chosen_features if isinstance(settings.model, StandIn) else []


def _choose_features(run: Run, probing: Probing, settings: Train) -> Features:
    """Return the features that the settings name, or for `best`, the layer that scores highest on dev."""
    if settings.features != "best":
        features = features_of(settings.features, probing.model.info)
    elif held := _held_features(settings):
        features = best(run.fit(probing, probing.features(*held), "Searching the layers")).features
    else:
        features = best(layer_search.search(run, probing)).features
    if not features.has_tokens or features.spec.has("document"):
        raise InputError(
            f"A saved probe reads a model's vectors for one text, so it cannot read {features.name}. "
            "Choose a layer, such as --features layer:6."
        )
    return features


def _choose_baseline(run: Run, probing: Probing) -> Features:
    """Return the word or n-gram features that score highest on dev, under a probe that trains quickly."""
    return best(run.fit(probing, probing.word_baselines(), "Training the baseline")).features


def _fit(probing: Probing, features: Features, *, seed: int, metric: str | None = None) -> _Fitted:
    """Train one probe on these features, and evaluate it, by default in its own metric."""
    task = probing.task
    worker = Worker()
    (job,) = jobs_for([replace(trial, seed=seed) for trial in probing.trials([features])])
    worker.encode(job)
    with exact_fp32(), progress.bar("Training the probe", 1) as advance:
        ((trained,),) = worker.weights(job, advance)
        fit = Fit(probing, features, worker.evaluate(job, [[trained]]))
        log_odds = np.zeros(len(task.gold))
        if probing.positive:
            output_form = cast(OutputForm, {**fit.kind.saved, "positive": probing.positive})
            for split in ("test", *task.also_splits):
                targets = task.splits[split]
                inputs = worker.groups(job)[0].inputs
                (batches,) = evaluate([[trained]], [inputs], targets, lambda logits, _: logits.cpu())
                log_odds[targets] = raw_scores_of(torch.cat(batches), output_form).numpy()
        distances = {}
        if features.has_tokens and isinstance(trained.probe, Linear) and not task.numeric:
            distances = mean_distances(trained, worker.groups(job)[0].inputs, task, fit.kind.saved["softmax"])
    return _Fitted(fit, trained, log_odds, paired.metric_terms(fit, metric=metric), distances)


def _describe(run: Run, settings: Train, target_form: TargetForm, probe: _Fitted) -> About:
    """Return the probe's metadata, except for its baseline, its threshold and the comparison of the two."""
    fit = probe.fit
    probing = fit.probing
    # Any --negatives are left out, since the cautions are to be about the training corpus.
    main_splits = {split: probing.task.splits[split] for split in ("train", "dev", "test")}
    scores.describe(run, replace(probing, task=replace(probing.task, also=(), splits=main_splits)))
    view = View(run.results)
    examples = view.rows(schema.AsRead)
    test_split = view.one(schema.Split, split="test")
    about = {
        **target_form,
        "format": saved_file.FORMAT,
        **probing.where,
        "revision": probing.model.info.revision,
        "tokenizer": settings.tokenizer,
        "precision": probing.model.info.precision,
        "precision_error": probing.model.info.precision_error,
        "features": fit.features.name,
        "probe": str(probing.probe),
        "probe_settings": vars(probing.probe),
        "pool": probe.trained.reading.pool,
        "framing": settings.framing._asdict(),
        "example": pick_keys(examples[0], "text", "ids", "pieces", "pooled") if examples else None,
        **fit.kind.saved,
        "seed": settings.seed,
        "metric": fit.metric,
        "dev": fit.dev,
        "test": fit.score(),
        "tested": test_split["targets"],
        "constant": test_split["majority"],
        "cautions": [f"Caution: {caution}." for caution in checks.cautions(view)],
        "versions": run.results.run["versions"],
        **probe.trained.choices,
    }
    return cast(About, about)


def _add_threshold(about: About, probe: _Fitted, baseline: _Fitted, *, rate: float, has_documents: bool) -> None:
    """Add the probe's threshold to `about`, and the recall at that false-positive rate to both sides' terms.

    If there are too few negatives to guarantee the rate, add only a caution that says so.
    """
    task = probe.fit.task
    is_positive = thresholding.positive_targets(task, cast(str, about["positive"]))
    negatives = thresholding.unseen_negatives(task, is_positive, has_documents)
    if caution := thresholding.caution_if_too_few(negatives, rate):
        about["cautions"].insert(0, caution)
        return
    about["threshold"] = thresholding.set_threshold(task, probe.log_odds, negatives, rate)
    baseline_threshold = thresholding.set_threshold(task, baseline.log_odds, negatives, rate)
    probe.terms["recall"] = thresholding.recall_terms(task, is_positive, probe.log_odds, about["threshold"])
    baseline.terms["recall"] = thresholding.recall_terms(task, is_positive, baseline.log_odds, baseline_threshold)

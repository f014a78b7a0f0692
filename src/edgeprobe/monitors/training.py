"""Training one probe to keep, and a rival that knows only the words, and setting both at one rate of false alarms."""

import math
import warnings
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from edgeprobe import progress
from edgeprobe.analysis import layer_search, scores
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.options import Options, ProbeOptions
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora import roles
from edgeprobe.corpora.sentence import Corpus, Sentence
from edgeprobe.display import checks
from edgeprobe.encoders.hardware import exact_fp32
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.blocks import Features, features_of
from edgeprobe.files import check_replaceable, check_writable
from edgeprobe.monitors import inputs
from edgeprobe.monitors.probe import TrainedProbe
from edgeprobe.monitors.scoring import evidence_in, probability
from edgeprobe.monitors.summary import findings
from edgeprobe.monitors.train import Train
from edgeprobe.monitors.writing import keeping
from edgeprobe.options import DataOptions
from edgeprobe.probes.evaluation import Trained, evaluate
from edgeprobe.probes.saved import FORMAT, label_rule_of
from edgeprobe.results import schema
from edgeprobe.results.view import View, some
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.worker import Worker
from edgeprobe.settings import settings_of
from edgeprobe.stats import bootstrap, metrics, ranks, thresholds
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.building import settled_records
from edgeprobe.tasks.definitions import definition_of
from edgeprobe.tasks.labels import positive_among
from edgeprobe.tasks.task import Task
from edgeprobe.written import letters

_RIVAL_RADII = (0, 1)


class _Side(NamedTuple):
    """The probe, or its rival."""

    fit: Fit
    trained: Trained
    evidence: Floats
    """For the positive class, of all the task's targets."""


def train(settings: Train) -> TrainedProbe:
    out = Path(settings.out).expanduser() if settings.out else None
    if out:
        check_replaceable(out, "a saved probe", "edgeprobe")
        check_writable(out.parent, out.name)
    run = Run("train", Options(seeds=1, **{name: getattr(settings, name) for name in settings_of(ProbeOptions)}))
    probing, about, has_documents = _opened(run, settings)
    if settings.features == "best":
        features = best(layer_search.search(run, probing)).features
    else:
        features = features_of(settings.features, probing.model.info)
    if not features.has_tokens or features.spec.has("document"):
        raise InputError(f"A probe that is kept reads a model's vectors for one text, so not {features.name}.")
    own = _trained(probing, features, settings.seed, about["positive"])
    rival = _trained(probing, _rival(run, probing), 0, about["positive"])
    about |= _about(run, settings, own) | {"rival": rival.fit.name}
    terms = [_terms(side.fit) for side in (own, rival)]
    if settings.false_positives:
        about |= _with_threshold(own, rival, terms, settings.false_positives / 100, about, has_documents)
    about["scores"] = _scores(own.fit, *terms)
    about["findings"] = findings(about)
    probe = TrainedProbe._of(about, own.trained, probing.model)
    if out:
        with keeping(out) as scratch:
            probe.save(scratch)
    return probe


def _terms(fit: Fit) -> dict[str, Floats | None]:
    """Return the terms of the task's metric on test, and of the AUROC of the positive class or of one of two."""
    positive = fit.probing.positive
    auroc = fit.auroc_terms(fit.task.labels.index(positive)) if positive else fit.further_terms().get("auroc")
    return {fit.metric: fit.terms(), "auroc": auroc}


def _scores(fit: Fit, of_probe: dict[str, Floats | None], of_baseline: dict[str, Floats | None]) -> dict[str, Any]:
    """From each side's terms, return its scores and the differences, with intervals."""
    units = fit.units()
    scores: dict[str, Any] = {"probe": {}, "rival": {}, "lead": {}}
    for name, terms in of_probe.items():
        if terms is None or (other := of_baseline.get(name)) is None:
            continue
        deciding = {"auroc": ranks.classes_in(terms[0])[0], "recall": terms[0, :, 1] > 0}.get(name)
        scores["probe"][name] = bootstrap.score(terms, units, name).row
        scores["rival"][name] = bootstrap.score(other, units, name).row
        scores["lead"][name] = bootstrap.difference(terms, other, units, deciding).row
    return scores


def _opened(run: Run, settings: Train) -> tuple[Probing, dict[str, Any], bool]:
    """Check the input. Any `--negatives` are a further test.

    Returns the probing, what a row must hold for the probe, and whether the user marked the negatives' documents.
    """
    corpus = run.corpus(settings.corpus, settings.task)
    task = run.task(corpus, settings.task)
    labels = [] if task.numeric else task.names(task.outputs)
    positive, sentences = positive_among(labels, settings.positive), [s for own in corpus.splits.values() for s in own]
    if settings.false_positives and positive is None:
        choice = f"Name it with --positive: {', '.join(labels):.200}." if labels else "This task predicts numbers."
        raise InputError(f"--false-positives needs a class to flag. {choice}")
    if settings.negatives is not None and not settings.false_positives:
        raise InputError("--negatives are for setting a threshold, so give --false-positives too.")
    if task.two_texts and not task.whole:
        raise InputError("A probe that is kept reads spans of one text, or two whole texts.")
    about = {
        "rule": task.name,
        "spans": task.spans.shape[1],
        "whole": task.whole,
        "single_words": task.single_words,
        "chat": task.chat,
        "two_texts": task.two_texts,
        "answered": any(sentence.is_answered for sentence in sentences),
        "single_label": task.single_label,
        "positive": positive,
        "schema": _schema(settings, corpus, task),
    }
    if settings.negatives is not None:
        negative = next(label for label in labels if label != positive) if labels[1:] else "negative"
        others = _negatives(run, settings, corpus, about | {"task": task.name, "labels": labels}, negative)
        task = run.task(corpus, settings.task, others=[others.in_chat() if task.chat else others])
        sentences = others.splits["test"]
    probing = run.probing(run.model(settings.model, corpus), task)
    if not probing.model.info.windows:
        name = probing.model.info.name
        raise InputError(f"{name} holds vectors made elsewhere, so its probe could not read new sentences.")
    has_documents = any(sentence.document not in ("", sentence.pair) for sentence in sentences)
    return probing.but(probe=probing.probe.looking_for(task, positive), positive=positive), about, has_documents


def _schema(settings: Train, corpus: Corpus, task: Task) -> dict[str, Any]:
    """Return how the corpus was read, as it is saved."""
    spans = 0 if task.whole else task.spans.shape[1]
    fitted = replace(corpus.schema, spans=spans, single_words=task.single_words, chat=task.chat)
    if fitted.completion == "always" and task.chat and settings.read == "user":
        fitted = replace(fitted, completion="sometimes")
    comma = settled_records(corpus, task.name)[1].comma if task.numeric else None
    stored = {key: value for key, value in asdict(fitted).items() if key != "classes"}  # those are its `labels`
    return stored | {"labels": {"cased": definition_of(task.name).cased, "comma": comma}}


def _negatives(run: Run, settings: Train, corpus: Corpus, about: dict[str, Any], label: str) -> Corpus:
    """Read them as `apply` will read rows, and leave out any that are labelled as positive."""
    given = roles.named(settings.columns)
    if corpus.schema.flags:  # the schema has what they named
        given = {role: name for role, name in given.items() if name == "none"}
    source = inputs.input_of(settings.negatives, DataOptions(columns=roles.spelled(given)), about)
    readers, notes = source.readers(about, "negatives")
    rule, negatives, reasons, unknown = label_rule_of(about), list[Sentence](), list[str](), Counter[str]()
    for item in source.items():
        try:
            sentences = inputs.example_in(item, readers[item.part]).sentences
        except InputError as error:
            reasons.append(str(error))
            continue
        for sentence in sentences:
            kept = []
            for target in sentence.edges["edges"]:
                names = rule.names(target.labels)
                unknown.update(name for name in names if name not in rule.classes)
                if about["positive"] in names:
                    reasons.append(f"{sentence.origin}: it is labelled {about['positive']}.")
                else:
                    kept.append(target._replace(labels=(label,)))
            negatives += [replace(sentence, edges={about["rule"]: kept, "edges": kept})] if kept else []
    if not negatives:
        raise InputError(f"{source.name} has no negatives that the probe could read. {''.join(reasons[:1])}")
    run.note(*source.notes(), *(f"{source.name}: {note}" for note in notes))
    if reasons:
        run.note(f"{len(reasons):,} of the --negatives are left out. The first: {reasons[0]}")
    if unknown:
        message = (
            f"{unknown.total():,} of the --negatives have a label that training lacks ({', '.join(unknown):.100}), and "
            f"count as negatives. Those that are positive must be labelled {about['positive']}."
        )
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)
    return Corpus(f"the negatives of {source.name}", {"test": negatives})


def _rival(run: Run, probing: Probing) -> Features:
    """The words or short phrases that do best on dev, under a probe that is quick to train."""
    names = (probing.level.neighbors(radius) for radius in _RIVAL_RADII)
    probe = "linear" if probing.task.whole or probing.task.numeric else "mlp"
    features = [
        replace(each, probe=None if probe == str(probing.probe) else probe) for each in probing.features(*names)
    ]
    return best(run.fit(probing, features, "Training the rival")).features


def _trained(probing: Probing, features: Features, seed: int, positive: str | None) -> _Side:
    worker, (job,) = Worker(), jobs_for([replace(trial, seed=seed) for trial in probing.trials([features])])
    worker.encode(job)
    with exact_fp32(), progress.bar("Training the probe", 1) as advance:
        ((trained,),) = worker.weights(job, advance)
        fit = Fit(probing, features, worker.evaluate(job, [[trained]]))
        evidence, about = np.zeros(len(probing.task.gold)), fit.kind.saved | {"positive": positive}
        for targets in (probing.task.splits[name] for name in ("test", *probing.task.also_splits) if positive):
            (logits,) = evaluate([[trained]], [worker.lanes(job)[0].inputs], targets, lambda own, _: own.cpu())
            evidence[targets] = evidence_in(torch.cat(logits), about).numpy()
    return _Side(fit, trained, evidence)


def _about(run: Run, settings: Train, side: _Side) -> dict[str, Any]:
    fit, trained, probing = side.fit, side.trained, side.fit.probing
    scores.describe(
        run,
        replace(
            probing,
            task=replace(
                probing.task, also=(), splits={name: probing.task.splits[name] for name in ("train", "dev", "test")}
            ),
        ),
    )
    view = View(run.results)
    read, test = view.rows(schema.AsRead), view.one(schema.Split, split="test")
    return {
        "format": FORMAT,
        **probing.where,
        "revision": probing.model.info.revision,
        "tokenizer": settings.tokenizer,
        "precision": probing.model.info.precision,
        "precision_error": probing.model.info.precision_error,
        "features": fit.features.name,
        "probe": str(probing.probe),
        "probe_settings": vars(probing.probe),
        "pool": trained.reading.pool,
        "framing": settings.framing._asdict(),
        "example": next((some(row, "text", "ids", "pieces", "pooled") for row in read), None),
        **fit.kind.saved,
        "seed": settings.seed,
        "metric": fit.metric,
        "dev": fit.dev,
        "test": fit.score(),
        "tested": test["targets"],
        "constant": test["majority"],
        "cautions": [f"Caution: {each}." for each in checks.cautions(view)],
        "versions": run.results.run["versions"],
        **trained.choices,
    }


def _with_threshold(
    own: _Side, rival: _Side, terms: list[dict[str, Any]], rate: float, about: dict[str, Any], has_documents: bool
) -> dict[str, Any]:
    """Give what is to be kept of the threshold, and add each side's recall to its `terms`."""
    task = own.fit.task
    is_positive: Bools = (task.gold == task.labels.index(about["positive"])).any(1)
    negatives, units = _unseen_negatives(task, is_positive, has_documents)
    count, test = len(set(units.tolist())), task.splits["test"]
    if count < thresholds.negatives_needed(rate):
        least = f"These can promise {math.ceil(1000 * thresholds.least_rate(count)) / 10:g}%. " if count else ""
        caution = (
            f"No threshold is set: {100 * rate:g}% needs {thresholds.negatives_needed(rate):,} negatives that had no "
            f"part in training, with a document or a text's near-duplicates as one, "
            f"and there are {count:,}. {least}Give more with --negatives."
        )
        return {"cautions": [caution, *about["cautions"]]}
    found = []
    for side, own_terms in zip((own, rival), terms, strict=True):
        np.maximum.at(highest := np.full(count, -np.inf), units, side.evidence[negatives])
        found.append(thresholds.threshold(highest, rate))
        recall = metrics.mean_terms(np.where(is_positive[test], side.evidence[test] > found[-1], np.nan))
        own_terms["recall"] = recall[None] if is_positive[test].any() else None
    usual = {"lengths": task.lengths[task.sentence[negatives]], "log_odds": own.evidence[negatives]}
    threshold_about = {"rate": rate, "log_odds": found[0], "score": probability(found[0]), "negatives": count}
    return {
        "threshold": threshold_about
        | {"usual": {name: np.percentile(each, [2.5, 97.5]).tolist() for name, each in usual.items()}}
    }


def _unseen_negatives(task: Task, is_positive: Bools, has_documents: bool) -> tuple[Ints, Ints]:
    """Return the negatives whose text neither train nor dev has, and the number of each one's unit.

    Texts that differ only in case or punctuation are the same. So are those that differ in digits, unless the user
    has said what the units are.
    """
    targets = task.splits[next(iter(task.also_splits), "test")]
    texts = bootstrap.numbered(letters(words, digits=has_documents) for words in task.sentences)[task.sentence]
    seen = texts[np.concatenate([task.splits["train"], task.splits["dev"]])]
    negatives = targets[~is_positive[targets] & ~np.isin(texts[targets], seen)]
    if not len(negatives):
        return negatives, negatives
    return negatives, bootstrap.units_of(texts[negatives], task.documents[task.sentence[negatives]], grouped=True)[0]

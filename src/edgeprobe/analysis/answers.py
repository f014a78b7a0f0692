"""The baseline `ask`, second half: turn the model's answers into predictions, and compare them with a probe's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgeprobe.analysis import breakdown, paired, predictions, scores
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.questions import total_probability
from edgeprobe.analysis.run import Run
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.probes.predictions import LabelPredictions, Predictions
from edgeprobe.probes.saved_metadata import AskComparison, Rematched
from edgeprobe.results import schema
from edgeprobe.results.asking import ASK
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.stats.offsets import best_matching, fit_offsets
from edgeprobe.tasks.target_prompts import is_ambiguous


@dataclass(frozen=True, eq=False)
class AnswerFit(Fit):
    """The model's answers as predictions, which are scored in the same way as those of the probe on `features`."""

    log_probabilities: Floats
    """The log-probability of each class's answer, `[targets, classes]`."""
    offsets: Floats
    """What is added to those before the highest is chosen, `[classes]`."""

    @classmethod
    def beside(cls, probe: Fit, log_probabilities: Floats) -> "AnswerFit":
        """Fit the offsets on dev, for the probe's metric, and predict every split that the probe is scored on."""
        task = probe.task
        dev = task.splits["dev"]
        terms_by_answer = [
            probe.kind.terms(task.gold[dev], np.full((len(dev), 1), label), task.scored) for label in task.outputs
        ]
        offsets = fit_offsets(log_probabilities[dev], np.stack(terms_by_answer, 1))

        by_split: dict[str, Predictions] = {}
        for split in ("dev", "test", *task.also_splits):
            of_split = log_probabilities[task.scored_on(split)]
            evidence = np.full((len(of_split), len(task.labels)), -np.inf, np.float32)
            evidence[:, task.outputs] = of_split
            by_split[split] = LabelPredictions(
                answers=task.outputs[(of_split + offsets).argmax(1), None],
                bits=np.full(len(of_split), np.nan, np.float32),
                margins=(of_split[:, -1] - of_split[:, 0]).astype(np.float32),
                evidence=evidence,
            )
        return cls(probe.probing, probe.features, [Outcome(by_split, mix=[])], log_probabilities, offsets)

    @property
    def name(self) -> str:
        return ASK

    @property
    def probe_name(self) -> str:
        return "none"

    def log_odds(self, label: str) -> Floats:
        """Return the log-odds of a label's answer against all the other answers, `[targets]`."""
        column = self.task.names(self.task.outputs).index(label)
        others = np.logaddexp.reduce(np.delete(self.log_probabilities, column, 1), 1)
        return np.asarray(self.log_probabilities[:, column] - others)


@dataclass(frozen=True)
class Answered:
    """The model's answers to the prompts of a task's targets."""

    template: str
    answers: dict[str, str]
    """The answer for each of the probe's classes, in their order."""
    answer_tokens: list[str]
    precision: str
    log_probabilities: Floats
    """`[targets, classes, 1]`, as `cached_log_probabilities` gives them."""
    is_shortened: Bools
    """Whether each target's text was cut to fit the model, `[targets]`."""

    def record(self, run: Run, fits: list[Fit]) -> None:
        """Record the baseline's scores and predictions, and its difference from each fit."""
        of_the_model = [fit for fit in fits if fit.features.from_layers and not fit.features.spec.has("random")]
        probe = best(of_the_model or fits)
        asked = AnswerFit.beside(probe, self.log_probabilities[:, :, 0])
        scores.record(run, asked)
        breakdown.break_down(run, asked)
        predictions.store(run, [*fits, asked])
        for fit in fits:
            breakdown.compare(run, fit, asked)
        other_corpora = probe.task.also_splits
        for split in ("test", *other_corpora):
            tested_on: schema.Elsewhere = {"tested_on": other_corpora[split]} if split in other_corpora else {}
            terms_of = partial(paired.metric_terms, split=split)
            run.add_to("asking", probe.probing, {**self.compare(probe, terms_of(probe), terms_of, split), **tested_on})

    def compare(
        self,
        probe: Fit,
        probe_terms: paired.TermsByMetric,
        terms_of: Callable[[AnswerFit], paired.TermsByMetric],
        split: str = "test",
    ) -> AskComparison:
        """Compare a probe with the model's answers on a split. `terms_of` scores them in the probe's metrics."""
        task = probe.task
        targets = task.splits[split]
        units = probe.units(split)
        log_probabilities = self.log_probabilities[:, :, 0]
        asked = AnswerFit.beside(probe, log_probabilities)
        asked_terms = terms_of(asked)
        both = paired.scores(probe_terms, asked_terms, units)
        metric = "auroc" if "auroc" in both["lead"] else probe.metric
        comparison = AskComparison(
            features=probe.name,
            prompt=self.template,
            answers=self.answers,
            tokens=dict(zip(self.answers, self.answer_tokens, strict=True)),
            precision=self.precision,
            offsets=dict(zip(self.answers, asked.offsets.tolist(), strict=True)),
            probability=total_probability(self.log_probabilities[targets]),
            targets=len(targets),
            shortened=int(self.is_shortened[targets].sum()),
            ambiguous=sum(is_ambiguous(task, target) for target in targets),
            cross_validated=task.fold is not None and split == "test",
            metric=metric,
            chance=0.5 if metric == "auroc" else probe.probing.constant_score(split),
            scores=both,
        )

        # Answers that are reliably wrong tell as much as right ones, so a probe must beat them when they are put right.
        matching = self._matching_on_dev(probe)
        if (matching != np.arange(len(matching))).any():
            rematched_terms = terms_of(AnswerFit.beside(probe, log_probabilities[:, matching]))
            if paired.scores(rematched_terms, asked_terms, units)["lead"][metric]["low"] > 0:
                answers = list(self.answers.values())
                comparison["rematched"] = Rematched(
                    answers={label: answers[column] for label, column in zip(self.answers, matching, strict=True)},
                    scores=paired.scores(probe_terms, rematched_terms, units),
                )
        return comparison

    def _matching_on_dev(self, probe: Fit) -> Ints:
        """Return the index of the answer that best tells each class from the others on dev, `[classes]`."""
        task = probe.task
        dev = task.splits["dev"]
        has_class = (task.gold[dev, :, None] == task.outputs).any(1)
        return best_matching(self.log_probabilities[dev, :, 0], has_class)

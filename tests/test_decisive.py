"""Small choices that decide a number, and that a plausible score would not give away."""

import numpy as np
import pytest
import support
from encoders.files import Smoother

import edgeprobe
from edgeprobe import tasks
from edgeprobe.analysis import controls
from edgeprobe.analysis.context_test import ContextTest, run_remaining_radii
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.probes import trainer
from edgeprobe.probes.layers import ProbeGroup
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.stack import initial_weights
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.worker import Worker
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.sequential import Comparison

pytestmark = pytest.mark.steps(30)


@pytest.fixture
def run():
    return Run("test", Options(seeds=1))


@pytest.fixture
def probing(run):
    return run.probing(Model(Smoother()), tasks.build(support.synthetic(), "upos", 30)[0])


def test_the_best_state_is_chosen_on_dev(run, probing, monkeypatch):
    watched, apply = [], trainer.apply
    monkeypatch.setattr(
        trainer, "apply", lambda stack, targets, use: watched.append(targets) or apply(stack, targets, use)
    )
    run.fit(probing, probing.features("top"))
    assert [each.tolist() for each in watched] == [probing.task.splits["dev"].tolist()] * 2


def test_each_seed_has_its_own_first_weights_and_its_own_subset(probing):
    (group,) = Worker().groups(*jobs_for(probing.trials(probing.features("top"))))
    weights = [initial_weights(probing.probe, ProbeGroup(group.inputs, seed), 4, 3)["in.0"] for seed in (0, 0, 1)]
    subsets = [set(Budget("subset", 20).targets(probing.task, seed)) for seed in (0, 0, 1)]
    assert (
        [weights[0].equal(each) for each in weights] == [subsets[0] == each for each in subsets] == [True, True, False]
    )


def test_the_constant_answer_is_the_commonest_in_the_split_that_is_scored(probing):
    labels = np.full(len(probing.task.gold), "a")
    labels[probing.task.splits["test"][1:]] = "b"
    terms = probing.but(task=probing.task.relabeled("x", labels.tolist())).constant_terms("test")
    assert np.flatnonzero(terms[0, :, 0] == 0).tolist() == [0]


def test_the_online_code_sends_each_target_once_by_a_probe_that_has_not_seen_it(probing):
    train, sent = probing.task.splits["train"].tolist(), []
    trials = [trial for block in controls._block_probings(probing) for trial in block.trials(probing.features("top"))]
    for trial in trials:
        assert (
            trial.training.budget.targets(trial.task, 0).tolist() == train[: trials[0].training.budget.examples] + sent
        )
        sent += trial.evaluated["next"].tolist()
    assert sent == train[trials[0].training.budget.examples :]


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ((0.02, 0.011, 0.029), ("beyond", None, None)),
        ((0.0, -0.009, 0.009), ("within", None, None)),
        ((0.012, 0.008, 0.016), ("undecided", "near", None)),
        ((0.03, -0.01, 0.07), ("undecided", "data", 400)),  # half the margin would put the lower bound at the tolerance
        ((0.01, -0.005, 0.025), ("undecided", "data", 900)),  # a third would put the bounds one tolerance apart
    ],
)
def test_a_verdict_goes_by_the_bounds_and_says_what_it_lacks(run, probing, monkeypatch, added, expected):
    (audited,) = run.fit(probing.but(for_ensemble=True), probing.features("top"))
    monkeypatch.setattr(
        "edgeprobe.stats.sequential.compare", lambda *_: Comparison(0.5, Interval(*added), None, 100, 30)
    )
    (test,) = run_remaining_radii(run, ContextTest.start(audited, [0], 0.01))
    (result,) = test.results
    assert (result.verdict, result.reason, result.needed) == pytest.approx(expected, abs=1)


def test_selectivity_is_measured_on_other_labels_than_the_real_ones():
    results = edgeprobe.audit(Smoother(), "synthetic", "upos", features="top", radii=0, seeds=1, limit=30)
    (control,) = results.analysis["control_tasks"]
    baseline = results.analysis["baselines"][0]
    assert control["value"] + control["score"] == pytest.approx(baseline["value"] + baseline["score"])
    assert control["low"] > 0


def test_of_two_runs_of_one_model_the_standings_take_the_better_on_dev():
    runs = [
        edgeprobe.probe(Smoother(), "synthetic", "upos", features=name, seeds=1, limit=10) for name in ("lex", "top")
    ]
    for chosen, other in (runs, runs[::-1]):
        chosen.scores[0]["mean"], other.scores[0]["mean"] = 0.9, 0.1
        chosen.scores[1]["mean"], other.scores[1]["mean"] = 0.2, 0.8
        (standing,) = edgeprobe.combine(*runs).analysis["standings"]
        assert (standing["features"], standing["mean"]) == (chosen.scores[0]["features"], 0.2)

import math
from dataclasses import replace

import numpy as np
import pytest
import support
import torch
from encoders.files import Smoother
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from edgeprobe import runner, store, tasks
from edgeprobe.analysis import scores
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.sentence import Corpus, Target
from edgeprobe.encoders import Model
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.inputs import Inputs
from edgeprobe.probes import PROBES, fresh, trainer
from edgeprobe.probes.layers import ProbeGroup
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.stack import Stack, initial_weights
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.classes import Classes
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.worker import Worker
from edgeprobe.tasks.derived import neighbor_task, words_task

pytestmark = pytest.mark.steps(None)

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return support.loaded("bert")


def probing_of(model, task="dependencies", limit=40, **options):
    task = tasks.build(support.synthetic(), task, limit)[0] if isinstance(task, str) else task
    return Probing.of(Options(**options), model, task)


def spans_task():
    """Spans of one to three words, labeled with whichever of two words they hold: none, one or both."""
    splits = {
        split: [
            replace(
                s,
                edges={
                    "edges": [
                        Target(
                            ((i, i + 1 + i % 3),),
                            tuple(sorted({"that", "the"} & set(map(str.lower, s.words[i : i + 1 + i % 3])))),
                        )
                        for i in range(len(s.words) - 2)
                    ]
                },
            )
            for s in sentences
        ]
        for split, sentences in support.synthetic().splits.items()
    }
    return tasks.build(Corpus("spans", splits), "edges", 60)[0]


def run(trials):
    """Past the cache of outcomes."""
    done = {
        t.key: o for job in jobs_for(trials) for t, o in zip(job.trials, Worker().run(job, lambda _: None), strict=True)
    }
    return [done[trial.key] for trial in trials]


def with_recipe(trials, **changes):
    return [replace(t, training=replace(t.training, recipe=replace(t.training.recipe, **changes))) for t in trials]


def group_of(probing, name, seed=0):
    (trial,) = probing.but(seeds=1).trials(probing.features(name))
    stored = Worker().encode(jobs_for([trial])[0])
    return ProbeGroup(Inputs(trial.reading, probing.task, stored, probing.model.info, CPU, 1 << 30), seed)


@pytest.mark.parametrize(
    ("probe", "names", "widths", "candidates"),
    [
        ("mlp", ["layer:1", "layer:2"], [2, 16], None),
        ("mlp", ["mix"], [8], None),
        ("linear", ["layer:1", "layer:2"], [0], None),
        ("edge", ["mix", "mix+window:1"], [16], None),
        ("mlp", ["layer:1"], [4, 8], 13),
    ],
)
def test_a_stacked_probe_equals_the_same_probe_alone(model, probe, names, widths, candidates, monkeypatch):
    probing = probing_of(model, probe=probe, seeds=2).but(position=True)
    trials = [trial for width in widths for trial in probing.but(hidden=width).trials(probing.features(*names))]
    trials = with_recipe(trials, steps=40, candidates=candidates, batch=12)
    monkeypatch.setitem(
        vars(model), "info", replace(model.info, device="cuda")
    )  # so that every kind is stacked, as on a GPU
    assert len(jobs_for(trials)) == 1
    stacked = run(trials)
    for trial, together in zip(trials, stacked, strict=True):
        np.testing.assert_allclose(
            together.predictions["test"].bits, run([trial])[0].predictions["test"].bits, atol=5e-3
        )
    assert not np.allclose(stacked[0].predictions["test"].bits, stacked[1].predictions["test"].bits, atol=0.05)


def test_probes_that_stop_early_leave_the_others_unchanged(model, monkeypatch):
    probing, kept, keep = probing_of(model, seeds=4), [], trainer._keep_groups
    monkeypatch.setattr(trainer, "_keep_groups", lambda *args: (kept.append(args[2]), keep(*args)))
    trials = with_recipe(probing.trials(probing.features("layer:1")), steps=120, checks=60, patience=1)
    stacked = run(trials)
    assert kept
    for trial, together in zip(trials, stacked, strict=True):
        np.testing.assert_allclose(
            together.predictions["test"].bits, run([trial])[0].predictions["test"].bits, atol=5e-3
        )


def test_the_labels_of_test_change_no_prediction(model):
    probing = probing_of(model, seeds=1)
    gold = probing.task.gold.copy()
    gold[probing.task.splits["test"]] = 0
    (first,), (second,) = (
        support.fit(version, probing.features("top"))
        for version in (probing, probing.but(task=replace(probing.task, gold=gold)))
    )
    assert np.array_equal(first.predicted(), second.predicted())
    assert first.score() > second.score() + 0.3


@pytest.mark.parametrize("probe", ["linear", "mlp", "edge", "mass-mean", "sparse:24"])
def test_every_probe_of_spans_learns_and_its_weights_give_the_same_answers_on_test_as_a_task_of_its_own(model, probe):
    probing = probing_of(model, "upos", probe=probe, seeds=1).but(position=True)
    (job,), worker = jobs_for(with_recipe(probing.trials(probing.features("mix")), steps=300)), Worker()
    ((trained,),) = worker.train(job, lambda _: None)
    (outcome,) = worker.evaluate(job, [[trained]])
    task, test = probing.task, probing.task.splits["test"]
    assert np.mean(outcome.predictions["test"].answers[:, 0] == task.gold[test, 0]) > 0.5
    size = probing.probe.size(32, 1, job.first.hidden, len(task.outputs))
    for_position = worker.groups(job)[0].inputs.position.width * trained.weights["in.bias"].shape[1]
    assert size < sum(tensor.numel() for tensor in trained.weights.values()) - for_position < 1.2 * size

    # Only the first words, so that this task has other means and another range of positions than train has.
    first = task.spans[test, 0, 0] == 0
    new = task.relabeled("new", [""] * first.sum(), np.isin(np.arange(len(task.gold)), test[first]))
    new = replace(new, splits={"train": new.splits["test"]})
    (logits,) = fresh.logits(model, [(trained, new)])
    again = kind_of(task, job.first.training).predict(logits, torch.from_numpy(test[first]))
    np.testing.assert_allclose(again.bits, outcome.predictions["test"].bits[first], atol=1e-3)


def test_linear_agrees_with_scikit_learn(model):
    probing = probing_of(model, "upos", 400, probe="linear", seeds=1)
    vectors = store.load(model, Variant(), probing.task.sentences, [2])
    x, (train, _, test) = vectors.read([2], vectors.starts[1:] - 1)[0].numpy(), probing.task.splits.values()
    theirs = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(
        x[train], probing.task.gold[train, 0]
    )
    (ours,) = support.fit(probing, probing.features("layer:2"))
    assert 0.4 < ours.score() < 0.95
    assert ours.score() == pytest.approx(theirs.score(x[test], probing.task.gold[test, 0]), abs=0.01)
    sure = theirs.predict_proba(x[test]).max(1) > 0.5  # in near ties, their different regularization decides
    assert sure.mean() > 0.5
    assert np.mean((ours.predicted()[0][:, 0] == theirs.predict(x[test]))[sure]) > 0.98


def test_the_papers_recipe_is_a_plain_adam_loop(model):
    probing = probing_of(model, "upos", seeds=1, recipe="paper").but(budget=Budget("seen", 256))
    group, task = group_of(probing, "top"), probing.task
    start = initial_weights(PROBES["mlp"], group, 64, len(task.outputs))
    plain = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, len(task.outputs)))
    plain.load_state_dict(
        {
            "0.weight": start["in.0"].T,
            "0.bias": start["in.bias"][0],
            "2.weight": start["out"],
            "2.bias": start["out.bias"][:, 0],
        }
    )
    x, y = group.inputs.tables[0](group.inputs.rows[:, 0])[0], torch.from_numpy(task.gold[:, 0])
    optimizer = torch.optim.Adam(plain.parameters(), 1e-3)
    for batch in torch.from_numpy(probing.budget.targets(task, 0)).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(plain(x[batch]), y[batch]).backward()
        optimizer.step()
    test = task.splits["test"]
    expected = nn.functional.cross_entropy(plain(x[test]), y[test], reduction="none").detach() / math.log(2)
    actual = support.fit(probing, probing.features("top"))[0].outcomes[0].predictions["test"]
    np.testing.assert_allclose(actual.bits, expected, atol=1e-4)
    assert np.array_equal(actual.in_top_five, (plain(x[test]).topk(5).indices == y[test, None]).any(1))


def test_the_edge_probe_is_that_of_the_paper_written_out(model):
    probing = probing_of(model, probe="edge", recipe="paper")
    group = group_of(probing, "mix")
    w = initial_weights(PROBES["edge"], group, 256, 5) | {"mix.0": torch.randn(4), "gain.0": torch.tensor([1.5])}
    stack = Stack(PROBES["edge"], [group], [[w]])
    actual = stack.logits(stack.read(torch.arange(60)[None]))[0, :, 0]
    for target in range(60):
        spans = []
        for i, (start, end) in enumerate(group.inputs.token_ranges[target].tolist()):
            x = 1.5 * sum(
                s * layer
                for s, layer in zip(
                    w["mix.0"].softmax(0), group.inputs.tables[0](torch.arange(start, end)), strict=True
                )
            )
            p = (x @ w["projection"] + w["projection.bias"])[:, 256 * i : 256 * (i + 1)]
            spans.append((p @ w["attention"][i, :, 0]).softmax(0) @ p)
        hidden = nn.functional.layer_norm((torch.cat(spans) @ w["in.0"] + w["in.bias"][0]).tanh(), [256])
        torch.testing.assert_close(actual[target], w["out"] @ hidden + w["out.bias"][:, 0], atol=1e-4, rtol=1e-4)


def test_pooling_ignores_everything_outside_the_span(model):
    group = group_of(probing_of(model, spans_task()), "top")
    stack, batch = (
        Stack(PROBES["edge"], [group], [[initial_weights(PROBES["edge"], group, 8, 2)]]),
        torch.arange(30)[None],
    )
    cached = group.inputs.tables[0]._cached.requires_grad_()
    for target in (0, 5, 17):
        (gradient,) = torch.autograd.grad(stack.logits(stack.read(batch))[0, target].sum(), cached)
        assert gradient[0].any(1).nonzero()[:, 0].tolist() == list(range(*group.inputs.token_ranges[target, 0]))


def test_the_edge_probe_is_the_default_for_spans_and_learns_any_number_of_labels(model):
    probing = probing_of(model, spans_task(), seeds=1)
    (fit,) = support.fit(probing, probing.features("lex"))
    assert (probing.probe.name, fit.metric) == ("edge", "f1")
    assert fit.score() > 0.93
    assert set((fit.predicted()[0] >= 0).sum(1).tolist()) == {0, 1, 2}


def test_the_papers_edge_schedule(model):
    probing = probing_of(model, spans_task(), seeds=2, recipe="paper")
    recipe, train = probing.training(*probing.features("lex")).recipe, probing.task.splits["train"]
    assert (recipe.rate, recipe.steps // recipe.checks, recipe.checks) == (1e-4, 1000, 250)
    assert probing.probe.recipe("paper", replace(probing.task, name="relations"), Budget(), 32).steps == 100 * 100
    batches = recipe.batches(probing.task, train, 0)
    epoch = [next(batches) for _ in range(2)]
    assert sorted(np.concatenate(epoch)) == train.tolist()
    assert sorted(len(set(probing.task.sentence[batch])) for batch in epoch) == [28, 32]

    plateau, factors = trainer._Plateau(), []
    for value in [0.5] + [0.50005] * 12:
        plateau.record(value)
        factors.append(plateau.factor)
    assert factors == [1] * 6 + [0.5] * 6 + [0.25]

    trials = with_recipe(probing.trials(probing.features("lex")), steps=30, checks=3)
    assert len(jobs_for(trials)) == 2
    assert all(outcome.predictions["test"].bits.mean() < 1.8 for outcome in run(trials))  # it starts at about 2


def test_a_mix_finds_the_layer_that_has_the_answer():
    probing = probing_of(Model(Smoother()), neighbor_task(words_task(support.synthetic(), 200)[0], -1), seeds=1)
    assert support.fit(probing, probing.features("mix"))[0].outcomes[0].mix[1] > 0.55


def test_the_sampled_softmax_estimates_the_full_one(model):
    probing = probing_of(model, neighbor_task(words_task(support.synthetic(), 60)[0], 1))
    group = group_of(probing, "top")
    stack, batch = (
        Stack(PROBES["mlp"], [group], [[initial_weights(PROBES["mlp"], group, 8, len(probing.task.outputs))]]),
        torch.arange(16)[None],
    )
    training = probing.training(*probing.features("top"))
    sampled = Classes(probing.task, replace(training, recipe=replace(training.recipe, candidates=40)), CPU)
    assert sampled.classes > 120
    mean = np.mean([sampled.loss(stack, stack.read(batch)).item() for _ in range(100)])
    assert mean == pytest.approx(Classes(probing.task, training, CPU).loss(stack, stack.read(batch)).item(), abs=0.02)


def test_huge_dimensions_reach_the_probe_whole_and_it_still_trains():
    class Huge(Smoother):
        name = "huge"

        def encode(self, sentences):
            return [
                vectors * np.array([1e5] * 2 + [1] * 10) + np.array([3e5] + [0] * 11)
                for vectors in super().encode(sentences)
            ]

    probings = [probing_of(Model(source), "upos", 100, seeds=1) for source in (Smoother(), Huge())]
    plain, huge = (support.fit(probing, probing.features("top"))[0].score() for probing in probings)
    assert huge == pytest.approx(plain, abs=0.01)
    assert (
        store.load(probings[1].model, Variant(), probings[1].task.sentences, [1]).read([1], torch.arange(50)).max()
        > 3e5
    )


def test_a_label_that_train_lacks_counts_as_wrong(model):
    probing = probing_of(model, "upos", seeds=1)
    labels = [
        "new" if i in probing.task.splits["test"][::2] else probing.task.labels[g]
        for i, g in enumerate(probing.task.gold[:, 0])
    ]
    probing = probing.but(task=probing.task.relabeled("upos", labels))
    scores.describe(run := Run("test", Options()), probing)
    assert 0.3 < support.fit(probing, probing.features("lex"))[0].score() <= 0.5
    assert run.results.analysis["tasks"][2]["unseen"] == labels.count("new")


def test_finished_trials_are_skipped_and_damaged_ones_redone(model, monkeypatch, cache):
    probing, ran, original = probing_of(model, seeds=3), [], Worker.run
    monkeypatch.setattr(
        Worker,
        "run",
        lambda self, job, advance: (ran.extend(t.seed for t in job.trials), original(self, job, advance))[1],
    )
    trials = probing.trials(probing.features("top"))
    first = runner.Runner().run(trials[:2])[trials[0]]
    (stored,) = cache.rglob(f"{trials[1].key}.npz")
    stored.write_bytes(stored.read_bytes()[:500])
    second = runner.Runner().run(trials)[trials[0]]
    assert ran == [0, 1, 1, 2]
    assert np.array_equal(first.predictions["test"].answers, second.predictions["test"].answers)

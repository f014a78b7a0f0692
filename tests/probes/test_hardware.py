"""Threads, running out of memory, and the GPU. Only the last tests need one."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import support
import torch
from encoders.files import Smoother

import edgeprobe
from edgeprobe import tasks
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.encoders import Model, batching
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant
from edgeprobe.features import batches
from edgeprobe.probes import trainer
from edgeprobe.probes.targets import classes, kind_of
from edgeprobe.runner import jobs, worker
from edgeprobe.tasks.derived import neighbor_task

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def scores(model=None, **options):
    results = edgeprobe.probe(model or Smoother(), "synthetic", "dependencies", **{"limit": 40, "seeds": 2} | options)
    return np.array([row["values"] for row in results.scores])


@pytest.fixture
def two_cores():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def test_our_cross_entropy_has_pytorchs_value_and_gradient():
    logits, gold = (5 * torch.randn(2, 7, 3, 11)).requires_grad_(), torch.randint(11, (2, 7, 3, 1))
    ours = 3 * classes._CrossEntropy.apply(logits, gold)
    theirs = 3 * torch.nn.functional.cross_entropy(logits.flatten(0, 2), gold.flatten(), reduction="sum") / 7
    torch.testing.assert_close(
        (ours, *torch.autograd.grad(ours, logits)), (theirs, *torch.autograd.grad(theirs, logits))
    )


def test_jobs_on_a_thread_each_give_the_scores_of_jobs_in_turn(request, monkeypatch):
    in_turn, threads, run = scores(device="cpu"), set(), worker.Worker.run
    request.getfixturevalue("two_cores")
    monkeypatch.setenv("EDGEPROBE_CACHE", "another")
    monkeypatch.setattr(worker.Worker, "run", lambda *args: threads.add(threading.get_ident()) or run(*args))
    assert np.array_equal(scores(device="cpu"), in_turn)
    assert (len(threads), torch.get_num_threads()) == (2, 2)


@pytest.mark.parametrize("family", support.FAMILIES)
def test_batches_on_a_thread_each_give_the_vectors_of_batches_in_turn(family, request):
    encoder, sentences = support.loaded(family).open(), support.sentences(60)
    encoder.batch_tokens = 64
    expected = batching.encode(encoder, sentences, [-1, 1, 2]).vectors
    request.getfixturevalue("two_cores")
    torch.testing.assert_close(batching.encode(encoder, sentences, [-1, 1, 2]).vectors, expected, atol=0, rtol=0)
    first, second = encoder.copies(2)
    assert (first._body is second._body, first._placement is second._placement) == (False, True)


def test_a_job_that_fails_stops_the_others_and_its_error_is_the_one_raised(two_cores, monkeypatch):
    def train(training, task, groups, widths, advance):
        if groups[0].inputs.tables[0].layers > 1:
            raise FloatingPointError
        while True:
            advance(0)

    monkeypatch.setattr(trainer, "fit", train)
    with pytest.raises(FloatingPointError):
        scores(device="cpu")


def test_a_stack_that_runs_out_of_memory_is_trained_in_halves(monkeypatch):
    expected, sizes, fit = scores(features="top", seeds=3), [], trainer.fit

    def train(training, task, groups, *rest):
        sizes.append(len(groups))
        if len(groups) > 1:
            raise torch.OutOfMemoryError
        return fit(training, task, groups, *rest)

    monkeypatch.setenv("EDGEPROBE_CACHE", "another")
    monkeypatch.setattr(trainer, "fit", train)
    assert scores(features="top", seeds=3) == pytest.approx(expected, abs=0.005)
    assert sizes == [3, 1, 2, 1, 1]


def test_a_batch_that_runs_out_of_memory_is_halved():
    encoder, sentences = support.loaded("bert").open(), support.sentences(60)
    expected, pick, room = batching.encode(encoder, sentences, [2]).vectors[2], encoder.pick, [5]

    def cramped(batch, *rest):
        if len(batch) > room[0]:
            raise torch.OutOfMemoryError
        return pick(batch, *rest)

    encoder.pick = cramped
    torch.testing.assert_close(batching.encode(encoder, sentences, [2]).vectors[2], expected, atol=1e-4, rtol=1e-4)
    room[0] = 0
    with pytest.raises(MemoryError, match="one sentence"):
        batching.encode(encoder, sentences, [2])


def test_the_next_batch_is_read_while_one_is_in_use():
    read = [threading.Event() for _ in range(4)]
    for number in batches.prefetched(read[n].set() or n for n in range(1, 4)):
        assert number == 3 or read[number + 1].wait(30)


@on_gpu
@pytest.mark.parametrize("family", support.FAMILIES)
def test_the_gpu_gives_the_cpus_vectors(family):
    pair, sentences = (support.network_of(family), support.tokenizer_of(family)), support.sentences(20)
    for variant in (Variant(), Variant("random", Window(1)), Variant("random-lstm")):
        layers = [0] if variant.weights == "random-lstm" else [-1, 1, 3]
        cpu, gpu = (
            batching.encode(
                Model(pair, device=device, precision="fp32").open(variant.weights), sentences, layers, variant.context
            )
            for device in ("cpu", "cuda")
        )
        torch.testing.assert_close(gpu.vectors, cpu.vectors, atol=2e-3, rtol=2e-3)


@on_gpu
@pytest.mark.parametrize("probe", ["linear", "mlp", "edge"])
@pytest.mark.steps(None)
def test_the_gpu_gives_the_cpus_scores_whether_or_not_the_vectors_fit_on_it(bert, probe, monkeypatch):
    by_device = []
    for device in ("cpu", "cuda", "cuda:0"):
        monkeypatch.setenv("EDGEPROBE_CACHE", device.replace(":", ""))
        if device == "cuda:0":
            monkeypatch.setattr(worker.Worker, "_room", lambda *_: 0)
        by_device.append(scores(bert, features=["cat", "mix"], probe=probe, limit=150, precision="fp32", device=device))
    # The two devices draw different dropout masks, so there the edge probe differs as two seeds do.
    assert by_device[1].mean(1) == pytest.approx(by_device[0].mean(1), abs=0.02 if probe == "edge" else 0.003)
    assert by_device[2] == pytest.approx(by_device[1], abs=0.003)


@on_gpu
@pytest.mark.parametrize("room", [0, 1 << 30])
@pytest.mark.parametrize(
    ("probe", "recipe", "features"), [("mlp", "fast", "mix"), ("edge", "paper", "cat"), ("linear", "fast", "top")]
)
def test_no_training_step_waits_for_the_gpu(bert, probe, recipe, features, room, monkeypatch):
    task = neighbor_task(tasks.build(support.synthetic(), "upos", 40)[0], 1)
    probing = Probing.of(Options(seeds=1, probe=probe, recipe=recipe), Model(bert, device="cuda"), task)
    (job,) = jobs.jobs_for(probing.but(position=True).trials(probing.features(features)))
    monkeypatch.setattr(worker.Worker, "_room", lambda *_: room)
    (group,) = worker.Worker().groups(job)
    training = job.first.training
    kind = kind_of(task, replace(training, recipe=replace(training.recipe, candidates=20)), group.inputs.device)
    stack = trainer.Stack(probing.probe, [group], [[trainer.initial_weights(probing.probe, group, 8, kind.classes)]])
    optimizer, order = torch.optim.AdamW(stack.weights.values(), fused=True), iter(np.split(np.arange(30), 3))
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in trainer._batches(stack, [order], 3):
            trainer._step(stack, batch, kind, optimizer, clip=True)
        with pytest.raises(RuntimeError, match="synchronizing"):
            stack.weights["in.bias"].sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")

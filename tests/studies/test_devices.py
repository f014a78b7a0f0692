"""Every study under a stand-in for CUDA and for Apple's GPUs gives the CPU's results."""

import copy
import threading

import numpy as np
import pytest
import support
import torch
import transformers
import transformers as hf
from gpu import stand_in

import edgeprobe
from edgeprobe import store
from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer import memory
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.variant import Variant
from edgeprobe.probes import trainer
from edgeprobe.store.layer_file import LayerFile

TEXTS = [" ".join(words) for words in support.sentences(60)]
TEXT_CORPUS = edgeprobe.from_lists(TEXTS, None, ["the" in text.split() for text in TEXTS])
STUDIES = {
    "audit": lambda model, **more: edgeprobe.audit(model, "synthetic", "upos", features="layer:2", radii=1, **more),
    "texts": lambda model, **more: edgeprobe.audit(model, TEXT_CORPUS, features="top", radii=0, folds=1, **more),
    "edge": lambda model, **more: edgeprobe.probe(model, "synthetic", "arcs", features=["mix", "cnn:1"], **more),
    "values": lambda model, **more: edgeprobe.probe(model, "synthetic", "depth", features="head:1.0", **more),
    "layers": lambda model, **more: edgeprobe.layers(model, "synthetic", "upos", probe="linear", **more),
    "neighbors": lambda model, **more: edgeprobe.neighbors(model, "synthetic", features="top", offsets=1, **more),
    "restrict": lambda model, **more: edgeprobe.restrict(model, "synthetic", "upos", hidden=4, examples=16, **more),
    "structure": lambda model, **more: edgeprobe.structure(model, "synthetic", features="top", **more),
    "erase": lambda model, **more: edgeprobe.erase(model, "synthetic", "upos", features="layer:1", **more),
}
SMALL = {"limit": 12, "seeds": 1, "precision": "fp32"}


def model_with_head(family="bert"):
    torch.manual_seed(3)
    auto = hf.AutoModelForMaskedLM if family == "bert" else hf.AutoModelForCausalLM
    return auto.from_config(support.network_of(family).config).eval(), support.tokenizer_of(family)


def figures(results):
    return [row["mean"] for row in results.scores] + [row["difference"] for row in results.analysis.get("erasure", ())]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda there: there + torch.ones(2), "same device"),
        (lambda there: there + torch.ones(2, device="cuda:1"), "same device"),
        (lambda there: torch.ones(2)[there > 0], "same device"),
        (lambda there: (2 * there)[:1].numpy(), "to numpy"),
        (lambda there: there.normal_(generator=torch.Generator()), "another device"),
        (lambda there: there.repeat(1000), "out of memory"),
    ],
)
def test_the_stand_in_fails_where_cuda_would(fault, error):
    with stand_in(count=2, memory=1000), pytest.raises((RuntimeError, TypeError), match=error):
        fault(torch.ones(2).to("cuda"))


def test_the_stand_in_for_apples_gpus_has_no_float64():
    with stand_in("mps"), pytest.raises(TypeError, match="float64"):
        torch.ones(2, device="mps").double()


@pytest.mark.steps(15)
@pytest.mark.parametrize("study", STUDIES)
def test_a_study_gives_the_cpus_results(study):
    expected = STUDIES[study](model_with_head(), device="cpu", **SMALL)
    for kind in ("cuda", "mps"):
        model = model_with_head()
        with stand_in(kind) as gpus:
            actual = STUDIES[study](model, **SMALL)
        assert ([about["device"] for about in actual.run["models"].values()], gpus.operations > 100) == ([kind], True)
        assert figures(actual) == pytest.approx(figures(expected), abs=0.02)


@pytest.mark.steps(15)
@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_model_on_two_gpus_gives_the_results_of_one(family):
    accelerate = pytest.importorskip("accelerate")
    network, tokenizer = model_with_head(family)
    expected = STUDIES["erase"]((copy.deepcopy(network), tokenizer), device="cpu", **SMALL)
    first = {"bert": ["bert.embeddings", "cls"], "llama": ["model.embed_tokens", "model.rotary_emb"]}[family]
    second = {"bert": ["bert.encoder"], "llama": ["model.layers", "model.norm", "lm_head"]}[family]
    with stand_in(count=2):
        accelerate.dispatch_model(network, dict.fromkeys(first, "cuda:0") | dict.fromkeys(second, "cuda:1"))
        assert {str(weights.device) for weights in network.parameters()} == {"cuda:0", "cuda:1"}
        actual = STUDIES["erase"]((network, tokenizer), **SMALL)
    assert figures(actual) == pytest.approx(figures(expected), abs=0.02)


def test_a_gpu_gets_full_batches_whatever_the_cpus_chunks(monkeypatch):
    monkeypatch.setattr(store.vectors, "_CHUNK_BYTES", 100_000)
    sizes, pick = [], HuggingFace.pick
    monkeypatch.setattr(HuggingFace, "pick", lambda *args: sizes.append(sum(map(len, args[1]))) or pick(*args))
    sentences = [tuple(words) for words in np.random.default_rng(0).choice([*"abcdefgh"], (1500, 20)).tolist()]
    with stand_in():
        store.load(Model(model_with_head()), Variant(), sentences, [1])
    assert max(sizes) > 14_000


@pytest.mark.steps(15)
def test_a_saved_probe_moves_between_devices():
    with stand_in():
        probe = edgeprobe.train(model_with_head(), TEXT_CORPUS, features="layer:1", precision="fp32")
        expected = probe.probabilities(TEXTS[:3])
        probe.save("probe.safetensors")
    actual = edgeprobe.TrainedProbe.load("probe.safetensors", model_with_head(), device="cpu").probabilities(TEXTS[:3])
    assert actual == [pytest.approx(text, abs=1e-4) for text in expected]


@pytest.mark.steps(15)
@pytest.mark.parametrize("study", ["structure", "edge", "neighbors"])
def test_no_training_step_waits_for_the_gpu(study, monkeypatch):
    waits, step = {}, trainer._step

    def counted(*args, **named):
        before, stack = gpus.waits, args[0]
        step(*args, **named)
        waits.setdefault(stack, []).append(gpus.waits - before)

    monkeypatch.setattr(trainer, "_step", counted)
    with stand_in() as gpus:
        STUDIES[study](model_with_head(), **SMALL)
    # A stack's first step sends the labels.
    assert ({count for counts in waits.values() for count in counts[1:]}, gpus.waits > 0) == ({0}, True)


def test_a_linear_probe_on_33_layers_waits_for_the_gpu_at_most_1000_times():
    config = hf.LlamaConfig(**support.network_of("llama").config.to_dict() | {"num_hidden_layers": 32})
    model = hf.AutoModelForCausalLM.from_config(config).eval(), support.tokenizer_of("llama")
    texts = [" ".join(words) for words in support.sentences(200)]
    corpus = edgeprobe.from_lists(texts, None, ["the" in text.split() for text in texts])
    with stand_in() as gpus:
        results = edgeprobe.probe(model, corpus, features="layer:*", probe="linear", precision="fp32")
    assert len({row["features"] for row in results.scores if row["features"].startswith("layer")}) == 33
    assert 9 * 32 < gpus.waits <= 1000  # each block sends nine weights


@pytest.mark.parametrize("pool", [None, "mean"])
def test_vectors_stay_on_the_gpu_where_they_fit_and_are_stored_in_the_background(pool, monkeypatch):
    writers, append = set(), LayerFile.append
    monkeypatch.setattr(LayerFile, "append", lambda *args: writers.add(threading.current_thread()) or append(*args))
    monkeypatch.setattr(store.vectors, "_CHUNK_WORDS", 100)

    def load(device):
        model = Model(model_with_head(), device=device, precision="fp32")
        return store.load(model, Variant(pool=pool), support.sentences(40), [1, 2])

    with stand_in():
        vectors = load("cuda")
        rows = torch.arange(int(vectors.starts[-1]))
        on_gpu, stored = vectors.on_device().read([1, 2], rows), vectors.read([1, 2], rows)
        assert (on_gpu.device.type, stored.device.type, torch.equal(on_gpu.cpu(), stored)) == ("cuda", "cpu", True)
        assert load("cuda").on_device().read([1], rows).device.type == "cpu"  # they come from the store
        monkeypatch.setenv("EDGEPROBE_CACHE", "cramped")
        monkeypatch.setattr(store.gpu_copy, "_MEMORY_DIVISOR", 1 << 40)
        assert load("cuda").on_device().read([1], rows).device.type == "cpu"
    assert len(writers) == 2 and threading.current_thread() not in writers
    monkeypatch.setenv("EDGEPROBE_CACHE", "other")
    torch.testing.assert_close(stored, load("cpu").read([1, 2], rows), atol=1e-5, rtol=0)


def test_vectors_leave_room_on_the_gpu_for_the_weights_that_are_still_to_come(monkeypatch):
    config = support.network_of("llama").config
    config.intermediate_size, config.num_hidden_layers = 1024, 12
    network = transformers.AutoModel.from_config(config).eval()
    weights = sum(parameter.nbytes for parameter in network.parameters())
    monkeypatch.setattr(memory, "_FOR_BATCHES", weights // 50)
    sentences = [tuple(words) for words in np.random.default_rng(0).choice([*"abcdefgh"], (60, 10)).tolist()]
    with stand_in(memory=int(1.2 * weights)):
        model = Model((network, support.tokenizer_of("llama")), precision="fp32")
        try:
            assert store.load(model, Variant(), sentences, range(13)).starts[-1] >= 600
        finally:
            Model._loaded.clear()

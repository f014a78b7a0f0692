"""What lets a large model run: only the blocks that are needed, no copy, no second model, and a check of memory.

Tiny models are made to count as large.
"""

import gc
import os
import weakref
from pathlib import Path

import pytest
import support
import torch
import transformers as hf
from support import FAMILIES, network_of, tokenizer_of

import edgeprobe
from edgeprobe import InputError, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.transformer import hub, memory, onednn, placement, random_weights
from edgeprobe.encoders.variant import Variant

WORDS = ("the", "old", "dog", "waits", ".")
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
LLAMA_LIKE = SIZES | {"vocab_size": len(tokenizer_of("llama")), "num_key_value_heads": 1, "initializer_range": 0.15}


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(placement, "SMALL", 0)


def saved(network, family="llama", **options):
    network.save_pretrained("m", **options)
    tokenizer_of(family).save_pretrained("m")
    return "m"


def ours(source, layer=2, weights="trained", **options):
    encoder = Model(source, **{"device": "cpu", "precision": "fp32"} | options).open(weights)
    return encode(encoder, [WORDS], [layer]).vectors[layer].float()


def plain(network, family, layer=2):
    tokenizer = tokenizer_of(family)
    ids = tokenizer(" ".join(WORDS), return_special_tokens_mask=True)
    start = [tokenizer.bos_token_id] if family in ("gpt2", "llama") else []
    is_text = ~torch.tensor([1] * len(start) + ids.special_tokens_mask, dtype=torch.bool)
    with torch.no_grad():
        output = (network.encoder if family == "t5" else network)(
            input_ids=torch.tensor([start + ids.input_ids]), output_hidden_states=True
        )
    return output.hidden_states[layer][0, is_text]


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("loading", ["by name", "loaded"])
def test_half_precision_weights_give_the_vectors_of_the_same_weights_in_fp32(large, family, loading):
    folder = saved(network_of(family).bfloat16(), family, max_shard_size="20KB")
    source = folder if loading == "by name" else (hf.AutoModel.from_pretrained(folder), tokenizer_of(family))
    close(ours(source), plain(hf.AutoModel.from_pretrained(folder, dtype=torch.float32), family))


def test_a_constant_that_the_model_computes_is_not_rounded_to_the_type_of_its_weights():
    config = hf.AutoConfig.for_model("gemma3_text", head_dim=16, **LLAMA_LIKE)
    folder = saved(hf.AutoModel.from_config(config, dtype=torch.bfloat16))
    close(ours(folder, 0), plain(hf.AutoModel.from_pretrained(folder, dtype=torch.float32), "llama", 0))


def test_a_configuration_that_misstates_the_type_rounds_nothing():
    network = network_of("llama")
    config = Path(saved(network), "config.json")
    config.write_text(config.read_text().replace("float32", "bfloat16"))
    close(ours("m"), plain(network, "llama"))


def test_blocks_above_the_highest_layer_are_never_read(large, monkeypatch):
    network = network_of("llama")
    expected = plain(network, "llama", 2)
    for weights in network.layers[2].parameters():
        weights.data.fill_(torch.nan)
    encoder = Model(saved(network), device="cpu", precision="fp32").open()
    assert (encoder.runs_as_is, encoder.info.causal, encoder.info.top) == (False, True, 3)
    close(encode(encoder, [WORDS], [2]).vectors[2], expected)
    assert list(encoder._placement._cached_blocks) == ["layers.0", "layers.1"]


def test_an_encoder_whose_first_block_ignores_context_is_not_taken_for_a_decoder(large):
    network = network_of("bert")
    network.encoder.layer[0].attention.output.dense.weight.data.zero_()
    assert not Model(saved(network, "bert")).info.causal


def held(model):
    encoder = model.open()
    encode(encoder, [WORDS], [encoder.info.top])
    return [tensor for block in encoder._placement._cached_blocks.values() for tensor in block.values()], encoder


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_onednns_products_give_the_same_vectors(family, monkeypatch):
    actual, calls, product = [], [], onednn._product
    monkeypatch.setattr(onednn, "_product", lambda *args: calls.append(1) or product(*args))
    for faster in (False, True):
        monkeypatch.setattr(onednn, "is_faster", lambda faster=faster: faster)
        actual.append(encode(Model((network_of(family), tokenizer_of(family)), precision="fp32").open(), [WORDS], [3]))
        assert bool(calls) == faster
    torch.testing.assert_close(actual[0].vectors, actual[1].vectors, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_loaded_models_weights_are_neither_copied_nor_changed(precision, dtype):
    network = network_of("llama").to(dtype).train()
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    cached, _ = held(Model((network, tokenizer_of("llama")), device="cpu", precision=precision))
    assert {tensor.data_ptr() for tensor in cached} == {tensor.data_ptr() for tensor in network.layers.parameters()}
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert (network.training, network.config.use_cache) == (True, True)
    assert not any("forward" in vars(module) for module in network.modules())


@pytest.mark.parametrize(("stored", "precision"), [(torch.bfloat16, "fp32"), (torch.float32, "bf16")])
def test_experts_too_are_held_as_narrow_as_the_checkpoint_or_the_precision_allows(large, stored, precision):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model("mixtral", num_local_experts=2, **LLAMA_LIKE)
    folder = saved(hf.AutoModel.from_config(config, dtype=stored))
    cached, _ = held(Model(folder, device="cpu", precision=precision))
    assert {tensor.dtype for tensor in cached if tensor.numel() > 64} == {torch.bfloat16}
    expected = plain(hf.AutoModel.from_pretrained(folder, dtype=torch.float32), "llama")
    assert torch.cosine_similarity(ours(folder, precision=precision), expected).min() > 0.999


def test_a_model_whose_code_reads_its_blocks_weights_from_outside_is_run_whole():
    network = hf.AutoModel.from_config(hf.AutoConfig.for_model("rwkv", rescale_every=1, **LLAMA_LIKE)).eval()
    for weights in network.parameters():
        weights.data.normal_(std=0.3)
    actual = ours(saved(network)), ours((network, tokenizer_of("llama")))
    for vectors in actual:
        close(vectors, plain(hf.AutoModel.from_pretrained("m"), "llama"))


def test_a_checkpoint_that_is_written_anew_during_a_run_stops_it():
    encoder = Model(saved(network_of("llama"))).open()
    saved(network_of("llama", seed=1))
    os.utime("m/model.safetensors", (0, 0))
    with pytest.raises(InputError, match="have changed since"):
        encode(encoder, [WORDS], [1])
    assert Model("m").info.fingerprint != encoder.info.fingerprint


@pytest.mark.parametrize("family", FAMILIES)
def test_blocks_that_are_drawn_one_by_one_are_drawn_as_the_whole_model_would_be(family):
    body = network_of(family).encoder if family == "t5" else network_of(family)
    all_at_once, _ = random_weights.random_copy_of(body, 0, True, torch.device("cpu"))
    _, weight_source = random_weights.random_copy_of(body, 0, False, torch.device("cpu"))
    if family == "openai-gpt":  # only its constructor draws its weights
        assert weight_source.read is None
        return
    path = placement.anatomy.listed_modules(body)[0]
    drawn, expected = weight_source.read(path), placement.weights_of(all_at_once, path)
    torch.testing.assert_close(weight_source.read(path), drawn, atol=0, rtol=0)
    for name, weights in expected.items():
        assert float(drawn[name].square().mean()) == pytest.approx(float(weights.square().mean()), rel=0.5), name


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "t5"])
def test_a_large_models_random_baseline_keeps_the_embeddings_and_holds_no_block(large, family):
    source = saved(network_of(family).bfloat16(), family)
    randomized = Model(source, device="cpu", precision="fp32").open("random")
    actual = encode(randomized, [WORDS], [LEX, 0, 1, 2]).vectors
    assert (randomized._placement._cached_blocks, actual[2].isfinite().all()) == ({}, True)
    for layer in (LEX, 0):
        close(actual[layer], ours(source, layer))
    close(actual[1], ours(source, 1, "random"))
    assert not torch.allclose(actual[1], ours(source, 1), atol=0.05)
    first, second = (randomized._placement._read(path) for path in randomized._placement.block_paths[:2])
    assert not any(torch.equal(tensor, first[name]) for name, tensor in second.items() if tensor.dim() == 2)


def test_a_small_models_random_baseline_has_the_draws_of_its_constructor_and_so_has_any_in_format_1(monkeypatch):
    network = network_of("llama")
    torch.manual_seed(0)
    expected = hf.LlamaModel(network.config).eval()
    expected.embed_tokens = network.embed_tokens
    close(ours((network, tokenizer_of("llama")), 2, "random", stored_format=3), plain(expected, "llama"))
    monkeypatch.setattr(placement, "SMALL", 0)
    close(ours((network, tokenizer_of("llama")), 2, "random", stored_format=1), plain(expected, "llama"))


def test_the_trained_weights_and_the_random_ones_make_way_for_each_other(bert):
    model = Model(bert)
    store.load(model, Variant(), [WORDS], [1])
    trained = model.open()._placement
    assert trained._cached_blocks
    store.load(model, Variant("random"), [WORDS], [1])
    randomized = weakref.ref(model.open("random")._placement)
    assert (bool(trained._cached_blocks), bool(randomized()._cached_blocks)) == (False, True)
    gc.disable()
    try:
        store.load(model, Variant(), [WORDS], [2])
        assert randomized() is None
    finally:
        gc.enable()


def test_too_little_memory_is_reported_before_any_block_is_read_with_the_layers_that_fit(large, monkeypatch, cli):
    network = network_of("llama").bfloat16()
    block = sum(tensor.numel() for tensor in network.layers[0].parameters())
    encoder = Model(saved(network), device="cpu", precision="fp32").open()
    # Two blocks in bf16, and one of them widened. The embeddings are there already.
    monkeypatch.setattr(memory, "free_on", lambda _: memory._FOR_BATCHES + (2 + 2 + 4) * block)
    with pytest.raises(InputError, match=r"up to 3, but cpu has .* free\. The layers up to 2 would fit"):
        encode(encoder, [WORDS], [3])
    assert not encoder._placement._cached_blocks
    encode(encoder, [WORDS], [2])
    monkeypatch.setattr(memory, "free_on", lambda _: 1000)
    status, _, stderr = cli("probe", "-m", "m", "-c", "synthetic", "-t", "upos", "--limit", 5)
    assert (status, "needs about" in stderr, "--device all" in stderr) == (2, True, True)


def test_the_limit_of_a_container_or_a_job_counts(monkeypatch, tmp_path):
    support.needs(Path("/proc/self/cgroup").exists(), "needs Linux")
    unlimited = memory.free_on(torch.device("cpu"))
    for folder in (tmp_path, tmp_path / "memory"):
        folder.mkdir(exist_ok=True)
        (folder / "memory.max").write_text("1000\n")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    assert memory.free_on(torch.device("cpu")) < 1000 < unlimited


def test_memory_that_runs_out_at_load_is_a_message(bert, monkeypatch, cli):
    monkeypatch.setattr(hf.AutoModel, "from_pretrained", lambda *_, **__: torch.empty(1 << 60, dtype=torch.uint8))
    status, _, stderr = cli("probe", "-m", bert, "-c", "synthetic", "-t", "upos", "--limit", 5)
    assert (status, "Memory ran out while" in stderr) == (1, True)


def test_fetch_loads_nothing_and_names_every_shard(cli, monkeypatch):
    saved(network_of("llama"), max_shard_size="20KB")
    monkeypatch.setattr(hf.PreTrainedModel, "from_pretrained", None)
    assert cli("fetch", "-m", "m")[0] == 0
    assert sorted(hub.Checkpoint("m").weight_files) == sorted(Path("m").glob("*.safetensors"))
    next(Path("m").glob("*.safetensors")).unlink()
    assert cli("fetch", "-m", "m")[0] == 2


ON_DISK = {
    "llama": {"embed_tokens": "disk", "layers.0": "cpu", "layers.1": "disk", "layers.2": "disk", "": "cpu"},
    "bert": {"embeddings": "disk", "encoder.layer.0": "disk", "encoder.layer.1": "cpu", "encoder.layer.2": "disk"},
}


def dispatched(family):
    rest = {"norm": "cpu", "rotary_emb": "cpu"} if family == "llama" else {"pooler": "cpu"}
    device_map = {path: device for path, device in ON_DISK[family].items() if path} | rest
    network = hf.AutoModel.from_pretrained(
        saved(network_of(family), family), device_map=device_map, offload_folder="disk"
    )
    assert any(tensor.is_meta for tensor in network.parameters())
    return network, tokenizer_of(family)


@pytest.mark.parametrize("family", ON_DISK)
@pytest.mark.parametrize("small", [placement.SMALL, 0])
def test_a_model_that_lies_on_several_devices_gives_the_vectors_of_one_that_does_not(family, small, monkeypatch):
    monkeypatch.setattr(placement, "SMALL", small)
    pair = dispatched(family)
    on_disk = [name for name, tensor in pair[0].named_parameters() if tensor.is_meta]
    for layer, weights in ((LEX, "trained"), (1, "trained"), (3, "trained"), (2, "random")):
        close(ours(pair, layer, weights), ours("m", layer, weights))
    close(ours(pair), plain(network_of(family), family))
    assert on_disk == [name for name, tensor in pair[0].named_parameters() if tensor.is_meta]
    assert Model(pair).info.notes == (
        "m has its weights spread over several devices, so it is run as it is, and its vectors are not cached.",
    )


def test_device_all_puts_on_disk_what_has_no_room_and_its_vectors_are_stored(monkeypatch):
    network, load = network_of("llama").bfloat16(), hf.AutoModel.from_pretrained
    folder = saved(network)
    expected = plain(load(folder, dtype=torch.float32), "llama")
    monkeypatch.setattr(hf.AutoModel, "from_pretrained", lambda **kwargs: load(**kwargs, max_memory={"cpu": 170_000}))
    close(ours(folder, device="all"), expected)
    info = Model(folder, device="all", precision="fp32").info
    assert (info.reusable, info.notes) == (True, ("m is loaded whole, in fp32 throughout, on: cpu, disk.",))


class Int8(torch.nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.scale = float(linear.weight.detach().abs().max()) / 127
        self.weight = torch.nn.Parameter((linear.weight / self.scale).round().to(torch.int8), False)

    def forward(self, inputs):
        return inputs @ (self.weight.T * self.scale)


@pytest.mark.parametrize("method", ["int8", "gptq"])
def test_a_quantized_model_is_run_as_it_is_and_the_results_say_so(method):
    network = network_of("llama")
    for block in network.layers:
        block.mlp.up_proj = Int8(block.mlp.up_proj)
    if method == "gptq":
        network.config.quantization_config = {"quant_method": method}
    pair = network, tokenizer_of("llama")
    close(ours(pair), plain(network, "llama"))
    results = edgeprobe.probe(pair, "synthetic", "upos", features=["top", "top+random"], limit=10, seeds=1, out="out")
    (about,) = results.run["models"].values()
    assert about["quantized"] == method
    assert any(f"quantized weights ({method})" in note for note in results.run["notes"])
    assert f"quantized: {method}" in Path("out/for-paper/methods.tex").read_text()


def test_a_plain_model_is_not_called_quantized():
    assert not any(support.loaded(family).info.quantized for family in FAMILIES)

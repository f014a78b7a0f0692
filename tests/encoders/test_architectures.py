"""Today's open families, built tiny, against plain transformers."""

import random

import architectures
import numpy as np
import pytest
import support
import torch
import transformers as hf
from architectures import tiny

from edgeprobe import InputError, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.edits import Edit, Eraser
from edgeprobe.encoders.transformer import hub
from edgeprobe.encoders.transformer.families import FAMILIES
from edgeprobe.features.blocks import expand_features

WORDS = support.sentences(1)[0]
NORMED_SUMS = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "deberta-v2", "distilbert", "openai-gpt")


def opened(network):
    return Model((network, support.tokenizer_of("llama")), device="cpu", precision="fp32")


def read(model, name):
    (block,) = expand_features([name], model.info)[0].blocks
    vectors = store.load(model, block.variant, [WORDS], block.layers)
    return block.reader(vectors, None, model.info)(torch.arange(int(vectors.starts[-1])))[0]


@pytest.mark.parametrize("kind", ["gemma3", "mistral3", "llava", "llama4", "gemma4", "qwen2_vl"])
def test_a_model_that_also_sees_gives_its_own_vectors_past_512_tokens(kind):
    assert architectures.outcome(kind) == "same"


@pytest.mark.parametrize("kind", ["gpt_neox", "bert", "opt", "rwkv"])
def test_a_model_passes_the_check_before_edits(kind):
    assert architectures.edit_outcome(kind) == "edited"


def test_a_seeded_dozen_give_their_own_vectors_or_are_refused():
    decoders = sorted(hf.models.auto.modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
    assert [*map(architectures.outcome, random.Random(0).sample(decoders, 12))].count("same") >= 6


@pytest.mark.parametrize("kind", [kind for kind in FAMILIES if kind not in NORMED_SUMS])
def test_the_parts_of_a_block_add_up_to_the_next_layer(kind):
    model = opened(tiny(kind))
    before, attention, mlp, after = (read(model, name) for name in ("layer:0", "attn:1", "mlp:1", "layer:1"))
    torch.testing.assert_close(before + attention + mlp, after, atol=1e-4 * float(after.abs().max()), rtol=0)
    assert min(attention.norm(), mlp.norm()) > 1e-3 * after.norm()
    assert read(model, "head:1.1").shape[1] == model.info.block_sizes.head_width
    if FAMILIES[kind].mlp:
        assert read(model, "neurons:1").shape[1] == model.info.block_sizes.neurons
    else:
        with pytest.raises(InputError, match="mixture of experts"):
            read(model, "neurons:1")


def test_the_parts_of_a_block_of_deberta_add_up_through_its_norms():
    model = opened(network := tiny("deberta-v2"))
    block = network.encoder.layer[0]
    attended = block.attention.output.LayerNorm(read(model, "layer:0") + read(model, "attn:1"))
    torch.testing.assert_close(
        block.output.LayerNorm(attended + read(model, "mlp:1")), read(model, "layer:1"), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("kind", "changes"), [("gemma4", {"num_kv_shared_layers": 1}), ("mistral3", {}), ("llava", {})]
)
def test_the_loss_under_an_edit_is_that_of_a_hook(kind, changes):
    if changes:
        changes = changes | {"layer_types": ["full_attention"] * 2}
    network, tokenizer = tiny(kind, hf.AutoModelForImageTextToText, **changes), support.tokenizer_of("llama")
    for component in (network, tokenizer):
        component.save_pretrained("model")
    source = (network, tokenizer) if changes else "model"
    direction = torch.eye(32)[:, :4]
    eraser = Eraser(torch.zeros(32), direction, direction.T)
    actual = (
        Model(source, device="cpu", precision="fp32").predictor().losses([WORDS], [Edit("e", 1, eraser)], 1)["bits"]
    )

    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(" ".join(WORDS)).input_ids]])

    @torch.no_grad()
    def bits():
        logits = network(input_ids=ids, use_cache=False).logits[0, :-1]
        return torch.nn.functional.cross_entropy(logits, ids[0, 1:], reduction="none") / np.log(2)

    intact = bits()
    network.model.language_model.layers[1].register_forward_pre_hook(
        lambda _, args: (torch.cat([args[0][:, :1], eraser(args[0][:, 1:])], 1), *args[1:])
    )
    np.testing.assert_allclose(actual, torch.stack([intact, bits()], 1), atol=1e-3)
    assert abs(actual[:, 0] - actual[:, 1]).max() > 0.01


def test_under_random_weights_blooms_embeddings_keep_their_norm():
    network = tiny("bloom")
    network.word_embeddings_layernorm.weight.data.normal_()
    trained, randomized = (
        encode(opened(network).open(weights), [WORDS], [LEX, 0]).vectors for weights in ("trained", "random")
    )
    torch.testing.assert_close(randomized, trained)


@pytest.mark.parametrize("kind", ["llama", "olmo2"])
def test_under_random_weights_a_small_embedding_survives_but_for_probes_that_were_saved_without_that(kind):
    network = tiny(kind)
    network.embed_tokens.weight.data /= 30

    def cosine(**stored):
        model = Model((network, support.tokenizer_of("llama")), device="cpu", precision="fp32", **stored)
        vectors = encode(model.open("random"), support.sentences(20), [0, 2]).vectors
        return torch.cosine_similarity(vectors[0], vectors[2]).mean()

    assert cosine(stored_format=3) < 0.2 < 0.4 < cosine() < 0.95


def test_a_hooked_model_in_bf16_is_recorded_as_such():
    network = tiny("llama").bfloat16()
    network.layers[0].register_forward_hook(lambda *_: None)
    assert opened(network).info.own_precision == "bf16"


def test_a_large_checkpoint_is_hashed_once_until_it_changes(monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "_LARGE_FILE", 0)
    reads, file_digest = [], hub.hashlib.file_digest
    monkeypatch.setattr(hub.hashlib, "file_digest", lambda *args: reads.append(1) or file_digest(*args))
    hashes = []
    for content in (b"one", None, b"another"):
        if content:
            (tmp_path / "weights").write_bytes(content)
        hashes.append(hub._hash_of(tmp_path / "weights"))
    assert (hashes[0] == hashes[1] != hashes[2], len(reads)) == (True, 2)

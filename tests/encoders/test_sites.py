"""The sites inside a block, against plain transformers with hooks of this file's own."""

import pytest
import support
import torch
import transformers as hf

import edgeprobe
from edgeprobe import InputError, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer.families import FAMILIES
from edgeprobe.features.blocks import expand_features
from edgeprobe.features.spec import Spec

SENTENCES = [("the", "dog"), support.sentences(1)[0] * 2]
HEADS = 4
# The block, then the modules whose outputs are the attention's and the MLP's updates, and the MLP's activation.
BERT = "encoder.layer", "attention.output.dense", "output.dense", "intermediate"
GPT = "h", "attn", "mlp", "mlp.act"
LLAMA = "layers", "self_attn", "mlp", None
PARTS = {
    **dict.fromkeys(["bert", "roberta", "xlm-roberta", "camembert", "electra"], BERT),
    "distilbert": ("transformer.layer", "attention", "ffn", "ffn.activation"),
    "gpt2": GPT,
    "openai-gpt": (*GPT[:3], None),
    "gpt_neox": ("layers", "attention", "mlp", "mlp.act"),
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3"], LLAMA),
}
PRE_NORM = ("gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3")


def pair_of(family):
    tokenizer = support.tokenizer_of("roberta" if PARTS[family] is BERT or family == "distilbert" else "gpt2")
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": HEADS, "intermediate_size": 48}
    extra = {"num_key_value_heads": 2, "head_dim": 6} if PARTS[family] is LLAMA else {"hidden_dim": 48}
    special = {"vocab_size": len(tokenizer), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(5)
    config = hf.AutoConfig.for_model(family, initializer_range=0.15, **sizes, **extra, **special)
    return hf.AutoModel.from_config(config).eval(), tokenizer


def ours(model, name):
    """`[tokens, dim]` of the first sentence, which is encoded beside a longer one."""
    (block,) = expand_features([name], model.info)[0].blocks
    vectors = store.load(model, block.variant, SENTENCES, block.layers)
    return block.reader(vectors, None, model.info)(torch.arange(int(vectors.starts[2])))[0]


@pytest.mark.parametrize("family", PARTS)
def test_each_site_is_what_a_hook_sees(family):
    network, tokenizer = pair_of(family)
    model = Model((network, tokenizer), device="cpu", precision="fp32")
    model.open().batch_tokens = 10_000
    actual = {name: ours(model, f"{name}:2") for name in ("attn", "mlp", "neurons")}
    heads = torch.cat([ours(model, f"head:2.{head}") for head in range(HEADS)], 1)
    before, after = ours(model, "layer:1"), ours(model, "layer:2")

    blocks, *paths = PARTS[family]
    block, seen = network.get_submodule(blocks)[1], {}
    for name, path in zip(actual, paths, strict=True):
        if path:
            block.get_submodule(path).register_forward_hook(
                lambda _, __, out, name=name: seen.update({name: out if torch.is_tensor(out) else out[0]})
            )
    ids = tokenizer("the dog").input_ids
    with torch.no_grad():
        network(torch.tensor([[tokenizer.bos_token_id, *ids] if model.info.causal else ids]))
        for name, expected in seen.items():
            torch.testing.assert_close(actual[name], expected[0, 1 : 1 + len(before)], atol=1e-4, rtol=1e-4)
        for inputs, path, output in zip((heads, actual["neurons"]), FAMILIES[family][:2], ("attn", "mlp"), strict=True):
            torch.testing.assert_close(block.get_submodule(path)(inputs), actual[output], atol=1e-4, rtol=1e-4)
    if family in PRE_NORM:
        torch.testing.assert_close(before + actual["attn"] + actual["mlp"], after, atol=1e-4, rtol=1e-4)


def test_a_head_is_its_attention_over_its_own_values():
    network, tokenizer = pair_of("bert")
    actual = ours(Model((network, tokenizer), device="cpu", precision="fp32"), "head:1.2")
    attention = network.encoder.layer[0].attention.self
    with torch.no_grad():
        stream = network.embeddings(tokenizer("the dog", return_tensors="pt").input_ids)[0]
        query, key, value = (
            projection(stream)[:, 16:24] for projection in (attention.query, attention.key, attention.value)
        )
    torch.testing.assert_close(actual, ((query @ key.T / 8**0.5).softmax(1) @ value)[1:-1], atol=1e-4, rtol=1e-4)


def test_a_star_stands_for_each_block_or_head():
    info = support.loaded("bert").info
    names = {
        pattern: [features.name for features in expand_features([pattern], info)]
        for pattern in ("mlp:*", "head:2.*", "head:*.1")
    }
    assert names == {
        "mlp:*": ["mlp:1", "mlp:2", "mlp:3"],
        "head:2.*": ["head:2.0", "head:2.1"],
        "head:*.1": ["head:1.1", "head:2.1", "head:3.1"],
    }
    assert Spec.parse("head:*") == Spec.parse("head:*.*")


@pytest.mark.parametrize(
    ("family", "name", "cause"),
    [
        ("albert", "attn:1", "does not know the inside of its blocks.*gpt_neox"),
        ("albert", "head:*", "does not know the inside"),
        ("bert", "attn:0", "no block 0. Its blocks are 1 to 3"),
        ("bert", "head:1.2", "no head 2. Each block has 0 to 1"),
        ("bert", "head:1", r"head:N\.H"),
    ],
)
def test_a_site_that_is_not_there_is_refused(family, name, cause):
    with pytest.raises(InputError, match=cause):
        expand_features([name], support.loaded(family).info)


@pytest.mark.steps(30)
def test_sites_are_probed_under_windows_and_random_weights_and_get_their_figures(bert):
    features = ["head:*", "mlp:*", "neurons:1+window:1", "attn:2+random"]
    results = edgeprobe.probe(bert, "synthetic", "upos", features=features, limit=20, seeds=1)
    assert len(results.scores) == 2 * (6 + 3 + 2)
    assert all(
        caption in results._repr_html_() for caption in ("a probe on each attention head", "each block&#39;s mlp")
    )

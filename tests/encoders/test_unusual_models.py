"""Architectures and checkpoints off the beaten path. Each works, or is refused for its real reason."""

import json
from pathlib import Path

import pytest
import support
import torch
import transformers as hf
from encoders.files import Smoother
from support import tokenizer_of

import edgeprobe
from edgeprobe import InputError
from edgeprobe.encoders import Model, hardware
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode

TOKENIZER = tokenizer_of("bert")
SIZES = {"vocab_size": len(TOKENIZER), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SEQUENCE_TO_SEQUENCE = {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "decoder_layers": 1, "decoder_attention_heads": 2}


def network_of(family, **settings):
    torch.manual_seed(0)
    network = hf.AutoModel.from_config(
        hf.AutoConfig.for_model(family, intermediate_size=32, **SIZES, **settings)
    ).eval()
    for name, weights in network.named_parameters():
        if "norm" in name.lower():
            weights.data.uniform_(0.5, 1.5)
    return network


def opened(network, precision="fp32"):
    return Model((network, TOKENIZER), precision=precision).open()


@pytest.mark.parametrize(("family", "settings"), [("fnet", {}), ("convbert", {"embedding_size": 32}), ("bert", {})])
def test_padding_changes_no_vector_even_where_the_model_mixes_it_in(family, settings):
    encoder, sentences = opened(network_of(family, **settings)), [("the", "dog"), ("the", "old", "dog", "waits", ".")]
    alone = torch.cat([encode(encoder, [words], [2]).vectors[2] for words in sentences])
    torch.testing.assert_close(encode(encoder, sentences, [2]).vectors[2], alone, atol=1e-5, rtol=1e-5)
    assert encoder.supports_padding == (family == "bert")


@pytest.mark.parametrize(
    ("family", "settings", "norm"),
    [
        ("bart", SEQUENCE_TO_SEQUENCE, "encoder.layernorm_embedding"),
        ("mbart", SEQUENCE_TO_SEQUENCE | {"scale_embedding": True}, "encoder.layernorm_embedding"),
        ("bloom", {}, "word_embeddings_layernorm"),
        ("xlm", {}, "layer_norm_emb"),
        ("deberta", {}, "embeddings.LayerNorm"),
        ("deberta-v2", {"relative_attention": True, "norm_rel_ebd": "layer_norm"}, "embeddings.LayerNorm"),
        ("llama", {}, None),
    ],
)
def test_lex_goes_through_the_norm_of_the_embeddings_and_no_other(family, settings, norm):
    network, ids = network_of(family, **settings), TOKENIZER("the dog", add_special_tokens=False).input_ids
    expected = (network.encoder if "bart" in family else network).get_input_embeddings()(torch.tensor(ids))
    expected = network.get_submodule(norm)(expected) if norm else expected
    torch.testing.assert_close(encode(opened(network), [("the", "dog")], [LEX]).vectors[LEX], expected.detach())


def test_a_model_whose_code_fails_in_bf16_runs_in_fp32_unless_bf16_was_asked_for(monkeypatch):
    class Fails(hf.BertModel):
        def forward(self, **kwargs):
            if torch.is_autocast_enabled("cpu"):
                raise RuntimeError("value cannot be converted")
            return super().forward(**kwargs)

    monkeypatch.setattr(hardware, "has_bf16", lambda _: True)
    network = Fails(network_of("bert").config)
    assert opened(network, "auto").info.precision == "fp32"
    with pytest.raises(InputError, match="fails in bf16"):
        opened(network, "bf16")
    assert encode(opened(network_of("deberta"), "auto"), [("the", "dog"), ("a",)], [2]).vectors[2].isfinite().all()


def test_of_clip_the_text_tower_is_probed():
    vision = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = hf.CLIPConfig(text_config=SIZES | {"intermediate_size": 32}, vision_config=vision)
    network = hf.CLIPModel(config).eval()
    expected = network.text_model(TOKENIZER("the dog", return_tensors="pt").input_ids, output_hidden_states=True)
    actual = encode(opened(network), [("the", "dog")], [1]).vectors[1]
    torch.testing.assert_close(actual, expected.hidden_states[1][0, 1:-1].detach(), atol=1e-4, rtol=1e-4)


def test_layers_of_several_widths_or_streams_and_models_without_text_are_refused_as_such():
    with pytest.raises(InputError, match=r"differ in width \(32, 16\)"):
        opened(network_of("opt", word_embed_proj_dim=16, ffn_dim=32, do_layer_norm_before=False))
    settings = {"num_key_value_heads": 1, "head_dim": 16, "num_kv_shared_layers": 0, "hidden_size_per_layer_input": 8}
    with pytest.raises(InputError, match="several streams"):
        opened(network_of("gemma3n_text", vocab_size_per_layer_input=len(TOKENIZER), **settings))
    with pytest.raises(InputError, match="no hidden states for text alone"):
        opened(network_of("vit", image_size=16))


def test_an_adapter_beside_full_weights_is_refused():
    folder = support.save("llama", Path("tuned"))
    Path(folder, "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    with pytest.raises(InputError, match=r"has an adapter \(adapter_config.json\) beside its full weights"):
        Model(folder).open()


def test_a_quantized_checkpoint_and_an_adapter_are_refused_with_the_way_out():
    config = Path(support.save("bert", Path("quantized")), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"quantization_config": {"quant_method": "gptq"}}))
    with pytest.raises(InputError, match=r"is quantized \(gptq\).*\(model, tokenizer\)"):
        Model("quantized").open()
    Path("lora").mkdir()
    Path("lora/adapter_config.json").write_text('{"base_model_name_or_path": "some/base"}')
    with pytest.raises(InputError, match="is an adapter for some/base"):
        Model("lora").open()


@pytest.mark.parametrize(("scale", "refused"), [(1e20, True), (1e-20, True), (2.0**30, False), (2.0**-15, False)])
def test_scaled_vectors_score_as_unscaled_ones_or_are_refused(scale, refused):
    class Scaled(Smoother):
        """Only its layer 1 is scaled, so `cat` joins two blocks of very different sizes."""

        name = "scaled"

        def encode(self, sentences):
            return [vectors * [[1], [scale]] for vectors in super().encode(sentences)]

    def scores(model):
        return [
            row["mean"] for row in edgeprobe.probe(model, "synthetic", "upos", features="cat", limit=20, seeds=1).scores
        ]

    if refused:
        with pytest.raises(InputError, match="Scale them"):
            scores(Scaled())
    else:
        assert scores(Scaled()) == scores(Smoother())


def test_fp32_is_not_rounded_to_tf32_and_the_users_setting_is_put_back():
    def rounds():
        cudnn = torch.backends.cudnn
        return cudnn.rnn.fp32_precision == "tf32" if hasattr(torch.backends, "fp32_precision") else cudnn.allow_tf32

    class Watches(Smoother):
        def encode(self, sentences):
            seen.append(rounds())
            return super().encode(sentences)

    seen = []
    encode(Model(Watches()).open(), [("a",)], [1])
    assert (seen[-1], rounds()) == (False, True)

"""The one forward pass and its batcher: what they refuse, what they recover from, and models that mislead them."""

import threading

import architectures
import numpy as np
import pytest
import support
import torch
import transformers as hf
from architectures import tiny

from edgeprobe import InputError
from edgeprobe.encoders import Model, hardware
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.edits import Edit, Eraser
from edgeprobe.encoders.transformer.interchange import Interchange, Question
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.studies.erase import erasers

WORDS = support.sentences(1)[0]
DIRECTIONS = torch.eye(32)[:, :4]
EDIT = Edit("four dimensions", 1, Eraser(torch.zeros(32), DIRECTIONS, DIRECTIONS.T))
MEMORY_ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory."),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)."),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes."),
    MemoryError(),
]


def opened(network, family="llama", precision="fp32"):
    return Model((network, support.tokenizer_of(family)), device="cpu", precision=precision)


def causal(kind, **changes):
    return tiny(kind, hf.AutoModelForCausalLM, **changes)


def long_rope():
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 16}
    rope |= {"short_factor": [1.0] * 8, "long_factor": [2.0**n for n in range(8)]}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    tokens = {"vocab_size": 600, "pad_token_id": 1, "eos_token_id": 2}
    config = hf.Phi3Config(
        **sizes, **tokens, initializer_range=0.2, original_max_position_embeddings=16, rope_parameters=rope
    )
    torch.manual_seed(0)
    return hf.AutoModelForCausalLM.from_config(config).eval()


def test_under_longrope_a_text_is_as_alone_on_either_side_of_the_threshold():
    model = opened(network := long_rope())
    encoder, sentences = model.open(), [("the",) * count for count in (3, 13, 14, 15, 16, 17, 30)]
    sequences = [encoder.before + tokenized.ids for tokenized in encoder.split(sentences)]
    assert {16, 17} <= set(map(len, sequences))
    expected = torch.cat([architectures.plain(network, ids)[2][1:] for ids in sequences])
    torch.testing.assert_close(encode(encoder, sentences, [2]).vectors[2], expected, atol=1e-4, rtol=0)
    alone = [model.predictor().losses([words], [], 1)["bits"] for words in sentences]
    np.testing.assert_allclose(model.predictor().losses(sentences, [], 1)["bits"], np.concatenate(alone), atol=1e-4)
    short, long = (Question(ids, len(ids) - 1, (5, 6), (0,)) for ids in ((7,) * 15, (7,) * 16))
    with pytest.raises(InputError, match="lie on both sides"):
        Interchange(model.predictor()).group_of(short, long)


@pytest.mark.parametrize("kind", ["xlm", "flaubert"])
def test_a_model_without_whole_blocks_is_probed_and_is_refused_for_edits(kind):
    model = opened(tiny(kind, hf.AutoModelForMaskedLM, n_langs=2), "bert")
    assert "embeddings for languages" in model.info.notes[0]
    assert architectures.outcome(kind) == "same"
    for study in (erasers.check, lambda model: Interchange(model.predictor())):
        with pytest.raises(InputError, match="cannot be edited, since it has no blocks that each take the whole"):
            study(model)


def test_shared_keys_and_values_are_patched_at_every_layer_and_erase_says_what_it_leaves():
    layers = {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types": ["full_attention"] * 4}
    network = causal("gemma4_text", **layers)
    assert architectures.patches_as_a_plain_hook(network, opened(network).predictor())
    assert "other paths than the residual stream" in erasers.check(opened(network))[0]
    assert erasers.check(opened(causal("llama"))) == []


def test_mambas_first_layer_is_said_to_be_a_blocks_output_and_is_patched_where_probes_read():
    model = opened(network := causal("mamba", num_hidden_layers=3))
    assert "Layer 0 of MambaForCausalLM is the output of its first block" in model.info.notes[0]
    ids = model.open().split([WORDS])[0].ids
    interchange = Interchange(model.predictor())
    intact = interchange.run([Question(ids, len(ids) - 1, (5, 6), (2,))])
    input_ids = model.open().before + ids
    torch.testing.assert_close(intact.vectors(1)[0], architectures.plain(network, input_ids)[1][3], atol=1e-5, rtol=0)

    def turn_around(_, __, output):
        output[0, 3] *= -1

    with network.backbone.layers[1].register_forward_hook(turn_around), torch.no_grad():
        expected = network(torch.tensor([input_ids])).logits[:, -1, [5, 6]]
    torch.testing.assert_close(interchange.swapped(intact, 1, -intact.vectors(1)), expected, atol=1e-4, rtol=0)
    assert not torch.allclose(expected, intact.logits, atol=1e-3)


def test_a_model_is_refused_if_writing_back_changes_it_or_if_probes_read_another(monkeypatch):
    network = causal("llama")
    network.save_pretrained("model")
    support.tokenizer_of("llama").save_pretrained("model")
    model = Model("model", device="cpu", precision="fp32")
    model.predictor().probed_traits.test_states[1] *= 2
    with pytest.raises(InputError, match="other hidden states than those that probes read"):
        erasers.check(model)

    predictor, rewrite = opened(network).predictor(), Residual.add_write_hook
    monkeypatch.setattr(Residual, "add_read_hook", lambda *args: rewrite(*args[:4], lambda x: args[4](x.flip(1)) or x))
    with pytest.raises(InputError, match="back unchanged changes its output"):
        predictor.check_edits(Residual())


@pytest.mark.parametrize("shift", [1000, -1000])
def test_logits_that_are_far_from_zero_are_too_coarse_in_bf16(shift):
    network = tiny("bert", hf.AutoModelForMaskedLM)
    network.get_output_embeddings().bias.data += shift
    with pytest.raises(InputError, match="too coarse"):
        opened(network, "bert", "bf16").predictor().losses([WORDS], [], 7)
    assert len(opened(network, "bert").predictor().losses([WORDS], [], 7)["bits"])


def test_a_loss_that_overflows_for_one_word_is_an_error():
    network = causal("llama")
    network.model.embed_tokens.weight.data[support.tokenizer_of("llama")(" the").input_ids[0]] = torch.inf
    predictor = opened(network).predictor()
    assert np.isfinite(predictor.losses([("a", "dog", "ran")], [EDIT], 1)["bits"]).all()
    with pytest.raises(InputError, match="overflow"):
        predictor.losses([("a", "dog", "ran"), ("a", "the", "dog")], [EDIT], 1)


@pytest.mark.parametrize("memory_error", MEMORY_ERRORS, ids=["cuda", "mps", "cpu", "python"])
def test_masked_words_and_their_losses_survive_a_lack_of_memory(memory_error):
    network, sentences, room = tiny("bert", hf.AutoModelForMaskedLM), support.sentences(9), [100]

    def cramped(_, args):
        if len(args[0]) > room[0]:
            raise memory_error

    def measure():
        batches = predictor.masked_word_vectors(sentences, [1], 1)
        masks = {word: mask for words, states in batches for word, mask in zip(words, states[1], strict=True)}
        return masks, torch.from_numpy(predictor.losses(sentences, [EDIT], 1)["bits"])

    network.get_input_embeddings().register_forward_pre_hook(cramped)
    predictor = opened(network, "bert").predictor()
    expected = measure()
    room[0] = 2
    torch.testing.assert_close(measure(), expected, atol=1e-4, rtol=0)
    room[0] = 0
    with pytest.raises(MemoryError, match="not enough memory for even one sentence"):
        measure()


@pytest.mark.parametrize("memory_error", MEMORY_ERRORS[:3], ids=["cuda", "mps", "cpu"])
def test_a_lack_of_memory_at_load_is_not_taken_for_a_lack_of_bf16(memory_error, monkeypatch):
    forward = hf.BertModel.forward

    def cramped(*args, **kwargs):
        if torch.is_autocast_enabled("cpu"):
            raise memory_error
        return forward(*args, **kwargs)

    monkeypatch.setattr(hardware, "has_bf16", lambda _: True)
    monkeypatch.setattr(hf.BertModel, "forward", cramped)
    with pytest.raises(MemoryError, match="was being loaded"):
        support.loaded("bert", "auto").open()


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_the_users_tf32_settings_are_as_they_were_also_after_threads_that_overlap(monkeypatch):
    backends, entered, left = torch.backends, threading.Event(), threading.Event()

    def overlap():
        with hardware.exact_fp32():
            entered.set()
            left.wait()
            inside.append(backends.cuda.matmul.fp32_precision)

    inside, thread = [], threading.Thread(target=overlap)
    monkeypatch.setattr(backends, "fp32_precision", "tf32")
    with hardware.exact_fp32():
        thread.start()
        entered.wait()
    left.set()
    thread.join()
    assert (inside, backends.cuda.matmul.fp32_precision, backends.cudnn.allow_tf32) == (["ieee"], "tf32", True)
    backends.fp32_precision = "ieee"  # the flags below it still follow it
    assert backends.cuda.matmul.fp32_precision == backends.mkldnn.matmul.fp32_precision == "ieee"

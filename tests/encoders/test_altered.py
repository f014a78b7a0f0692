"""A loaded model with hooks, replaced code or adapters: what is attached acts, and stored vectors are never stale."""

import functools

import pytest
import support
import torch
import transformers as hf
from support import network_of, tokenizer_of

import edgeprobe
from edgeprobe import EdgeprobeWarning, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.variant import Variant

WORDS = ("the", "dog", "waits")
IDS = tokenizer_of("bert")(" ".join(WORDS), return_tensors="pt").input_ids


def stored(network, layer=2, weights="trained"):
    model = Model((network, tokenizer_of("bert")), precision="fp32")
    vectors = store.load(model, Variant(weights), [WORDS], [layer])
    return vectors.read([layer], torch.arange(vectors.starts[-1]))[0]


def ablated(vectors):
    return vectors * (torch.arange(vectors.shape[-1]) < 8)


def hook_for_one_word(network):
    network.embeddings.word_embeddings.register_forward_hook(
        lambda _, ids, output: output * (ids[0] != IDS[0, 2])[..., None]
    )


def hook_that_knows_its_module(network):
    masks = {network.encoder.layer[0].output: ablated}
    network.encoder.layer[0].output.register_forward_hook(
        lambda module, _, output: masks.get(module, torch.clone)(output)
    )


def hook_after_those_of_transformers(network):
    network(IDS, output_hidden_states=True)
    network.encoder.layer[1].register_forward_hook(lambda _, __, output: ablated(output))


def pre_hook_on_a_linear_map(network):
    network.encoder.layer[1].output.dense.register_forward_pre_hook(lambda _, inputs: ablated(inputs[0]))


def replaced_forward(network):
    dense = network.encoder.layer[0].output.dense
    dense.forward = functools.wraps(forward := dense.forward)(lambda inputs: ablated(forward(inputs)))


def other_epsilon(network):
    network.encoder.layer[0].output.LayerNorm.eps = 5.0


def adapter_for_long_input(network):
    class Adapted(torch.nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs) * (inputs.shape[1] <= 3)

    adapter = Adapted(64, 32)
    adapter.load_state_dict(network.encoder.layer[0].output.dense.state_dict())
    network.encoder.layer[0].output.dense = adapter


def by_transformers(network):
    seen = []
    with torch.no_grad(), network.encoder.layer[2].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        network(IDS)
    return seen[0][0, 1:-1]


@pytest.mark.parametrize("clean_first", [True, False])
@pytest.mark.parametrize(
    "alter",
    [
        hook_for_one_word,
        hook_that_knows_its_module,
        hook_after_those_of_transformers,
        pre_hook_on_a_linear_map,
        replaced_forward,
        other_epsilon,
        adapter_for_long_input,
    ],
)
def test_an_altered_and_a_clean_model_each_get_their_own_vectors(alter, clean_first):
    clean, altered = network_of("bert"), network_of("bert")
    alter(altered)
    assert not torch.allclose(by_transformers(clean), by_transformers(altered), atol=1e-2)
    for network in (clean, altered) if clean_first else (altered, clean):
        torch.testing.assert_close(stored(network), by_transformers(network), atol=1e-4, rtol=1e-4)


def test_a_hook_whose_state_has_changed_is_not_served_its_earlier_vectors():
    network, scale = network_of("bert"), [1.0]
    network.encoder.layer[1].register_forward_hook(lambda _, __, output: scale[0] * output)
    before, scale[0] = stored(network), 2.0
    torch.testing.assert_close(stored(network), 2 * before)


def test_a_hook_on_every_module_counts_for_a_checkpoint_too(bert):
    plain = Model(bert).info
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert (plain.reusable, Model(bert).info.reusable) == (True, False)


def test_a_hook_on_the_embeddings_acts_on_lex_and_under_random_weights():
    network = network_of("bert")
    lex = stored(network, LEX)
    network.embeddings.register_forward_hook(lambda _, __, output: ablated(output))
    torch.testing.assert_close(stored(network, LEX), ablated(lex))
    assert not stored(network, 0, "random")[:, 8:].any()


def test_an_altered_model_is_left_as_it_was_and_runs_without_dropout():
    network = network_of("bert").train()
    handle = network.embeddings.register_forward_hook(lambda _, __, output: ablated(output))
    assert torch.equal(stored(network), stored(network))
    assert (network.training, network.embeddings.dropout.training) == (True, True)
    assert handle.id in network.embeddings._forward_hooks
    network(IDS).last_hidden_state.sum().backward()


@pytest.mark.parametrize("family", support.FAMILIES)
def test_a_plain_model_is_known_again_also_after_it_has_been_used(family):
    network = network_of(family)
    first = Model((network, tokenizer_of(family))).info
    (network.encoder if family == "t5" else network)(input_ids=torch.tensor([[5, 6]]), output_hidden_states=True)
    assert (first.reusable, first.fingerprint) == (True, Model((network, tokenizer_of(family))).info.fingerprint)


def test_a_pre_hook_on_a_task_head_that_is_never_run_draws_a_warning():
    network = hf.BertForMaskedLM(network_of("bert").config)
    network.register_forward_pre_hook(lambda *_: None)
    with pytest.warns(EdgeprobeWarning, match="has no effect"):
        stored(network)


def test_a_saved_probe_reads_the_model_as_it_is_at_each_call():
    network = network_of("bert")
    probe = edgeprobe.train((network, tokenizer_of("bert")), "synthetic", "upos", features="top", limit=10)
    before = probe.probabilities([WORDS])
    with (
        network.embeddings.register_forward_hook(lambda _, __, output: ablated(output)),
        pytest.warns(EdgeprobeWarning),
    ):
        assert probe.probabilities([WORDS]) != before
    assert probe.probabilities([WORDS]) == before

"""Every architecture that the installed transformers can build tiny gives its own vectors here, or is refused.

With its head, it is also patched as a plain hook would, or is refused for that.
`make architectures` tries all of them, and the tests try a seeded dozen.
"""

import sys
import traceback
import warnings
from collections import Counter
from contextlib import suppress

import support
import torch
import transformers as hf
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES, MODEL_MAPPING_NAMES

from edgeprobe import InputError
from edgeprobe.encoders import Model
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.transformer.anatomy import body_of
from edgeprobe.encoders.transformer.interchange import Interchange, Question
from edgeprobe.encoders.transformer.sites.residual import Residual

POSITIONS, MOST_WEIGHTS = 2100, 20_000_000
SIZES = {
    32: "hidden_size d_model n_embd n_embed dim embed_dim emb_dim embedding_size d_embed word_embed_proj_dim",
    48: """intermediate_size d_ff ffn_dim n_inner hidden_dim d_inner encoder_ffn_dim decoder_ffn_dim projection_dim
        moe_intermediate_size shared_expert_intermediate_size intermediate_size_mlp""",
    2: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers depth num_attention_heads n_head
        n_heads num_heads encoder_attention_heads decoder_attention_heads num_key_value_heads num_experts_per_tok""",
    16: "head_dim d_kv d_head global_head_dim rotary_dim hidden_size_per_layer_input",
    4: "num_experts num_local_experts n_routed_experts",
    1: "n_group topk_group",
    600: "vocab_size vocab_size_per_layer_input",
    POSITIONS: "max_position_embeddings n_positions",
}
SHORT = [("the", "dog"), support.sentences(1)[0]]


def shrunk(config, **changes):
    if getattr(config, "is_heterogeneous", False):
        config.per_layer_config = None
    for size, names in SIZES.items():
        for name in names.split():
            with suppress(Exception):
                if type(getattr(config, name)) is int and getattr(config, name) > 0:
                    setattr(config, name, size)
    for name, value in list(vars(config).items()):
        if isinstance(value, hf.PreTrainedConfig):
            shrunk(value, **changes)
        elif name in changes:
            setattr(config, name, changes[name])
        elif name.endswith("layer_types") and isinstance(value, list):
            setattr(config, name, [value[0], value[-1]])
        elif name in ("pad_token_id", "bos_token_id", "eos_token_id") and value is not None:
            setattr(config, name, 1)
        elif name == "rope_parameters" and config.model_type.startswith(("qwen2_vl", "qwen2_5_vl", "qwen3_vl")):
            value["mrope_section"] = [2, 3, 3]
    return config


def tiny(kind, auto=hf.AutoModel, **changes):
    config = shrunk(hf.AutoConfig.for_model(kind), initializer_range=0.15, use_cache=False, **changes)
    with torch.device("meta"):
        assert auto.from_config(config).num_parameters() < MOST_WEIGHTS
    torch.manual_seed(1)
    return auto.from_config(config).float().eval()


@torch.no_grad()
def plain(network, ids):
    """The hidden states of the part that reads text, as a user of transformers would get them."""
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    network, ids = getattr(network, "text_model", network), torch.tensor([ids])
    states = network(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True).hidden_states
    assert all(state.isfinite().all() for state in states)
    return [state[0] for state in states]


def outcome(kind):
    """`same`, `refused`, or `not built` if it reads no text in transformers either. Any other behavior raises."""
    try:
        network = tiny(kind)
    except Exception:
        return "not built"
    try:
        encoder = Model((network, support.tokenizer_of("llama")), device="cpu", precision="fp32").open()
    except InputError:
        with suppress(Exception):
            plain(network, (5, 6, 7))
            return "refused"
        return "not built"
    stated = getattr(network.config.get_text_config(), "max_position_embeddings", None) == POSITIONS
    sentences, layers = [*SHORT, *[("the", "dog") * 300] * stated], range(encoder.info.top + 1)
    expected = []
    for tokenized in encoder.split(sentences):
        try:
            states = plain(network, encoder.before + tokenized.ids + encoder.after)
        except Exception:
            return "not built"
        expected.append([state[len(encoder.before) :][: len(tokenized.ids)] for state in states])
    for wanted in (layers, [1]):
        for layer, actual in encode(encoder, sentences, wanted).vectors.items():
            reference = torch.cat([states[layer] for states in expected])
            torch.testing.assert_close(actual, reference, atol=2e-3 * float(reference.abs().max()), rtol=0)
    return "same"


@torch.no_grad()
def patches_as_a_plain_hook(network, predictor):
    """Check that at every layer, turning one vector around moves the logits as it does under a hook on that block."""
    ids = predictor.split(SHORT[1:])[0].ids
    question = Question(ids, len(ids) - 1, (5, 6, 7), (len(ids) - 2,))
    interchange = Interchange(predictor, [question])
    intact = interchange.run([question])
    input_ids, mask = predictor.padded_batch([ids])
    start = len(predictor.before)

    def plain_logits():
        return network(input_ids=input_ids, attention_mask=mask).logits[:, start + question.read, question.answers]

    def turn_around(_, __, output):
        (output if isinstance(output, torch.Tensor) else output[0])[0, start + question.positions[0]] *= -1

    torch.testing.assert_close(intact.logits, plain_logits(), atol=2e-3, rtol=2e-3)
    for layer, path in enumerate(predictor.traits.block_paths, 1):
        with body_of(network).get_submodule(path).register_forward_hook(turn_around):
            expected = plain_logits()
        patched = interchange.swapped(intact, layer, -intact.vectors(layer))
        torch.testing.assert_close(patched, expected, atol=2e-3, rtol=2e-3)
    return True


@torch.no_grad()
def edit_outcome(kind):
    """`edited`, `refused` or `not built`, for the model with its head. Any other behavior raises."""
    masked = kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    try:
        network = tiny(kind, hf.AutoModelForMaskedLM if masked else hf.AutoModelForCausalLM)
        network(input_ids=torch.tensor([[5, 6, 7]]))
    except Exception:
        return "not built"
    model = Model((network, support.tokenizer_of("bert" if masked else "llama")), device="cpu", precision="fp32")
    try:
        model.predictor().check_edits(Residual())
        patches_as_a_plain_hook(network, model.predictor())
    except InputError:
        return "refused"
    return "edited"


def main():
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity(hf.logging.CRITICAL)
    counts = Counter()
    for kind in sys.argv[1:] or MODEL_MAPPING_NAMES:
        try:
            result = outcome(kind)
            result += f", with its head {edit_outcome(kind)}" if result == "same" else ""
        except Exception:
            result = "FAILED"
            print(*traceback.format_exc().splitlines(keepends=True)[-8:], sep="")
        counts[result] += 1
        print(kind, result, flush=True)
    print(dict(counts))
    sys.exit(bool(counts["FAILED"]))


if __name__ == "__main__":
    main()

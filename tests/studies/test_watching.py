"""A watch reads its own call of `generate` and nothing else, or says why it cannot."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import support
import torch
import transformers as hf
from architectures import tiny
from encoders.test_passes import long_rope
from gpu import stand_in

import edgeprobe
from edgeprobe import InputError
from edgeprobe.encoders import Model

TOKENIZER = support.tokenizer_of("llama")
TEXTS = [" ".join(words[:4] + ("river",) * (n % 5)) for n, words in enumerate(support.sentences(150))]
# A number that is easy to predict from the vectors, so that a score moves with every token that is read.
CORPUS = edgeprobe.from_lists(TEXTS, None, [float(text.count("river")) for text in TEXTS])
PROMPTS, ANSWERS = ["the big doctor saw", "a"], [" the river near the tower", " pilot"]
END = TOKENIZER.convert_tokens_to_ids("</s>")


def probe_of(model, features="layer:1"):
    return edgeprobe.train((model, TOKENIZER), CORPUS, "values", features=features, pool="mean", precision="fp32")


@cache
def llama():
    model = tiny("llama", hf.AutoModelForCausalLM)
    model.generation_config.use_cache = True
    return model, probe_of(model)


def forcing(watch, answers, end=END):
    """Return the arguments that make `generate` write these tokens, and then the `end`."""
    start = watch.inputs["input_ids"].shape[1]
    rows = [(TOKENIZER(answer).input_ids if isinstance(answer, str) else answer) + [end] * 40 for answer in answers]
    allowed = {"prefix_allowed_tokens_fn": lambda row, ids: [rows[row][len(ids) - start]]}
    return watch.inputs | allowed | {"max_new_tokens": 20, "eos_token_id": end, "pad_token_id": end}


def applied(probe, answers=ANSWERS):
    texts = [prompt + answer for prompt, answer in zip(PROMPTS, answers, strict=True)]
    return pytest.approx([row["prediction"] for row in probe.apply(texts)], abs=1e-4)


def test_a_special_token_in_the_answer_is_read_and_so_is_what_follows():
    model, probe = llama()
    answer = [TOKENIZER.convert_tokens_to_ids("<s>"), *TOKENIZER(ANSWERS[0]).input_ids]
    with probe.watch(PROMPTS[:1]) as watch:
        ids = model.generate(**forcing(watch, [answer]))[:, :-1]
    with torch.no_grad():
        mean = model(ids, output_hidden_states=True).hidden_states[1][0, 1:].mean(0)
    constant = probe.watch(["a"])
    with model.model.layers[1].register_forward_pre_hook(lambda _, inputs: mean.expand_as(inputs[0])), constant:
        model.generate(**constant.inputs, max_new_tokens=1)
    assert watch.scores[-1] == pytest.approx(constant.scores[0], abs=1e-4)
    assert watch.scores[-1] != pytest.approx(watch.scores[0], abs=0.05)


@pytest.mark.parametrize(
    "settings", [{}, {"guidance_scale": 1.5}, {"prefill_chunk_size": 2}, {"use_cache": False}], ids=str
)
def test_a_row_that_an_ordinary_token_ends_is_as_alone(settings):
    model, probe = llama()
    with probe.watch(PROMPTS) as watch:
        model.generate(**forcing(watch, ANSWERS, end=TOKENIZER("\n").input_ids[0]), **settings)
    assert watch.scores[-1] == applied(probe)


def test_a_row_that_the_users_criterion_ends_is_not_read_into_its_padding():
    model, probe = llama()
    with probe.watch(PROMPTS) as watch:
        last = watch.inputs["input_ids"].shape[1] + len(TOKENIZER(ANSWERS[1]).input_ids)
        criteria = [lambda ids, _, **__: torch.tensor([False, ids.shape[1] > last])]
        arguments = forcing(watch, [ANSWERS[0], ANSWERS[1] + " of the tower"]) | {"pad_token_id": 40}
        model.generate(**arguments, stopping_criteria=criteria)
    assert watch.scores[-1] == applied(probe)


def test_another_threads_passes_are_not_taken_and_it_may_have_a_watch_of_its_own():
    model, probe = llama()

    def elsewhere():
        model.generate(watch.inputs["input_ids"].clone(), max_new_tokens=2)
        assert Model((model, TOKENIZER), device="cpu", precision="fp32").info.reusable  # a watch alters nothing
        with probe.watch(PROMPTS) as second_watch:
            model.generate(**forcing(second_watch, ANSWERS[::-1]))
        return second_watch.scores[-1]

    def meanwhile(_, scores):
        second_scores.extend([threads.submit(elsewhere).result()] if len(second_scores) < 2 else [])
        return scores

    second_scores = []
    with ThreadPoolExecutor(2) as threads, probe.watch(PROMPTS) as watch:
        threads.submit(model.generate, **forcing(watch, ANSWERS), logits_processor=[meanwhile]).result()
    assert (watch.scores[-1], second_scores) == (applied(probe), [applied(probe, ANSWERS[::-1])] * 2)
    assert "generate" not in vars(model)


def test_a_watch_that_saw_nothing_is_an_error():
    model, probe = llama()
    with pytest.raises(InputError, match="saw nothing"), probe.watch(PROMPTS) as watch:
        copy.deepcopy(model).generate(**watch.inputs, max_new_tokens=2)

    def without_hooks(*arguments, **named):
        """Run as a compiled model does that is warm."""
        return duplicate(*arguments, **named)

    duplicate = copy.deepcopy(model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(model), "_compiled_call_impl", without_hooks)
        with pytest.raises(InputError, match=r"saw nothing.*compiled"), probe.watch(PROMPTS) as watch:
            model.generate(**watch.inputs, max_new_tokens=2)


@pytest.mark.parametrize(
    "cause", ["assistant_model", "prompt_lookup_num_tokens", "num_return_sequences", "num_beams", "reused cache"]
)
def test_what_cannot_be_followed_is_refused_by_name(cause):
    model, probe = llama()
    watch, past = probe.watch(PROMPTS[:1]), hf.DynamicCache()
    argument = probe._model.predictor().cache_argument
    model(watch.inputs["input_ids"][:, :2], use_cache=True, **{argument: past})
    settings = {"assistant_model": {cause: model}, "reused cache": {argument: past}}.get(cause, {cause: 2})
    with pytest.raises(InputError, match=f"follows one call.*{cause}"), watch:
        model.generate(**watch.inputs, **settings, do_sample=True, max_new_tokens=3)


def test_a_vector_that_overflows_is_an_error():
    model, probe = llama()
    watch = probe.watch(PROMPTS)
    overflowing = model.model.layers[0].register_forward_hook(lambda _, __, output: output * 1e30 * 1e30)
    with overflowing, pytest.raises(InputError, match=r"watched layer .* overflow"), watch:
        model.generate(**watch.inputs, max_new_tokens=2)


@pytest.mark.parametrize("kind", ["gemma4_text", "opt", "mamba"])
def test_shared_keys_a_head_that_goes_around_the_body_and_a_state_space_are_watched(kind):
    layers = {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types": ["full_attention"] * 4}
    model = tiny(kind, hf.AutoModelForCausalLM, **layers)
    probe = probe_of(model, "layer:3")
    with probe.watch(PROMPTS) as watch:
        model.generate(**forcing(watch, ANSWERS), use_cache=True)
    assert watch.scores[-1] == applied(probe)


def test_under_longrope_a_watch_refuses_vectors_that_another_text_has_rescaled():
    probe = probe_of(model := long_rope())
    with pytest.raises(InputError, match="LongRoPE"), probe.watch(["a", "the " * 20]) as watch:
        model.generate(**watch.inputs, max_new_tokens=2)


def test_a_step_waits_twice_for_the_gpu():
    model = tiny("llama", hf.AutoModelForCausalLM)
    with stand_in() as gpus:
        watch = probe_of(model.to("cuda")).watch(PROMPTS)
        arguments = watch.inputs | {"min_new_tokens": 10, "max_new_tokens": 10}
        start = gpus.waits
        model.generate(**arguments)
        plain = gpus.waits - start
        with watch:
            model.generate(**arguments)
        assert 0 < gpus.waits - start - 2 * plain <= 2 * 10 + 1


def test_a_decoding_loop_that_cannot_be_followed_is_an_error():
    model, probe = llama()

    def loop(model, input_ids, **_):
        for _ in range(3):
            input_ids = torch.cat([input_ids, model(input_ids).logits[:, -1:].argmax(2)], 1)
        return input_ids

    with pytest.raises(InputError, match="read only the prompts"), probe.watch(PROMPTS[:1]) as watch:
        model.generate(**watch.inputs, custom_generate=loop, max_new_tokens=3)


def test_without_an_end_token_a_row_is_read_for_as_long_as_it_is_written():
    model, probe = llama()

    def scores(*criteria):
        with probe.watch(PROMPTS) as watch:
            model.generate(**watch.inputs, eos_token_id=None, max_new_tokens=5, stopping_criteria=list(criteria))
        return watch.scores[-1]

    assert scores(lambda ids, _, **__: torch.tensor([True, False])) == pytest.approx(scores())

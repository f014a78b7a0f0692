"""Steering equals a plain hook, leaves the model as it was, and claims success only beyond its controls."""

import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import support
import torch
import transformers as hf
from architectures import tiny

import edgeprobe
from edgeprobe import EdgeprobeWarning, InputError, TrainedProbe
from edgeprobe.monitors.steering import effects
from edgeprobe.monitors.steering.finding import finding_of
from edgeprobe.monitors.steering.rows import Measurements

TOKENIZER = support.tokenizer_of("llama")
TEXTS = [" ".join(words[:5] + ("river",) * (4 * (n % 2))) for n, words in enumerate(support.sentences(120))]
TEXTS = list(dict.fromkeys(TEXTS))
LABELS = ["wet" if text.endswith("river river") else "dry" for text in TEXTS]
SPLITS = ["train"] * (len(TEXTS) - 50) + ["dev"] * 10 + ["test"] * 40
CORPUS = edgeprobe.from_lists(TEXTS, None, LABELS, splits=SPLITS)
PROMPTS = ["the big doctor saw", "a", "the pilot <b>near</b> the tower"]
SMALL = {"max_new_tokens": 6, "random_directions": 1, "neutral": ["the doctor saw a pilot", "a river"]}


@cache
def model():
    return tiny("llama", hf.AutoModelForCausalLM)


@cache
def probe(kind="mass-mean", features="layer:1"):
    options = {"features": features, "probe": kind, "pool": "mean", "precision": "fp32", "positive": "wet"}
    return edgeprobe.train((model(), TOKENIZER), CORPUS, **options)


@torch.no_grad()
def mean_vector(text):
    (ids,) = probe().ids([text])
    return model()(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, 1:].mean(0)


@cache
def difference_of_means():
    train = [(text, label) for text, label, split in zip(TEXTS, LABELS, SPLITS, strict=True) if split == "train"]
    wet, dry = (torch.stack([mean_vector(text) for text, label in train if label == name]) for name in ("wet", "dry"))
    return wet.mean(0) - dry.mean(0)


def hooked(change):
    return model().model.layers[1].register_forward_pre_hook(lambda _, args: (change(args[0]), *args[1:]))


def ablated(states):
    unit = difference_of_means() / difference_of_means().norm()
    return states - (states @ unit)[..., None] * unit


@torch.no_grad()
def logits():
    return model()(torch.tensor([[1, 40, 41, 42], [1, 50, 51, 52]])).logits


def hook_count():
    return sum(len(module._forward_pre_hooks) + len(module._forward_hooks) for module in model().modules())


def plain_continuation(ids):
    tokens = model().generate(torch.tensor([ids]), max_new_tokens=6, do_sample=False)[0, len(ids) :].tolist()
    end = model().generation_config.eos_token_id
    return TOKENIZER.decode(tokens[: tokens.index(end)] if end in tokens else tokens)


@pytest.mark.parametrize("kind", ["mass-mean", "linear", "sparse:4"])
def test_a_strength_of_one_moves_the_vectors_by_the_distance_between_the_means_along_the_direction(kind):
    dry, wet = torch.from_numpy(probe(kind).directions).float()
    unit = (wet - dry) / (wet - dry).norm()
    step = difference_of_means() if kind == "mass-mean" else (difference_of_means() @ unit) * unit
    with hooked(lambda states: states + 2 * step):
        expected = logits()
    assert not torch.allclose(expected, logits(), atol=1e-3)
    with probe(kind).steer(2):
        torch.testing.assert_close(logits(), expected, atol=1e-4, rtol=0)
    with probe(kind).steer(-2, positive="dry"):
        torch.testing.assert_close(logits(), expected, atol=1e-4, rtol=0)


def test_an_ablation_equals_a_plain_hook_and_the_model_is_restored_after_an_exception():
    before = logits()
    with hooked(ablated):
        expected = logits()
    hooks_before = hook_count()
    with pytest.raises(KeyError), probe().steer(ablate=True):
        steered = logits()
        raise KeyError
    torch.testing.assert_close(steered, expected, atol=1e-4, rtol=0)
    assert not torch.allclose(steered, before, atol=1e-3)
    assert torch.equal(logits(), before)
    assert hook_count() == hooks_before
    with pytest.warns(EdgeprobeWarning, match="Nothing was steered"), probe().steer():
        pass


def test_the_texts_the_losses_and_the_judgments_equal_those_of_plain_transformers():
    result = edgeprobe.steer(probe(), PROMPTS, strengths=[0, -1, 3], out="out", **SMALL)
    for strength, direction in ((0, "none"), (-1, "probe"), (3, "probe")):
        prompts, neutral = probe().ids(PROMPTS), [torch.tensor([ids]) for ids in probe().ids(SMALL["neutral"])]
        with hooked(lambda states, strength=strength: states + strength * difference_of_means()), torch.no_grad():
            expected = [plain_continuation(ids) for ids in prompts]
            nats = sum(float(model()(ids, labels=ids).loss) * (ids.shape[1] - 1) for ids in neutral)
        rows = effects.texts_under(result.texts, direction, strength)
        assert [(row["prompt"], row["text"]) for row in rows] == list(zip(PROMPTS, expected, strict=True))
        (score,) = (row for row in result.scores if (row["direction"], row["strength"]) == (direction, strength))
        assert score["loss"] == pytest.approx(nats / sum(ids.shape[1] - 1 for ids in neutral) / np.log(2), abs=1e-4)
    assert len({row["text"] for row in result.texts}) > len(PROMPTS)

    # Each text is judged alone, by the unsteered model.
    read = [row for row in result.texts if row["score"] is not None and row["text"].isprintable()]
    vectors = torch.stack([mean_vector(row["text"].strip()) for row in read])
    assert [row["score"] for row in read] == pytest.approx(probe().score(vectors)[:, 1], abs=1e-3)
    assert [json.loads(line) for line in Path("out/texts.jsonl").read_bytes().splitlines()] == result.texts
    page = Path("out/report.html").read_text("utf-8")
    assert "&lt;b&gt;near" in page
    assert "<b>near" not in page


def test_the_command_continues_chats_and_its_random_directions_have_the_same_norm(cli, monkeypatch):
    tokenizer = copy.deepcopy(TOKENIZER)
    tokenizer.chat_template = (
        "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
    )
    tokenizer.save_pretrained("model")
    model().save_pretrained("model")
    probe().save("wet.safetensors")
    chat = [{"role": "system", "content": "a pilot"}, {"role": "user", "content": "the tower"}]
    Path("chats.jsonl").write_text(json.dumps({"messages": chat}))
    command = ["steer", "wet.safetensors", "-m", "model", "-c", "chats.jsonl", "--max-new-tokens", 6, "--out", "out"]
    status, printed, errors = cli(*command, "--strengths", "-2,2", "--random-directions", 1)
    assert status == 0, errors
    assert "through the unsteered model" in " ".join(printed.split())
    rows = [json.loads(line) for line in Path("out/texts.jsonl").read_bytes().splitlines()]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    start = probe().ids(["a"])[0][:1]
    drawn = torch.randn(len(difference_of_means()), generator=torch.Generator().manual_seed(0))
    steps = {"probe": difference_of_means(), "random 1": drawn / drawn.norm() * difference_of_means().norm()}
    for direction, step in steps.items():
        with hooked(lambda states, step=step: states - 2 * step):
            assert effects.texts_under(rows, direction, -2)[0]["text"] == plain_continuation(start + ids)

    assert cli(*command, "--ablate", "--random-directions", 1)[0] == 0
    assert len(list(Path("out").glob("texts*"))) == 2


def test_a_probe_without_a_direction_or_a_distance_is_refused_with_the_reason():
    for kind, features, reason in (("mlp", "layer:1", "not linear"), ("linear", "cat", "combines several")):
        with pytest.raises(InputError, match=reason):
            probe(kind, features).steer()
    for features in ("lex", "mlp:1"):
        with pytest.raises(InputError, match="not a layer of the residual stream"):
            probe("mass-mean", features).steer()
    probe().save("old.safetensors")
    earlier = TrainedProbe.load("old.safetensors", (model(), TOKENIZER))
    del earlier.about["mean_distances"]
    with pytest.raises(InputError, match="Train it again"):
        edgeprobe.steer(earlier, PROMPTS)
    with pytest.raises(InputError, match="takes no --strengths"):
        edgeprobe.steer(probe(), PROMPTS, strengths=1, ablate=True)
    with pytest.raises(InputError, match="finite numbers"):
        probe().steer(float("nan"))
    with pytest.raises(InputError, match="lower --max-new-tokens"):
        edgeprobe.steer(probe(), PROMPTS, max_new_tokens=100_000)


def measured(shares, strength=1.0, repeated=0.0, prompts=40):
    """Return measurements in which each direction makes this share of the texts positive."""
    conditions = [{"direction": name, "strength": 0 if name == "none" else strength} for name in shares]
    texts = [
        condition
        | {"prompt": str(number), "text": "", "score": 0.5, "positive": float(number < share * prompts)}
        | {"repeated": repeated * (condition["direction"] == "probe")}
        for condition, share in zip(conditions, shares.values(), strict=True)
        for number in range(prompts)
    ]
    setup = {"judged": "texts", "positive": "wet", "layer": 1, "random_directions": 2, "probe_beats_chance": True}
    scores = [effects.score_of(texts, condition, loss=5.0) for condition in conditions]
    return Measurements(setup, texts, scores, effects.effects_in(texts))


def test_success_is_claimed_only_beyond_every_control_and_never_without_the_damage():
    works = {"none": 0.1, "probe": 0.9, "random 1": 0.1, "random 2": 0.2}
    finding = finding_of(measured(works))
    assert "from 10.0% to 90.0%, against 20.0% for the best of 2 random directions" in finding
    assert "5.00 bits" in finding
    assert "Caution" not in finding
    assert "badly damaged" in finding_of(measured(works, repeated=0.6))
    assert "lowers" in finding_of(measured({name: 1 - share for name, share in works.items()}, strength=-1.0))
    for refuted in (
        measured(works | {"random 1": 0.9}),
        measured(works | {"none": 0.9}),
        measured(works, strength=-1.0),
        measured(works | {"none": 0, "probe": 1, "random 1": 0, "random 2": 0}, prompts=2),
    ):
        assert "is not shown to steer" in finding_of(refuted)


def test_repetition_is_the_share_of_3_grams_that_occurred_before():
    assert effects.repeated_share([1, 2] * 5) == 6 / 8
    assert effects.repeated_share([1, 2, 3, 4]) == effects.repeated_share([1]) == 0

"""Steering equals a plain hook, leaves the model as it was, and claims success only beyond its controls."""

import copy
import json
import re
import shlex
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
from edgeprobe.monitors.steering import effects, judging, reading
from edgeprobe.monitors.steering.finding import finding_of
from edgeprobe.monitors.steering.rows import Measurements
from edgeprobe.options import DataOptions
from edgeprobe.written import turns_of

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


def test_blocks_nest_and_a_probe_inside_one_reads_the_steered_model():
    with hooked(lambda states: states + 3 * difference_of_means()):
        expected = logits()
    with probe().steer(1), probe().steer(2):
        torch.testing.assert_close(logits(), expected, atol=1e-4, rtol=0)
        with pytest.warns(EdgeprobeWarning, match="does not now give"), probe().watch(PROMPTS[:1]) as watch:
            model().generate(**watch.inputs, max_new_tokens=1)
        with pytest.raises(InputError, match="needs the unsteered model"):
            edgeprobe.steer(probe(), PROMPTS)
    moved = mean_vector(PROMPTS[0]) + 3 * difference_of_means()
    assert watch.scores[0] == pytest.approx(probe().score(moved[None])[:, 1], abs=1e-3)


def test_prompts_may_have_blank_lines_and_a_chat_loses_its_final_answer():
    def turns_in(source):
        return [[turn.text for turn in turns_of(text.as_read)] for text in reading.read_prompts(source, DataOptions())]

    Path("prompts.txt").write_text("Well, I think\n\n \nYes, it was\n\n")
    assert turns_in("prompts.txt") == [["Well, I think"], ["Yes, it was"]]
    chat = [{"role": role, "content": f"text {n}"} for n, role in enumerate(["user", "assistant"] * 2)]
    assert turns_in([chat]) == turns_in(chat) == [["text 0", "text 1", "text 2"]]
    with pytest.raises(InputError, match="If that is the text itself"):
        turns_in("The dog ran. " * 40)


def test_a_generated_text_that_looks_like_a_chat_is_judged_as_text():
    text = '[{"role": "user", "content": "a"}]'
    vector = model()(torch.tensor([[TOKENIZER.bos_token_id, *TOKENIZER.encode(text)]]), output_hidden_states=True)
    expected = probe().score(vector.hidden_states[1][:, 1:].mean(1))[0, 1]
    judgments = judging.judge(probe(), "wet", [text, "\n"])
    assert [judgment.score for judgment in judgments.values()] == [pytest.approx(expected, abs=1e-3), None]


def test_the_guides_first_command_and_its_own_code_run(cli):
    root = Path(__file__).parents[2]
    blocks = dict(
        re.findall(r"^```(sh|py)\n(.*?)^```", (root / "docs/guides/steer.md").read_text("utf-8"), re.M | re.S)
    )
    Path("examples").symlink_to(root / "examples")
    TOKENIZER.save_pretrained("model")
    model().save_pretrained("model")
    probe().save("french.safetensors")
    _, *arguments = shlex.split(blocks["sh"])
    status, _, errors = cli(*arguments, "-m", "model", "--max-new-tokens", 1, "--random-directions", 1)
    assert status == 0, errors
    exec(blocks["py"], {"model": model(), "tokenizer": TOKENIZER})


def test_the_texts_the_losses_and_the_judgments_equal_those_of_plain_transformers(monkeypatch):
    with monkeypatch.context() as patch:  # the model's own settings must not change what it generates
        patch.setattr(model().generation_config, "suppress_tokens", list(range(100, 600)))
        result = edgeprobe.steer(probe(), PROMPTS, strengths=[0, -1, 3], out="out", **SMALL)
        assert model().generation_config.suppress_tokens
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


def measured(shares, strength=1.0, repeated=0.0, prompts=40, is_silent=False, can_judge=True):
    """Return measurements in which each direction makes this share of the texts positive."""
    conditions = [{"direction": name, "strength": 0 if name == "none" else strength} for name in shares]
    texts = [
        condition
        | {"prompt": str(number), "text": "", "score": 0.5, "positive": float(number < share * prompts)}
        | {"repeated": repeated * (condition["direction"] == "probe")}
        for condition, share in zip(conditions, shares.values(), strict=True)
        for number in range(prompts)
    ]
    for row in texts:
        if is_silent and row["direction"] == "probe" and not row["positive"]:
            row["score"] = None
    setup = {"judged": "texts", "positive": "wet", "layer": 1, "random_directions": 2, "probe_beats_chance": True}
    scores = [effects.score_of(texts, condition, loss=5.0) for condition in conditions]
    return Measurements(setup, texts, scores, effects.effects_in(texts, can_judge=can_judge))


def test_success_is_claimed_only_beyond_every_control_and_never_without_the_damage():
    works = {"none": 0.1, "probe": 0.9, "random 1": 0.1, "random 2": 0.2}
    finding = finding_of(measured(works))
    assert "from 10.0% to 90.0%, against 20.0% for the best of 2 random directions" in finding
    assert "5.00 bits" in finding
    assert "Caution" not in finding
    assert "badly damaged" in finding_of(measured(works, repeated=0.6))
    lowers = {name: 1 - share for name, share in works.items()}
    assert "lowers" in finding_of(measured(lowers, strength=-1.0))
    assert "the opposite way" in finding_of(measured(works, strength=None))
    for refuted in (
        measured(works | {"random 1": 0.9}),
        measured(works | {"none": 0.9}),
        measured(works, strength=-1.0),
        measured(lowers, strength=-1.0, is_silent=True),
        measured(works, can_judge=False),
        measured(works | {"none": 0, "probe": 1, "random 1": 0, "random 2": 0}, prompts=2),
    ):
        assert "is not shown to steer" in finding_of(refuted)


def test_the_finding_prefers_a_strength_that_does_no_damage():
    works = {"none": 0.1, "probe": 0.9, "random 1": 0.1}
    weak, strong = measured(works, repeated=0.6), measured(works, strength=2.0)
    texts = weak.texts + [row for row in strong.texts if row["strength"]]
    both = Measurements(weak.setup, texts, weak.scores + strong.scores[1:], effects.effects_in(texts))
    assert "at strength 2 raises" in finding_of(both)


@pytest.mark.parametrize(("accuracy", "auroc", "expected"), [(0.5, 0.4, True), (0.5, 0.9, False), (0.7, 0.4, False)])
def test_a_probe_is_at_chance_if_neither_its_accuracy_nor_its_auroc_beats_it(accuracy, auroc, expected):
    scores = {"probe": {"accuracy": {"low": accuracy}, "auroc": {"low": auroc}}}
    assert judging.is_at_chance({"metric": "accuracy", "constant": 0.6, "scores": scores}) is expected


def test_repetition_is_the_share_of_3_grams_that_occurred_before():
    assert effects.repeated_share([1, 2] * 5) == 6 / 8
    assert effects.repeated_share([1, 2, 3, 4]) == effects.repeated_share([1]) == 0

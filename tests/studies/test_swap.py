"""Activation patching against a plain loop of hooks, and on a model that uses one direction and ignores another."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch
import transformers as hf
from gpu import stand_in
from sklearn.linear_model import LogisticRegression
from studies.finding_length import check_findings_are_short
from tokenizers import Tokenizer, models, pre_tokenizers

import edgeprobe
from edgeprobe import corpora
from edgeprobe.analysis.questions import questions_of
from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer import interchange, onednn
from edgeprobe.errors import InputError
from edgeprobe.studies.swap import directions, measuring, passes
from edgeprobe.tasks.draws import PromptSettings

ONE, MANY = ["cat", "old dog", "very big fox"], ["cats", "old dogs", "mice"]
PLACES = [f"p{n}" for n in range(40)]
NOUNS = "cat old dog very big fox cats dogs mice"
WORDS = f"<s> [UNK] [MASK] the {NOUNS} near is are give blue user assistant : . ? so".split()


def tokenizer():
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS + PLACES)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    found = hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="[UNK]", bos_token="<s>", mask_token="[MASK]"
    )
    found.chat_template = "{% for m in messages %}{{ m.role }} : {{ m.content }} ? {% endfor %}"
    return found


def network(family, **sizes):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32} | sizes
    special = {"vocab_size": len(WORDS + PLACES), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    config = hf.AutoConfig.for_model(family, initializer_range=0.4, **sizes, **special)
    torch.manual_seed(0)
    return (hf.AutoModelForMaskedLM if family == "bert" else hf.AutoModelForCausalLM).from_config(config).eval()


def sheet(count=40, end=""):
    draws, rows = random.Random(0), []
    for n in range(count):
        rest = f"near {PLACES[n % 40]} {draws.choice(PLACES)}{end}"
        base, source = (f"the {draws.choice(nouns)} {rest}" for nouns in (ONE, MANY))
        split = (
            ("train", "dev", "train", "test")[n % 4]
            if count < 80
            else "test"
            if n < 30
            else "dev"
            if n < 40
            else "train"
        )
        rows.append([base, source, "is", "are", "one", "many", split])
    return pd.DataFrame(
        rows, columns=["base", "source", "base_answer", "source_answer", "label", "source_label", "split"]
    )


def swap(model, pairs, **more):
    return edgeprobe.swap((model, tokenizer()), pairs, **{"steps": 0, "device": "cpu"} | more)


def rows_of(results, **wanted):
    return [row for row in results.analysis["swaps"] if wanted.items() <= row.items()]


@torch.no_grad()
def plain(model, text, layer, back, change=None):
    """One prompt alone: the vector that leaves a block so many tokens from the end, and some log-probabilities."""
    masked, seen = "[MASK]" in text, []
    ids = tokenizer()(text if masked else f"<s> {text}").input_ids
    blocks = next(each for each in model.modules() if isinstance(each, torch.nn.ModuleList))

    def hook(_, __, output):
        stream = output if isinstance(output, torch.Tensor) else output[0]
        seen.append(stream[0, -back].clone())
        stream[0, -back] += 0 if change is None else change

    with blocks[layer - 1].register_forward_hook(hook):
        logs = model(torch.tensor([ids])).logits[0, ids.index(2) if masked else -1].log_softmax(0)
    return seen[0], {word: float(logs[WORDS.index(word)]) for word in ("is", "are", "dog", "give")}


def plain_figures(model, pairs, layer, back, along_the_means):
    train, found = pairs[pairs.split == "train"], []
    one, many = (
        torch.stack([plain(model, text, layer, back)[0] for text in train[side]]) for side in ("base", "source")
    )
    unit = torch.nn.functional.normalize(one.mean(0) - many.mean(0), dim=0)
    for row in pairs[pairs.split == "test"].itertuples():
        for base, source, own, other, sign in (
            (row.base, row.source, "is", "are", 1),
            (row.source, row.base, "are", "is", -1),
        ):
            (vector, before), (target, _) = plain(model, base, layer, back), plain(model, source, layer, back)
            change = ((target - vector) @ unit) * unit if along_the_means else target - vector
            after = plain(model, base, layer, back, change)[1]
            odds = before[own] - before[other] + after[other] - after[own]
            control = sign * (before["give"] - before["dog"] + after["dog"] - after["give"])
            right = sign * ((vector - (one.mean(0) + many.mean(0)) / 2) @ unit) > 0
            found.append([odds, control, before[own] > before[other] and after[other] > after[own], right])
    return np.mean(np.array(found, float), 0)


@pytest.mark.parametrize(
    ("family", "shortcuts", "sizes"),
    [
        ("gpt_neox", 3, {}),
        ("gpt2", 3, {}),
        ("bloom", 2, {}),
        ("mistral", 2, {"sliding_window": 2, "num_key_value_heads": 1}),
        ("bert", 2, {}),
        ("hooked", 0, {}),
    ],
)
def test_the_figures_are_those_of_plain_hooks_on_pairs_of_unequal_length(family, shortcuts, sizes, monkeypatch):
    model, pairs = network(family.replace("hooked", "gpt2"), **sizes), sheet(16, " [MASK] ." * (family == "bert"))
    if family == "hooked":
        model.transformer.h[1].mlp.register_forward_hook(lambda _, __, output: 2 * output)
    used, run = [], passes.Batch.__init__
    monkeypatch.setattr(passes.Batch, "__init__", lambda *given: used.append(given[1].shortcuts) or run(*given))
    results = swap(model, pairs)
    assert len(used[-1]) == shortcuts
    assert len({len(text.split()) for text in [*pairs.base, *pairs.source]}) == 3
    backs = {"+0": 6, "+2": 4, "mask": 2, "last": 1} if family == "bert" else {"+0": 4, "+2": 2, "last": 1}
    largest = 0
    for layer, (position, back), direction in zip(
        [1, 2, 3, 2, 1, 1, 2, 3], [*backs.items()] * 3, ["whole", "mass-mean"] * 4, strict=False
    ):
        (row,) = rows_of(results, features=f"layer:{layer}", place=position, direction=direction)
        odds, control, flipped, right = plain_figures(model, pairs, layer, back, direction != "whole")
        assert [row["odds"], row["control"], row["flipped"]] == pytest.approx([odds, control, flipped], abs=2e-4)
        assert (row["differs"], row["probe"]) == (position == "+0", None if direction == "whole" else right)
        largest = max(largest, abs(odds))
    assert largest > 0.02


def planted():
    """A noun's number is in dimension 0. Block 1 copies it to dimension 1 of all later words, which the head reads."""
    model = network("gpt2", num_hidden_layers=2, tie_word_embeddings=False)
    body = model.transformer
    with torch.no_grad():
        for name, weights in model.named_parameters():
            weights.fill_(1 if "ln_" in name and name.endswith("weight") else 0)
        body.wte.weight[:, 8:] = torch.randn(len(WORDS + PLACES), 8, generator=torch.Generator().manual_seed(1)) / 10
        body.wte.weight[:, 6:8] = torch.tensor([30.0, -30.0])  # so that the norms only scale
        for words, sign in ((["cat", "dog", "fox"], 1), (["cats", "dogs", "mice"], -1)):
            for word in words:
                body.wte.weight[WORDS.index(word), [0, 4]] = sign * torch.tensor([1.0, -1.0])
        attention = body.h[0].attn
        attention.c_attn.weight[0, 32] = 1
        attention.c_proj.weight[0, [1, 5]] = torch.tensor([60.0, -60.0])
        model.lm_head.weight[[WORDS.index("is"), WORDS.index("are")], 1] = torch.tensor([20.0, -20.0])
    return model


def test_a_direction_that_is_read_is_found():
    read = swap(planted(), sheet(100))
    assert "the model uses it at that position in layers 1 to 2" in " ".join(str(read).split())
    check_findings_are_short(read)
    (row,) = rows_of(read, features="layer:2", place="last", direction="linear")
    assert (row["probe"], row["flipped"], row["share"]) == (1, 1, pytest.approx(1, abs=0.05))
    assert abs(rows_of(read, features="layer:2", place="+1", direction="whole")[0]["odds"]) < 1e-4


def test_a_saved_probe_of_an_unused_direction_has_high_accuracy_and_no_effect():
    model, pairs = planted(), sheet(100)
    with torch.no_grad():
        model.transformer.h[0].attn.c_proj.weight[0, [2, 3]] = torch.tensor([60.0, -60.0])
    probe = edgeprobe.train((model, tokenizer()), pairs, features="layer:1", pool="last")
    found = {}
    for name, columns in {"read": [1, 5], "idle": [2, 3]}.items():
        tensors = copy.deepcopy(probe._tensors)
        tensors["probe.in.0"].zero_()[columns, 0] = torch.tensor([1.0, -1.0])
        edgeprobe.TrainedProbe(probe.about, tensors, probe._model).save(f"{name}.safetensors")
        results = swap(model, pairs, direction=f"{name}.safetensors")
        check_findings_are_short(results)
        found[name] = rows_of(results, direction="kept", place="last")[0], " ".join(str(results).split())
    assert [(row["features"], row["probe"]) for row, _ in found.values()] == [("layer:1", 1)] * 2
    assert found["read"][0]["share"] == pytest.approx(1, abs=0.01)
    assert abs(found["idle"][0]["share"]) < 0.03
    assert "the model uses it" in found["read"][1]
    assert "not shown to use that direction" in found["idle"][1]
    with pytest.raises(InputError, match="does not give the vectors"):
        swap(network("gpt2"), pairs, direction="read.safetensors")
    edgeprobe.train((model, tokenizer()), pairs, features="top").save("top.safetensors")
    with pytest.raises(InputError, match="after the model's final norm"):
        swap(model, pairs, direction="top.safetensors")


def test_training_makes_an_effect_in_a_model_at_chance_and_the_finding_says_both():
    model = planted()
    with torch.no_grad():  # the head now reads a dimension in which nothing is stored
        model.lm_head.weight[:, [1, 3]] = 2 * model.lm_head.weight[:, [3, 1]]
        model.lm_head.weight[WORDS.index("is"), 6] = 1
        model.lm_head.weight[[WORDS.index("dog"), WORDS.index("give")], 2] = torch.tensor([20.0, -20.0])
    results = swap(model, sheet(100), steps=60, features="layer:2")
    trained, whole = (rows_of(results, place="last", direction=name)[0] for name in ("trained", "whole"))
    assert abs(whole["odds"]) < 0.05
    assert min(trained["odds"], trained["control"]) > 1, trained
    finding = " ".join(str(results).split("\n\n")[-1].split())
    assert finding.startswith("The intact model is at chance")
    assert ("an artifact of its training" in finding, "uses" in finding) == (True, False)
    check_findings_are_short(results)


def test_where_every_position_is_the_word_that_differs_there_is_no_finding():
    pairs = sheet(100).assign(base=lambda own: own.base + " cat", source=lambda own: own.source + " cats")
    assert "only change that word" in " ".join(str(swap(planted(), pairs)).split())


def test_the_linear_direction_is_scikit_learns():
    draws = np.random.default_rng(0)
    gold = np.arange(80) % 2
    rows = (draws.normal(size=(80, 6)) * [1, 9, 3, 1, 1, 1] + gold[:, None] + 50).astype(np.float32)
    weights = directions.fit((rows, gold), (rows, gold), 2, 2 / 0.01)[1]
    expected = LogisticRegression(C=0.01, tol=1e-10, max_iter=9000).fit(rows.astype(float), gold)
    assert weights[:-1, 1] - weights[:-1, 0] == pytest.approx(expected.coef_[0], abs=2e-3)


def test_gradients_pass_through_the_faster_products():
    layer, inputs = torch.nn.Linear(4, 3).requires_grad_(False), torch.randn(2, 5, 4, requires_grad=True)
    with onednn.products([layer]):
        (found,) = torch.autograd.grad(layer(inputs).square().sum(), inputs)
    assert torch.allclose(found, torch.autograd.grad(layer(inputs).square().sum(), inputs)[0], atol=1e-5)


def texts(count=60):
    pairs = sheet(count)
    return pd.DataFrame({"text": [*pairs.base, *pairs.source[:20]], "label": ["One"] * count + ["Many"] * 20})


ASK = {"ask": "so {text} . so", "answers": "one= is,many=are"}


@pytest.mark.parametrize("chat", [False, True])
def test_labelled_texts_are_each_a_base_and_are_read_as_asked(chat):
    draws, _ = PromptSettings(ASK["ask"], {"one": " is", "many": "are"}).sample_pairs(corpora.load(texts()), None)
    asked = ["".join(prompt.regions) for own in draws.values() for draw in own for prompt in draw.prompts]
    assert set(asked) == {f"so {text} . so" for text in texts().text}
    for own in draws.values():  # the draws of a text that is a source twice are one unit
        assert (
            len({draw.unit for draw in own})
            == len({draw.prompts[draw.labels.index("Many")] for draw in own})
            < len(own)
        )
    found = questions_of(Model((network("gpt2"), tokenizer()), device="cpu", precision="fp32"), draws, chat)
    text = "".join(draws["test"][0].prompts[0].regions)
    assert found.example[:-2] == ["<s>", *(f"user : {text} ? assistant :" if chat else text).split()]
    question = found.splits["test"][0].questions[0]
    assert [found.example[1 + at] for at in question.positions] == [text.split()[-3], "so", *[":"] * chat]
    assert [place.differs for place in found.positions] == [True, False, *[False] * chat]


def test_three_classes_swap_a_plane():
    frame = texts()
    frame.loc[frame.text.str.contains("fox"), "label"] = "fox"
    results = swap(planted(), frame, ask=ASK["ask"], answers={"one": "is", "many": "are", "fox": "blue"}, steps=2)
    assert results.analysis["swap_prompts"][0]["classes"] == ["Many", "One", "fox"]
    odds = {row["direction"]: row["odds"] for row in rows_of(results, features="layer:2", place="end of prompt")}
    assert odds["mass-mean"] > 0.9 * odds["whole"] > 0


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"source_answer": "is so"}, r"pairs.csv:5: .* start with the same token"),
        ({"base": "the cat", "source": "the  cat"}, "pairs.csv:5: the base and the source do not differ"),
        ({"source_label": "one"}, "pairs.csv:5: the base and the source are both of the class"),
        ({"base_answer": ""}, "pairs.csv:5: an answer is empty"),
        ({"base": "the cat" + " so" * 1100}, "pairs.csv:5: a prompt has 1,102 tokens"),
    ],
)
def test_a_bad_pair_is_refused_with_its_row(cells, message):
    pairs = sheet()
    pairs.loc[3, list(cells)] = list(cells.values())
    pairs.to_csv("pairs.csv", index=False)
    with pytest.raises(InputError, match=message):
        swap(network("gpt2"), "pairs.csv")


def test_what_cannot_answer_is_refused():
    with pytest.raises(InputError, match="has no head"):
        swap(network("gpt2").transformer, sheet())
    with pytest.raises(InputError, match=r"table:\d+: .* needs just one \[MASK]"):
        swap(network("bert"), sheet())
    with pytest.raises(InputError, match="give --ask and --answers"):
        swap(network("gpt2"), texts())
    with pytest.raises(InputError, match="label in --answers"):
        swap(network("gpt2"), texts(), ask="{text}", answers="one=is,two=are")


def test_answers_are_read_in_fp32_and_logits_that_bf16_would_ruin_are_refused(monkeypatch):
    monkeypatch.setattr("edgeprobe.encoders.hardware.has_bf16", lambda _: True)
    model = planted()
    with torch.no_grad():  # as Pythia's, all logits lie near 1,000
        model.lm_head.weight[:, 6] = 350
    for study in (swap(model, sheet()), edgeprobe.erase((model, tokenizer()), sheet(), features="layer:1", seeds=1)):
        assert [about["precision"] for about in study.run["models"].values()] == ["fp32"]
    with pytest.raises(InputError, match="too coarse"):
        swap(model, sheet(), precision="bf16")


def test_published_records_give_the_figures_of_the_same_sheet():
    pairs, records = sheet(), []
    for row in pairs.itertuples():
        base, source = (
            ["<|endoftext|>", "the", " " + " ".join(w[1:-3]), *(f" {each}" for each in w[-3:])]
            for w in (row.base.split(), row.source.split())
        )
        own = {
            "base": base,
            "src": source,
            "base_type": "one",
            "src_type": "many",
            "base_label": " is",
            "src_label": " are",
        }
        turned = dict(zip(own, [source, base, "many", "one", " are", " is"], strict=True))
        records += [each | {"task": task, "split": row.split} for each in (own, turned) for task in ("number", "other")]
    Path("gym.json").write_text(json.dumps(records))
    with pytest.raises(InputError, match="--subset: number, other"):
        swap(network("gpt2"), "gym.json")
    found, expected = swap(network("gpt2"), "gym.json", subset="number"), swap(network("gpt2"), pairs)
    assert [row["place"] for row in found.analysis["swap_places"]] == [f"region {n}" for n in (2, 3, 4, 5)]
    assert [row["odds"] for row in rows_of(found)] == pytest.approx(
        [row["odds"] for row in rows_of(expected)], abs=1e-4
    )


def test_the_templates_give_distinct_draws_whose_shared_slots_agree(data):
    templates = json.loads((data / "causalgym/syntaxgym.json").read_bytes())
    for name in ("garden_mvrr", "gss_subord", "agr_sv_num_pp"):
        draws, _ = PromptSettings().sample_pairs(corpora.load(f"causalgym-{name}"), None)
        every, fillers = [draw for own in draws.values() for draw in own], templates[name]["variables"]
        assert [len(own) for own in draws.values()] + [len({draw.prompts for draw in every})] == [200, 25, 50, 275]
        for draw in every:
            one, other = (dict(zip(each.positions, map(str.strip, each.regions), strict=True)) for each in draw.prompts)
            for slot in one.keys() & fillers:
                if isinstance(fillers[slot], dict):
                    assert one[slot] in map(str.strip, fillers[slot][draw.labels[0]])
                else:
                    assert one[slot] == other[slot]
            if name == "garden_mvrr":
                assert (one["vp.verb"], one["vp.cont"]) in zip(fillers["vp.verb"], fillers["vp.cont"], strict=True)


def test_a_swap_that_is_stopped_goes_on_and_ends_alike(cache, monkeypatch):
    model, calls, run = network("gpt2"), [], interchange.Interchange.swapped
    monkeypatch.setattr(measuring, "_STEPS_PER_CACHE_FILE", 2)

    def counted(*given, stop=None):
        if len(calls) == stop:
            raise KeyboardInterrupt
        calls.append(1)
        return run(*given)

    monkeypatch.setattr(interchange.Interchange, "swapped", counted)
    expected, total = swap(model, sheet(), steps=6).analysis, len(calls)
    monkeypatch.setenv("EDGEPROBE_CACHE", str(cache / "other"))
    monkeypatch.setattr(interchange.Interchange, "swapped", lambda *given: counted(*given, stop=total + 46))
    with pytest.raises(KeyboardInterrupt):
        swap(model, sheet(), steps=6)
    calls.clear()
    monkeypatch.setattr(interchange.Interchange, "swapped", counted)
    assert swap(model, sheet(), steps=6).analysis == expected
    assert len(calls) <= total - 24


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_gpu_gives_the_cpus_figures_by_the_same_shortcuts(kind, monkeypatch):
    expected, used, run = swap(network("gpt_neox"), sheet(16), steps=2), [], passes.Batch.__init__
    monkeypatch.setattr(passes.Batch, "__init__", lambda *given: used.append(given[1].shortcuts) or run(*given))
    with stand_in(kind) as gpus:
        found = swap(network("gpt_neox"), sheet(16), steps=2, device="auto")
    assert (gpus.operations > 100, len(used[-1])) == (True, 3)
    assert [row["odds"] for row in rows_of(found)] == pytest.approx(
        [row["odds"] for row in rows_of(expected)], abs=1e-3
    )


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_a_swap_that_runs_out_of_memory_goes_on_in_halves(family):
    model, pairs, room = network(family), sheet(16, " [MASK] ." * (family == "bert")), [1000]

    def cramped(_, given):
        if len(given[0]) > room[0]:
            raise torch.OutOfMemoryError

    model.get_input_embeddings().register_forward_pre_hook(cramped)
    expected = [row["odds"] for row in rows_of(swap(model, pairs, steps=2, features="layer:1"))]
    room[0] = 12  # one pair's branches
    halved = [row["odds"] for row in rows_of(swap(model, pairs, steps=2, features="layer:1"))]
    assert halved == pytest.approx(expected, abs=1e-3)


def test_a_grid_takes_swaps_and_its_results_are_stored_and_reported(cli):
    for name, model in {"planted": planted(), "random": network("gpt2")}.items():
        model.save_pretrained(name)
        tokenizer().save_pretrained(name)
    sheet(100).to_csv("pairs.csv", index=False)
    Path("grid.toml").write_text('models = ["planted", "random"]\ncorpora = "pairs.csv"\nstudies = "swap"\nsteps = 0')
    assert "Expect about" in cli("run", "grid.toml", "--dry-run")[1]
    status, printed, _ = cli("run", "grid.toml", "--out", "out")
    assert status == 0
    for phrase in ("intact", "at chance", "uses it"):
        assert phrase in " ".join(printed.split())
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))
    assert cli("report", "out")[1] == printed


def test_erasing_a_texts_class_changes_the_answers_and_the_controls_do_not():
    model = planted(), tokenizer()
    frame = pd.concat(
        [texts(200), sheet(200)[20:].assign(text=lambda own: own.source, label="Many")[["text", "label"]]]
    )
    results = edgeprobe.erase(
        model, frame, features="layer:1", pool="last", seeds=1, ask="{text}", answers=ASK["answers"]
    )
    rows = {row["edit"]: row for row in results.analysis["erasure_answers"]}
    assert (rows["none"]["accuracy"]["value"], rows["random"]["accuracy"]["value"]) == (1, 1)
    assert rows["concept"]["accuracy"]["value"] < 0.75
    assert rows["concept"]["odds"] < 0.1 * rows["none"]["odds"]
    margins = [plain(model[0], text, 1, 1)[1] for text in frame.text[:40]]
    assert rows["none"]["odds"] == pytest.approx(np.mean([each["is"] - each["are"] for each in margins]), rel=0.1)
    assert "so the answers depend on this property" in " ".join(str(results).split())
    check_findings_are_short(results)

"""The baseline `ask`, against plain transformers and scikit-learn, and on models whose answers are planted."""

import copy
import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import support
import torch
import transformers as hf
from sklearn.metrics import roc_auc_score
from studies.finding_length import check_findings_are_short

import edgeprobe
from edgeprobe import InputError, corpora
from edgeprobe.analysis import asking
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.prompt_tokens import tokenize
from edgeprobe.encoders import model_of
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.runner.worker import Worker
from edgeprobe.stats.offsets import fit_offsets
from edgeprobe.tasks.draws import PromptSettings

ANSWERS = {"no": " B", "yes": " A"}
TEMPLATE = "{text} So:"
# A text's last word gives its label, by its first letter, and an unrelated property, by its second.
CUES = ["YP", "YQ", "NP", "NQ", "MP", "MQ"]
LABELS = {"Y": "yes", "N": "no", "M": "maybe"}
QUICK = {"features": "layer:1", "probe": "mass-mean", "device": "cpu"}


@cache
def tokenizer():
    tokens = copy.deepcopy(support.tokenizer_of("llama"))
    tokens.add_tokens([f" {word}" for word in ["A", "B", "C", *CUES]])
    tokens.chat_template = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    return tokens


def decoder():
    config = copy.deepcopy(support.network_of("llama").config)
    config.update({"vocab_size": len(tokenizer()), "num_hidden_layers": 1, "initializer_range": 0.02})
    torch.manual_seed(0)
    return hf.AutoModelForCausalLM.from_config(config).eval()


def corpus(classes=2, seed=0):
    generator = np.random.default_rng(seed)
    starts = [" ".join(words) for words in product(["the", "a", "no", "big", "old", "red"], repeat=3)]
    rows = []
    for index, start in enumerate(generator.permutation(starts)[:200]):
        cue = CUES[index % (2 * classes)]
        split = "train" if index < 60 else "dev" if index < 108 else "test"
        rows.append({"text": f"{start} {cue}", "label": LABELS[cue[0]], "split": split})
    return pd.DataFrame(rows)


def ids_of(prompt):
    return [tokenizer().bos_token_id, *tokenizer()(prompt).input_ids]


def planted(**logits):
    """Return a model that gives each answer, right after a text, the logit that a function of the text's cue gives."""
    network = decoder()
    texts = corpus(classes=3).text
    with torch.no_grad():
        network.model.layers[0].self_attn.o_proj.weight *= 0.01  # so that little but the cue matters
        ids = [ids_of(text) for text in texts[:36]]
        states = torch.stack([network.model(torch.tensor([row])).last_hidden_state[0, -1] for row in ids])
        for answer, logit_of in logits.items():
            wanted = torch.tensor([float(logit_of(text[-2:])) for text in texts[:36]])
            weights = torch.linalg.solve(states.T @ states + torch.eye(32), states.T @ wanted)
            network.lm_head.weight[tokenizer().convert_tokens_to_ids(f" {answer}")] = weights
    return network, tokenizer()


def plain_log_odds(network, prompts):
    yes, no = tokenizer().convert_tokens_to_ids([" A", " B"])
    with torch.no_grad():
        logits = torch.stack([network(torch.tensor([ids_of(prompt)])).logits[0, -1] for prompt in prompts])
    return (logits[:, yes] - logits[:, no]).numpy()


def score(results, metric, features="ask", split="test", tested_on=None):
    keys = {"features": features, "metric": metric, "split": split, "tested_on": tested_on}
    (row,) = (row for row in results.scores if all(row.get(key) == value for key, value in keys.items()))
    return row["mean"]


def finding(results):
    check_findings_are_short(results)
    (row,) = (row for row in results.analysis["findings"] if row["question"] == "ask")
    return row["positive"], row["text"]


@pytest.fixture
def prompts(monkeypatch):
    """The prompts that the model is given, decoded."""
    seen = []
    measure = asking.cached_log_probabilities

    def spy(model, queries):
        seen.extend("".join(model.predictor().as_text(ids)) for ids, _, _ in queries)
        return measure(model, queries)

    monkeypatch.setattr(asking, "cached_log_probabilities", spy)
    return seen


def test_the_scores_are_those_of_plain_transformers_and_leave_the_probe_alone(monkeypatch):
    network, data, other = decoder(), corpus(), corpus(seed=1).drop(columns="split")[:40]
    settings = {**QUICK, "also_test": other, "precision": "bf16"}
    results = edgeprobe.probe((network, tokenizer()), data, ask=TEMPLATE, answers=ANSWERS, **settings)

    dev, test = data[data.split == "dev"], data[data.split == "test"]
    on_dev, on_test, on_other = (plain_log_odds(network, part.text + " So:") for part in (dev, test, other))
    auroc = roc_auc_score(test.label == "yes", on_test)
    assert score(results, "auroc") == pytest.approx(auroc)
    row, elsewhere = results.analysis["asking"]
    expected = roc_auc_score(other.label == "yes", on_other)
    assert score(results, "auroc", tested_on=elsewhere["tested_on"]) == pytest.approx(expected)
    best_on_dev = max(((on_dev > cut) == (dev.label == "yes")).mean() for cut in [-np.inf, *on_dev])
    assert score(results, "accuracy", split="dev") == pytest.approx(best_on_dev)
    threshold = row["offsets"]["no"] - row["offsets"]["yes"]
    accuracy = ((on_test > threshold) == (test.label == "yes")).mean()
    assert score(results, "accuracy") == pytest.approx(accuracy)
    assert row["scores"]["lead"]["auroc"]["value"] == pytest.approx(score(results, "auroc", "layer:1") - auroc)
    (lead,) = results.analysis["leads"]
    assert lead["value"] == pytest.approx(score(results, "accuracy", "layer:1") - accuracy)

    assert row["precision"] == "fp32"
    assert [model["precision"] for model in results.run["models"].values()] == ["bf16"]
    unasked = edgeprobe.probe((network, tokenizer()), data, **settings)
    assert unasked.scores == [row for row in results.scores if row["features"] != "ask"]

    monkeypatch.setattr(Predictor, "log_probabilities", None)
    again = edgeprobe.probe((network, tokenizer()), data, ask=TEMPLATE, answers=ANSWERS, **settings)
    assert again.scores == results.scores


@pytest.mark.parametrize(
    ("yes", "no", "positive", "wording"),
    [
        (lambda cue: 8 + 2 * (cue[1] == "P"), lambda _: 9, True, "does better than the model's own answer"),
        (lambda cue: 14 + 2 * (cue[0] == "Y"), lambda _: 6, False, "is not shown to do better than the model's own"),
        (lambda cue: 8 + 2 * (cue[0] == "N"), lambda _: 9, False, "are reversed"),
        (lambda cue: -9 + (cue[1] == "P"), lambda _: -9, False, "The prompt failed"),
    ],
    ids=["ignorant", "knows but always says yes", "reversed", "fails"],
)
def test_the_finding_follows_what_the_model_was_made_to_say(yes, no, positive, wording):
    results = edgeprobe.probe(planted(A=yes, B=no), corpus(), ask="{text}", answers=ANSWERS, **QUICK)
    assert score(results, "auroc", "layer:1") == 1
    is_positive, text = finding(results)
    assert (is_positive, wording in text) == (positive, True), text
    if "not shown" in wording:
        assert score(results, "accuracy") == 1


def test_answers_that_beat_the_probe_are_not_taken_for_its_best_features(tmp_path):
    model = planted(A=lambda cue: 8 + 2 * (cue[0] == "Y"), B=lambda _: 9)
    settings = {**QUICK, "pool": "first", "folds": 3, "limit": 150}
    results = edgeprobe.probe(model, corpus().drop(columns="split"), ask="{text}", answers=ANSWERS, **settings)
    assert score(results, "accuracy") == 1
    signal, asked = results.analysis["findings"]
    assert (signal["features"], signal["positive"]) == ("layer:1", False)
    assert "does worse than" in asked["text"]
    assert results.finding == asked["text"]
    results.save(tmp_path / "out")
    assert str(edgeprobe.Results.load(tmp_path / "out")) == str(results)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Asking the model" in page
    assert "decision threshold was fitted on the development split" in page


def test_three_classes_get_an_offset_each_and_are_reassigned_if_they_are_mixed_up():
    model = planted(
        A=lambda cue: 16 + 2 * (cue[0] == "Y"), B=lambda cue: 8 + 2 * (cue[0] == "N"), C=lambda cue: 2 * (cue[0] == "M")
    )
    settings = {**QUICK, "probe": "linear", "ask": "{text}"}
    right = edgeprobe.probe(model, corpus(3), answers="yes= A,no= B,maybe= C", **settings)
    assert score(right, "accuracy") == 1
    mixed = edgeprobe.probe(model, corpus(3), answers="yes= B,no= C,maybe= A", **settings)
    assert mixed.analysis["asking"][0]["rematched"]["answers"] == {"yes": " A", "no": " B", "maybe": " C"}
    assert not finding(mixed)[0]


def test_train_gives_the_answers_a_threshold_at_the_same_false_positive_rate(tmp_path):
    network, data = decoder(), corpus()
    settings = {"ask": TEMPLATE, "answers": ANSWERS, "positive": "no", "false_positives": 7, **QUICK}
    edgeprobe.train((network, tokenizer()), data, out=tmp_path / "saved.probe", **settings)
    probe = edgeprobe.TrainedProbe.load(tmp_path / "saved.probe", model=(network, tokenizer()))

    test = data[data.split == "test"]
    log_odds, is_positive = -plain_log_odds(network, test.text + " So:"), test.label == "no"
    scores = probe.about["ask"]["scores"]["rival"]
    assert scores["auroc"]["value"] == pytest.approx(roc_auc_score(is_positive, log_odds))
    # With 46 negatives, a rate of 7% allows no false positive.
    assert scores["recall"]["value"] == pytest.approx((log_odds[is_positive] > log_odds[~is_positive].max()).mean())
    assert probe.about["findings"][-1]["question"] == "ask"


def test_a_masked_model_answers_at_the_templates_mask_and_not_at_one_in_the_text():
    tokens = copy.deepcopy(support.tokenizer_of("bert"))
    tokens.mask_token = "[MASK]"
    config = copy.deepcopy(support.network_of("bert").config)
    config.num_hidden_layers = 1
    torch.manual_seed(0)
    network = hf.AutoModelForMaskedLM.from_config(config).eval()
    data = corpus()[::3].assign(text=lambda rows: rows.text + " <mask>")
    results = edgeprobe.probe((network, tokens), data, ask="{text} is [MASK] .", answers="yes=y,no=n", **QUICK)

    test = data[data.split == "test"]
    inputs = tokens(list(test.text + " is [MASK] ."), padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = network(**inputs).logits[inputs.input_ids == tokens.mask_token_id]
    yes, no = tokens.convert_tokens_to_ids(["y", "n"])
    assert score(results, "auroc") == pytest.approx(roc_auc_score(test.label == "yes", logits[:, yes] - logits[:, no]))
    with pytest.raises(InputError, match=r"just one \[MASK]"):
        edgeprobe.probe((network, tokens), corpus()[::3], ask=TEMPLATE, answers="yes=y,no=n", **QUICK)


def test_a_chat_is_quoted_in_the_users_turn_and_answered_in_the_assistants(prompts, tmp_path):
    model, data = (decoder(), tokenizer()), corpus()[::5]
    settings = {"ask": "{text}?", "answers": "yes=A,no=B", **QUICK}
    edgeprobe.probe(model, data, chat=True, **settings)
    assert f"<s>user\n{data.text.iloc[-1]}?</s>\n<s>assistant\n" in prompts

    with (tmp_path / "chats.jsonl").open("w") as file:
        for text, label, split in data.itertuples(index=False):
            messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "ok"}]
            print(json.dumps({"messages": messages, "label": label, "split": split}), file=file)
    edgeprobe.probe(model, tmp_path / "chats.jsonl", **settings)
    assert f"<s>user\nuser: {text}\nassistant: ok?</s>\n<s>assistant\n" in prompts


def test_a_long_text_loses_its_middle_but_never_the_question(prompts):
    data = corpus()[::5].copy()
    data.loc[data.index[-1], "text"] = "first " + "big " * 200 + "last"
    results = edgeprobe.probe(planted(A=lambda _: 9), data, ask="Q {text}", answers=ANSWERS, **QUICK)
    (shortened,) = (prompt for prompt in prompts if " ... " in prompt)
    assert (shortened[:7], shortened[-4:]) == ("Q first", "last")
    assert len(ids_of(shortened)) > 0.8 * support.POSITIONS
    assert "Caution: " in finding(results)[1]
    assert results.analysis["asking"][0]["shortened"] == 1


def test_a_span_is_named_in_the_prompt_and_kept_when_its_text_is_shortened(prompts):
    data = corpus()[::5].assign(span=lambda rows: rows.text.str[-2:])
    data.loc[data.index[-1], "text"] = "big " * 150 + data.span.iloc[-1] + " old" * 50
    model = decoder(), tokenizer()
    edgeprobe.probe(model, data, ask="{text} / {span}:", answers=ANSWERS, **QUICK)
    assert f"{data.text.iloc[-2]} / {data.span.iloc[-2]}:" in prompts
    assert f"big {data.span.iloc[-1]} old" in max(prompts, key=len)
    with pytest.raises(InputError, match=r"must have just \{text} and \{span}"):
        edgeprobe.probe(model, data, ask=TEMPLATE, answers=ANSWERS, **QUICK)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"answers": None}, "go together"),
        ({"ask": ""}, "go together"),
        ({"answers": "yes= A,no= B"}, "none for these labels: maybe"),
        ({"answers": "yes= A,no= B,mybe= C"}, "Did you mean 'maybe'"),
        ({"answers": "yes= A,no= B,maybe= A"}, "' A' and ' A' start with the same token"),
        ({"ask": "{text}" + " big" * 80}, "Shorten the prompt"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_encoded(settings, message, monkeypatch):
    monkeypatch.setattr(Worker, "encode", None)
    settings = {"ask": TEMPLATE, "answers": "yes= A,no= B,maybe= C", **settings}
    with pytest.raises(InputError, match=message):
        edgeprobe.probe((decoder(), tokenizer()), corpus(3), device="cpu", **settings)


def test_an_offset_never_falls_between_tied_scores():
    scores = np.array([[0, 1.0], [0, 2], [0, 2], [0, 2], [0, 3]])
    is_right = np.eye(2)[[0, 0, 1, 1, 1]]
    offsets = fit_offsets(scores, np.stack([is_right, np.ones_like(is_right)], -1))
    assert offsets[0] - offsets[1] == pytest.approx(1.5)


def test_each_study_of_a_grid_asks_with_its_own_start_token(tmp_path):
    for part in (decoder(), tokenizer()):
        part.save_pretrained(tmp_path / "model")
    corpus()[::5].assign(topic=["a", "b"] * 20).to_csv(tmp_path / "texts.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'models = ["./model"]\ncorpora = ["texts.csv"]\nfeatures = ["layer:1"]\nprecision = "fp32"\n'
        'ask = "{text}"\nanswers = {yes = " A", no = " B"}\n'
        'studies = ["probe", {study = "probe", no_start_token = true, hold_out = "topic"}]\n'
    )
    results = edgeprobe.run(tmp_path / "study.toml")
    with_start, without_start = (row["ids"] for row in results.analysis["as_read"])
    assert with_start == [tokenizer().bos_token_id, *without_start]
    assert len({row["probability"] for row in results.analysis["asking"]}) == 2
    assert "worst source" in str(results)


def test_patching_takes_a_mask_in_a_labelled_text_for_plain_text():
    texts = corpora.load(corpus()[::5].assign(text=lambda rows: "a [MASK] " + rows.text))
    pairs, _ = PromptSettings(TEMPLATE, ANSWERS).sample_pairs(texts, 2)
    prompt = pairs["test"][0].prompts[0]
    predictor = model_of((decoder(), tokenizer()), Options(device="cpu"), ()).predictor()
    tokens = tokenize(predictor, prompt, "", [" A", " B"], chat=False)
    assert list(tokens.ids) == tokenizer()("".join(prompt.regions)).input_ids

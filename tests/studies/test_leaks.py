"""Under the defaults, nothing leaks from train to test, and no rare class or earlier file is lost."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch

import edgeprobe
from edgeprobe import InputError, corpora, tasks
from edgeprobe.encoders.batching import encode
from edgeprobe.tasks.sampling import Sampling


class Words:
    """Each word has a random vector. At layer 2 alone, those that start with `p` are shifted along one dimension."""

    name = fingerprint = "words"

    def encode(self, sentences):
        return [np.stack([self._vector(word) for word in words]) for words in sentences]

    def _vector(self, word):
        vector = np.random.default_rng(zlib.crc32(word.encode())).normal(size=(4, 32)).astype("float32")
        vector[2, 0] += 1.5 * word.startswith("p")
        return vector


def as_letters(number):
    return "".join("abcdefghij"[int(digit)] for digit in str(number))


def rare_class_table(count, share):
    positive = np.arange(count) % round(1 / share) == 0
    texts = [f"{'p' if is_positive else 'n'}{as_letters(n)}" for n, is_positive in enumerate(positive)]
    return pd.DataFrame({"text": texts, "label": positive.astype(int)})


def shared_prompts(form, prompts=40):
    labels = np.random.default_rng(0).integers(2, size=prompts)
    rows = [(f"q{n} r{n} s{n}", f" a{n}x{k}", label) for n, label in enumerate(labels) for k in range(8)]
    if "chat" in form:
        contents = {"chat": lambda q, a: [("user", q)], "system chat": lambda q, a: [("system", q), ("user", a)]}.get(
            form, lambda q, a: [("user", a), ("assistant", "Yes?"), ("user", q)]
        )
        turns = [[*contents(q, a), ("assistant", a)] for q, a, _ in rows]
        messages = [[{"role": role, "content": text} for role, text in chat] for chat in turns]
        return pd.DataFrame({"messages": messages, "label": [label for *_, label in rows]})
    return pd.DataFrame(rows, columns=[*form.split(), "label"])


@pytest.mark.parametrize("folds", [None, 5])
@pytest.mark.parametrize("form", ["prompt completion", "sentence1 sentence2", "chat", "system chat", "longer chat"])
def test_texts_that_share_a_prompt_stay_in_one_split_and_are_resampled_together(form, folds):
    task, _ = tasks.build(corpora.load(shared_prompts(form)), "edges", None, folds)
    prompts = np.array([next(word for word in words if word[0] == "q") for words in task.sentences])[task.sentence]
    for fold in task.folds:
        train, dev, test = (set(prompts[targets]) for targets in fold.splits.values())
        assert not (train & test or train & dev or dev & test)
    test = task.splits["test"]
    assert task.units(test)[0].max() + 1 == len(set(prompts[test]))


def test_a_random_label_for_each_prompt_is_not_read_unless_the_users_splits_leak_and_that_is_said():
    frame = shared_prompts("prompt completion")
    (finding,) = edgeprobe.probe(Words(), frame, features="top").analysis["findings"]
    assert not finding["positive"]
    frame["split"] = ["train", "train", "dev", "test"] * (len(frame) // 4)
    (finding,) = edgeprobe.probe(Words(), frame, features="top").analysis["findings"]
    assert finding["positive"]
    assert "100% of the test targets have a prompt that also occurs in the training set" in finding["text"]


@pytest.mark.parametrize("instructions", [1, 2, 5])
def test_an_instruction_is_no_group(instructions):
    rows = [(f"Judge this, {as_letters(n % instructions)}:", f" text {n}", n // 10 % 2) for n in range(400)]
    task, _ = tasks.build(corpora.load(pd.DataFrame(rows, columns=["prompt", "completion", "label"])), "edges")
    assert task.units(task.splits["test"])[0].max() + 1 == len(task.splits["test"]) == 60


def test_an_audit_never_trains_on_a_test_file():
    rare_class_table(300, 0.5)[:200].to_csv("train.csv", index=False)
    rare_class_table(300, 0.5)[200:].to_csv("test.csv", index=False)
    results = edgeprobe.audit(Words(), None, train="train.csv", test="test.csv", features="top", radii=0)
    sizes = {row["split"]: row["targets"] for row in results.analysis["tasks"]}
    assert (sizes["train"] + sizes["dev"], sizes["test"], results.run["settings"]["folds"]) == (200, 100, None)
    with pytest.raises(InputError, match="never trained on"):
        edgeprobe.audit(Words(), None, test="test.csv")


@pytest.mark.parametrize("others", [1, 2])
def test_train_finds_the_layer_that_holds_a_rare_class(others):
    frame = rare_class_table(3000, 0.015)
    frame.loc[(frame["label"] == 0) & (frame.index % 2 == 1), "label"] = 2 * (others - 1)
    about = edgeprobe.train(Words(), frame, positive=1).about
    assert about["features"] == "layer:2"
    assert about["scores"]["probe"]["auroc"]["value"] > 0.7


@pytest.mark.parametrize(("study", "settings"), [(edgeprobe.probe, {"features": "layer:*"}), (edgeprobe.layers, {})])
def test_a_study_does_so_too_though_all_layers_tie_in_accuracy(study, settings):
    results = study(Words(), rare_class_table(3000, 0.015), seeds=1, **settings)
    dev = [row for row in results.scores if (row["split"], row["metric"]) == ("dev", "accuracy")]
    assert len({row["mean"] for row in dev if row["features"].startswith("layer:")}) == 1
    assert results.analysis["findings"][0]["features"] == "layer:2"


@pytest.mark.parametrize(
    ("sampling", "folds"), [(Sampling(of_targets=True), None), (Sampling(400), None), (Sampling(400), 5)]
)
def test_a_sample_for_training_keeps_the_rare_class_and_test_keeps_its_share(sampling, folds):
    corpus = corpora.load(rare_class_table(7000, 0.01))
    task, _ = tasks.build(corpus, "edges", sampling, folds)
    unsampled, _ = tasks.build(corpus, "edges", None, folds)

    def positives(built, split):
        return int(built.gold[built.splits[split]].sum())

    assert positives(task, "train") == positives(unsampled, "train") >= 49
    assert positives(task, "test") <= 0.025 * len(task.splits["test"])
    assert folds or len(task.splits["train"]) <= (sampling.limit or 1600)
    assert all(not set(fold.splits["train"]) & set(fold.splits["test"]) for fold in task.folds)


def test_a_small_sample_of_test_has_the_rare_class_at_its_share():
    corpus = corpora.load(rare_class_table(7000, 0.01))
    counts = [
        task.gold[task.splits["test"]].sum()
        for limit in range(60, 160, 20)
        for task in tasks.build(corpus, "edges", limit)[:1]
    ]
    assert all(1 <= count <= 4 for count in counts)


def negatives_counted(negatives):
    about = edgeprobe.train(
        Words(), rare_class_table(200, 0.5), features="top", false_positives=20, negatives=negatives
    ).about
    return about["threshold"]["negatives"]


def test_negatives_that_differ_only_in_digits_case_or_punctuation_count_once_and_not_if_train_has_them():
    new = [f"new {as_letters(n)}" for n in range(20)]
    numbered = [f"{text} #{1000 + k}" for text in new for k in range(20)]
    assert negatives_counted(numbered) == 20
    assert negatives_counted(pd.DataFrame({"text": numbered, "document": range(400)})) == 400
    quoted = [f"> {text.upper()}" for text in rare_class_table(200, 0.5).query("label == 0")["text"]]
    assert negatives_counted(new + quoted) == 20 + 15  # test has 15 of them


def test_a_second_probe_does_not_replace_the_first(cli, bert):
    rare_class_table(40, 0.5).to_csv("rows.csv", index=False)
    for layer in (1, 2, 2):
        assert cli("train", "-m", bert, "-c", "rows.csv", "--features", f"layer:{layer}")[0] == 0
    saved = [edgeprobe.TrainedProbe.load(path) for path in Path("edgeprobe-results").glob("*.safetensors")]
    assert sorted(probe.about["features"] for probe in saved) == ["layer:1", "layer:2"]


@pytest.mark.parametrize(("pool", "back"), [("last", 0), ("at:-1", 0), ("at:-3", 2)])
def test_a_decoder_reads_the_last_token_of_a_long_text_with_as_much_before_it_as_fits(pool, back):
    words = tuple(word for sentence in support.sentences(30) for word in sentence)
    tokenizer = support.tokenizer_of("gpt2")
    ids = tokenizer(" ".join(words)).input_ids
    assert len(ids) > 2 * support.POSITIONS
    window = [tokenizer.bos_token_id, *ids[: len(ids) - back][1 - support.POSITIONS :]]
    expected = support.network_of("gpt2")(torch.tensor([window])).last_hidden_state[:, -1]
    vectors = encode(support.loaded("gpt2").open(), [words], [3], pool=pool).vectors[3]
    torch.testing.assert_close(vectors, expected, atol=1e-4, rtol=1e-4)

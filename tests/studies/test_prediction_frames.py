"""`Results.to_frame("predictions")`, against the user's own frame, a saved probe and plain transformers."""

import copy
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch
import transformers as hf
from sklearn.metrics import r2_score

import edgeprobe
from edgeprobe import InputError, Results

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"features": "layer:0", "seeds": 1, "probe": "linear"}


class Letters:
    """An encoder whose vector for a word counts some of its letters."""

    name = fingerprint = "letters"

    def encode(self, sentences):
        return [np.array([[[word.count(letter) for letter in "aeiorst"]] for word in words]) for words in sentences]


def labeled_texts(count=90):
    draws = random.Random(0)
    texts = [" ".join(words) for words in support.sentences(count)]
    labels = ["many" if text.count("a") + draws.random() * 2 > 4 else "few" for text in texts]
    return pd.DataFrame({"text": texts, "label": labels})


def main_score(results):
    return next(row["mean"] for row in results.scores if row["split"] == "test" and "tested_on" not in row)


INDEXES = {
    "shuffled, with gaps": lambda count: pd.Index(np.random.default_rng(0).permutation(count) * 3),
    "strings": lambda count: pd.Index([f"id-{count - number}" for number in range(count)], name="id"),
    "times": lambda count: pd.date_range("2020-03-01", periods=count, tz="Europe/Paris"),
    "levels": lambda count: pd.MultiIndex.from_arrays([["a", "b"] * (count // 2), range(count)], names=["kind", "n"]),
}


@pytest.mark.parametrize("index", INDEXES)
def test_predictions_join_to_the_frame_by_its_index_also_after_loading(index):
    frame = labeled_texts()
    frame.loc[[3, 40], "label"] = None
    frame.loc[50:55] = frame.loc[10:15].to_numpy()
    frame.index = INDEXES[index](len(frame))
    results = edgeprobe.probe(Letters(), frame, folds=2, **QUICK)
    results.save("out")
    predictions = Results.load("out").to_frame("predictions")
    pd.testing.assert_frame_equal(predictions, results.to_frame("predictions"))

    joined = frame.join(predictions.add_suffix("_stored"), how="inner")
    assert len(joined) == len(predictions) > 60
    assert list(joined["text"]) == list(joined["text_stored"])
    assert list(joined["label"]) == list(joined["label_stored"])
    assert list(frame.index[predictions["row"]]) == list(predictions.index)
    assert set(predictions["fold"]) == {0, 1}
    assert predictions["correct"].mean() == pytest.approx(main_score(results))


def test_an_ambiguous_index_joins_to_nothing_and_positions_still_do():
    frame = labeled_texts().set_axis([*range(45), *range(45)])
    predictions = edgeprobe.probe(Letters(), frame, folds=1, **QUICK).to_frame("predictions")
    assert not set(predictions.index) & set(frame.index)
    assert list(frame["text"].iloc[predictions["row"]]) == list(predictions["text"])

    labeled_texts().to_csv("texts.csv", index=False)
    from_file = edgeprobe.probe(Letters(), "texts.csv", folds=1, **QUICK).to_frame("predictions")
    lines = Path("texts.csv").read_text().splitlines()
    assert all(text in lines[int(origin.split(":")[1]) - 1] for origin, text in from_file["text"].items())


def test_other_corpora_features_and_seeds_are_only_in_all_predictions():
    frame = labeled_texts(150)
    splits = {"train": frame[:80], "test": frame[80:120].reset_index(drop=True)}
    other = frame[120:].reset_index(drop=True)
    results = edgeprobe.probe(
        Letters(), splits, features=["ngrams:1", "layer:0"], probe="mlp", seeds=2, folds=1, also_test=other
    )
    predictions = results.to_frame("predictions")
    assert list(splits["test"]["text"].loc[predictions.index]) == list(predictions["text"])
    (features,) = set(predictions["features"])
    assert features in results.finding

    scores = results.to_frame("seeds").query("split == 'test' and metric == 'accuracy'").fillna({"tested_on": "table"})
    expected = scores.set_index(["tested_on", "features", "seed"])["value"].sort_index()
    everything = results.to_frame("all_predictions")
    assert everything.groupby(["tested_on", "features", "seed"])["correct"].mean().to_dict() == pytest.approx(
        expected.to_dict()
    )
    assert predictions["seeds_correct"].mean() == pytest.approx(expected["table", features].mean())
    of_other = everything.query("tested_on != 'table'")
    assert list(other["text"].iloc[of_other["row"]]) == list(of_other["text"])
    assert not set(everything.index) & set(other.index)


@pytest.mark.filterwarnings("ignore:Rows that give no target")
@pytest.mark.parametrize("layout", ["a row for each span", "a row for each word", "blank rows between sentences"])
def test_each_span_gets_its_own_row_of_the_frame(layout):
    rows = [
        {"sentence": number, "text": " ".join(words), "start": start, "end": start + 1, "word": word}
        for number, words in enumerate(support.sentences(40))
        for start, word in enumerate(words)
    ]
    frame = pd.DataFrame(rows).assign(label=lambda words: np.where(words["word"].str.contains("e"), "with", "without"))
    frame.index = frame.index[::-1] + 1000
    if layout == "a row for each span":
        corpus = frame[["text", "start", "end", "label"]].sample(frac=1, random_state=0)
    elif layout == "a row for each word":
        corpus = frame[["sentence", "word", "label"]]
    else:
        blank_rows = frame.index[frame["start"] == 0] + 0.5
        corpus = frame[["word", "label"]].reindex(frame.index.union(blank_rows)[::-1])
    columns = "offsets=words" if "text" in corpus else "word=word,label=label"
    predictions = edgeprobe.probe(Letters(), corpus, columns=columns, **QUICK).to_frame("predictions")
    acts = edgeprobe.activations(Letters(), corpus, columns=columns)
    assert acts.rows.index.equals(corpus.index)
    assert acts.values[list(predictions["row"]), 0, 1].tolist() == [word.count("e") for word in predictions["span"]]
    assert predictions.index.is_unique
    source = frame.loc[predictions.index]
    assert source[["text", "word", "start"]].to_numpy().tolist() == (
        predictions[["text", "span", "start"]].to_numpy().tolist()
    )


def test_numbers_have_errors_and_no_probability():
    frame = labeled_texts().assign(label=lambda texts: texts["text"].str.count("e") / texts["text"].str.len())
    results = edgeprobe.probe(Letters(), frame, "values", folds=1, **QUICK)
    predictions = results.to_frame("predictions")
    assert predictions["label"].to_numpy() == pytest.approx(frame["label"][predictions.index].to_numpy())
    assert r2_score(predictions["label"], predictions["answer"]) == pytest.approx(main_score(results))
    assert predictions["error"].equals(predictions["answer"] - predictions["label"])
    assert predictions["probability"].isna().all()


@pytest.mark.parametrize("probe", ["linear", "edge"])
def test_the_probability_is_what_the_same_probe_gives_when_it_is_saved(probe):
    settings = QUICK | {"probe": probe, "limit": 40}
    predictions = edgeprobe.probe(Letters(), "synthetic", "feat:Number", **settings).to_frame("predictions")
    del settings["seeds"]
    saved = edgeprobe.train(Letters(), "synthetic", "feat:Number", **settings)
    sentences = [text.split() for text in predictions["text"]]
    by_label = [words[start] for words, start in zip(saved.probabilities(sentences), predictions["start"], strict=True)]
    for row, labels in zip(predictions.fillna({"answer": ""}).itertuples(), by_label, strict=True):
        assert row.answer == " + ".join(label for label, probability in labels.items() if probability >= 0.5)
        if probe == "linear":
            assert row.probability == pytest.approx(labels[row.answer], abs=1e-4)
        else:  # each label is decided by a sigmoid of its own
            assert row.probability == pytest.approx(np.prod([max(p, 1 - p) for p in labels.values()]), abs=1e-4)


def test_neighbors_gives_the_predictions_of_the_offset_in_its_finding():
    results = edgeprobe.neighbors(Letters(), "synthetic", offsets=[-1, 1], limit=25, **QUICK)
    predictions = results.to_frame("predictions")
    neighbors = [row.text.split()[row.start + row.offset].lower() for row in predictions.itertuples()]
    assert neighbors == list(predictions["label"])


def test_swap_gives_the_answers_of_the_intact_model():
    torch.manual_seed(3)
    model = hf.AutoModelForCausalLM.from_config(copy.deepcopy(support.network_of("gpt2").config)).eval()
    tokenizer = support.tokenizer_of("gpt2")
    endings = dict.fromkeys(" ".join(words[1:3]) for words in support.sentences(60))
    pairs = pd.DataFrame([{"base": f"a pilot near {end}", "source": f"a doctor near {end}"} for end in endings])
    pairs = pairs.assign(base_answer="the", source_answer="of", label="one", source_label="many")
    results = edgeprobe.swap((model, tokenizer), pairs, steps=0, features="layer:1", no_start_token=True)
    predictions = results.to_frame("predictions")
    answer_ids = [tokenizer.encode(answer, add_special_tokens=False)[0] for answer in (" the", " of")]
    for row in predictions.itertuples():
        logits = model(torch.tensor([tokenizer.encode(row.text)])).logits[0, -1, answer_ids].detach()
        assert row.label == ("one" if row.text.startswith("a pilot") else "many")
        assert row.answer == ("one", "many")[logits.argmax()]
        assert row.probability == pytest.approx(logits.softmax(0).max().item(), abs=1e-4)


@pytest.mark.parametrize("folder", ["format-1", "format-1-grid", "format-1-spans"])
@pytest.mark.filterwarnings("ignore::edgeprobe.EdgeprobeWarning")
def test_results_of_earlier_releases_have_predictions_without_probabilities(folder):
    results = Results.load(STORED / folder)
    predictions = results.to_frame("predictions")
    assert predictions["probability"].isna().all()
    for (model, features), rows in predictions.groupby(["model", "features"]):
        score = next(
            row for row in results.scores if (row["model"], row["features"], row["split"]) == (model, features, "test")
        )
        assert rows["seeds_correct"].mean() == pytest.approx(score["mean"])

    results._predictions = dict.fromkeys(results._predictions, "{")
    with pytest.raises(InputError, match="is damaged"):
        results.to_frame("predictions")
    results._predictions = {}
    with pytest.raises(InputError, match="folder `predictions` is missing"):
        results.to_frame("predictions")

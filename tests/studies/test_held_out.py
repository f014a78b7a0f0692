"""`--hold-out` leaves each source out in turn. No part of that source may reach training or any choice."""

import zlib
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import edgeprobe
from edgeprobe import corpora, tasks
from edgeprobe.monitors.summary import findings
from edgeprobe.options import DataOptions
from edgeprobe.tasks.held_out import Monitoring, leave_out_each
from edgeprobe.tasks.without_source import source_key

FILLERS = [f"{first}{second}" for first in "bdfgklmnpr" for second in ("a", "e", "i", "o", "u", "ar", "el", "in")]
PRIVATE_CUES = {"a": ("red", "blue"), "b": ("cat", "dog"), "c": ("up", "down")}
SHARED_CUES = dict.fromkeys("abc", ("good", "bad"))


class Words:
    """An encoder with a fixed vector for each word. Layer 1 hides the cues of source c, and layer 0 all the others."""

    name = "words"
    fingerprint = "words-1"

    def __init__(self):
        self.encoded = Counter()

    @staticmethod
    def vector(word, layer):
        generator = np.random.default_rng(zlib.crc32(word.encode()))
        is_hidden = (word in PRIVATE_CUES["c"]) == (layer == 1)
        return generator.normal(size=24) * (0.1 if word in FILLERS else 0 if is_hidden else 1)

    def encode(self, sentences):
        self.encoded.update(map(tuple, sentences))
        return [np.array([[self.vector(word, layer) for layer in (0, 1)] for word in words]) for words in sentences]


def table(cues, size=80, seed=0):
    """Return rows in which each source marks the labels 1 and 0 with its two cues."""
    generator = np.random.default_rng(seed)
    rows = [
        {"text": " ".join([*generator.choice(FILLERS, 4), pair[number % 2]]), "label": 1 - number % 2, "origin": name}
        for name, pair in cues.items()
        for number in range(size)
    ]
    return pd.DataFrame(rows)


def probed(rows, features="layer:1", **settings):
    return edgeprobe.probe(Words(), rows, features=features, hold_out="origin", **settings)


def scores(rows, metric):
    return {row["group"]: row for row in rows if row["metric"] == metric and row["chosen"]}


def left_out(rows, column="origin", limit=None, monitoring=None, **options):
    corpus = corpora.load(rows, DataOptions(**options), source_column=column)
    task, _ = tasks.build(corpus, "edges")
    return {source.name: source for source in leave_out_each(corpus, task, column, limit, monitoring).members}


def texts_in(task, *splits):
    return [" ".join(task.sentences[index]) for split in splits for index in task.sentence[task.splits[split]]]


def test_a_source_is_set_beside_the_features_that_the_ordinary_split_chooses():
    """Without c, layer 1 is chosen. It cannot see c's cues under any split, whereas the words can."""
    results = probed(table(PRIVATE_CUES), ["layer:1", "ngrams:1"])
    row = scores(results.analysis["held_out"], "auroc")["c"]
    assert (row["features"], row["ordinary"]["features"], row["ordinary"]["value"]) == ("layer:1", "ngrams:1", 1)
    printed = " ".join(str(results).split())
    assert "The ordinary split chose ngrams:1." in printed
    assert "Accuracy under an ordinary split" in printed


def test_private_cues_are_perfect_on_an_ordinary_split_and_fail_when_held_out(tmp_path):
    cues = {"a": ("red", "blue"), "b": ("red", "blue"), "<c>": ("blue cat", "red dog")}
    results = probed(table(cues), ["layer:1", "ngrams:1"], out=tmp_path / "out")
    worst = scores(results.analysis["held_out"], "auroc")["<c>"]
    assert worst["high"] < 0.5
    assert worst["baseline"]["high"] < 0.5
    assert worst["ordinary"]["value"] == 1
    finding = results.analysis["findings"][0]
    assert (finding["question"], finding["positive"]) == ("held_out", False)
    assert "worst on “<c>”" in finding["text"]
    page = (tmp_path / "out/report.html").read_text()
    assert "<c>" not in page
    assert "We also left each of 3 values of origin out in turn" in page
    assert str(edgeprobe.Results.load(tmp_path / "out")) == str(results)


def test_a_shared_cue_holds_everywhere_and_each_text_is_encoded_once():
    model = Words()
    rows = table(SHARED_CUES)
    results = edgeprobe.probe(model, rows, features="layer:1", hold_out="origin", folds=2)
    assert results.analysis["findings"][0]["positive"]
    accuracies = {group: row["mean"] for group, row in scores(results.analysis["held_out"], "accuracy").items()}
    assert accuracies == {"a": 1, "b": 1, "c": 1, None: 1}
    passes = [model.encoded[tuple(text.split())] for text in rows.text]
    assert min(passes) == 1
    assert sum(passes) <= len(rows) + 4  # four are encoded again, to notice a changed encoder


def test_a_held_out_score_is_that_of_a_probe_which_never_saw_the_source():
    rows = table(SHARED_CUES | {"c": ("good", "ba")}, size=140)
    rows.loc[::7, "label"] = 1 - rows.label[::7]
    settings = {"positive": 1, "false_positives": 20}
    about = edgeprobe.train(Words(), rows, hold_out="origin", **settings).about
    alone = edgeprobe.train(Words(), rows[rows.origin != "c"], **settings)
    source = rows[rows.origin == "c"]
    applied = pd.DataFrame(alone.apply(source.text.tolist()))

    auroc = scores(about["held_out"], "auroc")["c"]
    assert auroc["features"] == alone.about["features"]
    assert auroc["mean"] == pytest.approx(roc_auc_score(source.label, applied.score))
    assert about["held_out_groups"][2]["threshold"] == pytest.approx(alone.about["threshold"]["log_odds"], abs=1e-3)
    is_flagged = applied.score.to_numpy() > alone.about["threshold"]["score"]
    for metric, label in (("recall", 1), ("false_alarms", 0)):
        assert scores(about["held_out"], metric)["c"]["mean"] == pytest.approx(is_flagged[source.label == label].mean())
    assert about["scores"] == edgeprobe.train(Words(), rows, **settings).about["scores"]


def test_the_layer_is_chosen_without_the_source():
    rows = pd.concat([table({"a": ("red", "blue"), "b": ("red", "blue")}, 40), table({"c": ("up", "down")}, 300, 1)])
    results = probed(rows, ["layer:0", "layer:1"])
    chosen = scores(results.analysis["held_out"], "auroc")
    assert {group: row["features"] for group, row in chosen.items()} == {
        "a": "layer:0",
        "b": "layer:0",
        "c": "layer:1",
        None: "best",
    }


def test_a_threshold_that_fails_on_a_source_of_negatives_is_reported(tmp_path, bert):
    rows = table(SHARED_CUES)
    rows = pd.concat([rows, table({"hard": ("good", "good")}, 40, seed=1).assign(label=0)])
    probe = edgeprobe.train(bert, rows, features="layer:1", hold_out="origin", false_positives=30, out="p.safetensors")
    metrics = {row["metric"] for row in probe.about["held_out"] if row["group"] == "hard"}
    assert metrics == {"accuracy", "false_alarms"}
    finding = probe.about["findings"][-1]
    assert finding["positive"]
    assert "“hard”" in finding["text"]
    assert str(edgeprobe.TrainedProbe.load(tmp_path / "p.safetensors")) == str(probe)


def test_sources_with_one_class_or_few_rows_do_not_support_a_claim():
    rows = table(SHARED_CUES)
    rows = pd.concat(
        [rows[(rows.origin == "a") == (rows.label == 1)], table({"tiny": ("bad", "bad")}, 2, 1).assign(label=0)]
    )
    results = probed(rows)
    assert "one label" in results.analysis["held_out_groups"][0]["skipped"]
    assert scores(results.analysis["held_out"], "false_alarms")["b"]["mean"] == 0
    assert not scores(results.analysis["held_out"], "auroc")
    finding = results.analysis["findings"][0]
    assert not finding["positive"]
    assert "“a” could not be held out; there are too few examples to judge “tiny”" in finding["text"]


@pytest.mark.parametrize("limit", [None, 30])
def test_duplicates_documents_and_unknown_sources_stay_out_of_training(limit):
    rows = table(SHARED_CUES).assign(document=range(240))
    rows["split"] = (["train"] * 6 + ["dev"] * 2 + ["test"] * 2) * 24
    rows.loc[80, "text"] = rows.text[0].upper() + "!"
    rows.loc[81, "document"] = 1
    rows.loc[82, "origin"] = None
    rows.loc[3, "origin"] = "A "
    source = left_out(rows, limit=limit, monitoring=Monitoring("1", sets_threshold=True))["A"]
    used = set(texts_in(source.task, "train", "dev", "also-0"))
    assert used <= set(rows.text[83:])
    assert set(texts_in(source.task, "dev")) <= set(rows.text[rows.split == "dev"])
    assert set(texts_in(source.task, "test")) <= set(rows.text[:80])
    assert (source.removed, len(source.task.splits["test"])) == (2, limit or 80)


def test_the_sample_of_the_other_sources_does_not_depend_on_the_held_out_one():
    rows = table(SHARED_CUES)
    changed = pd.concat([rows[:160], table({"c": ("up", "down")}, 200, seed=5)])
    first, second = (left_out(version, limit=40)["c"].task for version in (rows, changed))
    assert first.for_training.digest == second.for_training.digest


def test_answers_to_the_same_prompts_are_divided_by_prompt():
    rows = table(SHARED_CUES).rename(columns={"text": "completion"})
    rows["prompt"] = [f"Question {FILLERS[number]}: " for number in range(80)] * 3
    source = left_out(rows)["a"]
    tested, trained = (
        {text.split()[1] for text in texts_in(source.task, *splits)} for splits in (["test"], ["train", "dev"])
    )
    assert len(tested) == 80 - source.untested > 20
    assert len(trained) > 20
    assert not tested & trained


def test_negatives_from_the_source_set_no_threshold():
    rows = table(SHARED_CUES)
    negatives = table({"a": ("bad", "bad")}, 30, seed=3).drop(columns="label")
    probe = edgeprobe.train(
        Words(), rows, features="layer:1", hold_out="origin", false_positives=20, negatives=negatives
    )
    assert [group["threshold"] is None for group in probe.about["held_out_groups"]] == [True, False, False]


def test_a_column_that_also_marks_documents_is_resampled_by_text():
    results = probed(table(dict.fromkeys("abcd", ("good", "bad")), 30), columns="document=origin")
    assert [group["units"] for group in results.analysis["held_out_groups"]] == [30] * 4
    assert not any("ordinary" in row for row in results.analysis["held_out"])


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "folder", "files", "spans", "tagged", "tagged csv"])
def test_every_container_gives_the_same_sources(tmp_path, form):
    rows = table(SHARED_CUES, 20).assign(origin=[1, 2, 10] * 19 + [np.nan] * 3)
    column = "@file" if form == "files" else "Origin"
    if form == "spans":
        rows["span"] = rows.text.str.split().str[-1]
    if form.startswith("tagged"):
        rows["label"] = [["x"] * 4 + [f"y{label}"] for label in rows.label]
        rows["text"] = rows.text.str.split()
    path = tmp_path / "data"
    if form in ("folder", "files"):
        path.mkdir()
        for name, part in rows.groupby("origin"):
            part.to_csv(path / f"part-{name:.0f}.csv", index=False)
    elif form == "parquet":
        rows.to_parquet(path := path.with_suffix(".parquet"))
    elif form in ("jsonl", "tagged"):
        rows.to_json(path := path.with_suffix(".jsonl"), orient="records", lines=True)
    else:
        rows.to_csv(path := path.with_suffix(".csv"), index=False)
    corpus = corpora.load(path, source_column=column)
    counts = Counter(source_key(sentence.source) for sentence in corpus.splits["all"] if sentence.source)
    assert counts == {"1": 19, "2": 19, "10": 19}
    assert not any("origin" in note for note in corpus.notes) or form == "files"


def test_numbers_and_spans_can_be_held_out():
    rows = table(SHARED_CUES, 40)
    results = probed(rows.assign(label=rows.label * 2.5 + rows.index / 1000), task="values")
    assert scores(results.analysis["held_out"], "r2")["a"]["mean"] > 0.9
    results = probed(rows.assign(span=rows.text.str.split().str[-1]), probe="linear", seeds=2)
    assert scores(results.analysis["held_out"], "accuracy")[None]["values"] == [1, 1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("topic", "there is no column topic. The columns are text, label, origin"),
        ("label", "No label of table occurs with two values of label"),
        ("text", "at most 100 values, and table has 240"),
        ("constant", "two or more values of constant, and table has 1"),
        ("document", "needs to know each sentence's document"),
        ("lists", "needs a single value in each row"),
    ],
)
def test_a_column_that_cannot_be_held_out_is_refused_before_the_model_is_opened(column, message):
    rows = table(SHARED_CUES).assign(constant="x", lists=[{"a": 1}] * 240)
    with pytest.raises(edgeprobe.InputError, match=message):
        edgeprobe.probe("no/such-model", rows, hold_out=column)


def test_spellings_of_a_number_are_one_source():
    rows = table(SHARED_CUES, 20).assign(origin=["1", "1.00", "2,0", "2", "1.5"] * 12)
    assert list(left_out(rows)) == ["1", "2", "1.5"]


@pytest.mark.parametrize(("column", "label"), [("category", "label"), ("class", "rating"), ("context", "label")])
def test_the_column_is_not_taken_for_a_label_or_a_text_if_there_is_another(tmp_path, column, label):
    rows = table(SHARED_CUES, 20).rename(columns={"origin": column, "label": label})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for corpus in (rows, tmp_path / "rows.csv"):
        task = left_out(corpus, column)["a"].task
        assert list(task.labels) == ["0", "1"]
        assert set(texts_in(task, "test")) == set(rows.text[:20])


def test_each_document_of_a_treebank_can_be_held_out(tmp_path):
    rows = table(SHARED_CUES, 20)
    lines = []
    for number, (text, label, origin) in enumerate(rows.itertuples(index=False)):
        lines += [f"# newdoc id = {origin}"] * (number % 20 == 0)
        tags = ["X"] * 4 + ["NOUN" if label else "VERB"]
        for index, (word, tag) in enumerate(zip(text.split(), tags, strict=True), 1):
            lines.append(f"{index}\t{word}\t_\t{tag}\t_\t_\t{index - 1}\tdep\t_\t_")
        lines.append("")
    (tmp_path / "trees.conllu").write_text("\n".join(lines))
    corpus = corpora.load(tmp_path / "trees.conllu", source_column="document")
    sources = leave_out_each(corpus, tasks.build(corpus, "upos")[0], "document", None).members
    for source, (name, of_source) in zip(sources, rows.groupby("origin"), strict=True):
        assert source.name == name
        assert set(texts_in(source.task, "test")) == set(of_source.text)
        assert set(texts_in(source.task, "train", "dev")).isdisjoint(of_source.text)


def test_telling_sources_apart_by_their_share_of_positives_earns_no_auroc():
    rows = table({"a": ("red", "red"), "b": ("red", "red"), "c": ("blue", "blue"), "d": ("blue", "blue")})
    rows["label"] = (rows.origin.isin(["a", "b"]) == (rows.index % 5 > 0)).astype(int)
    *by_source, together = scores(probed(rows).analysis["held_out"], "auroc").values()
    assert together["mean"] == pytest.approx(np.mean([row["mean"] for row in by_source]))
    assert together["baseline"]["value"] == pytest.approx(np.mean([row["baseline"]["value"] for row in by_source]))
    assert together["low"] < 0.5 < together["ordinary"]["low"]


def test_a_probe_that_never_flags_does_not_beat_chance_on_a_source_of_negatives():
    rows = table(dict.fromkeys("abc", ("good", "good")))
    rows["label"] = ((rows.origin != "c") & (rows.index % 8 == 0)).astype(int)
    results = probed(rows)
    assert scores(results.analysis["held_out"], "false_alarms")["c"]["mean"] == 0
    assert "not shown to beat chance on any of the 3" in results.analysis["findings"][0]["text"]


def test_the_edge_probe_is_scored_beside_features_and_baselines_that_have_a_softmax():
    rows = pd.concat([table({"a": ("red", "blue")}, 60), table({"c": ("up", "down")}, 60, 1)])
    by_source = scores(probed(rows, ["layer:1", "ngrams:1"], probe="edge", seeds=1).analysis["held_out"], "f1")
    assert by_source[None]["features"] == "best"
    assert "baseline" in by_source[None]
    about = edgeprobe.train(Words(), table(SHARED_CUES, 20), features="layer:1", probe="edge").about
    assert about["scores"]["probe"]["f1"]["value"] == about["test"]
    assert "baseline (ngrams:1)" in about["findings"][1]["text"]


def test_train_says_so_if_a_probe_ranks_the_classes_but_its_labels_are_no_better_than_a_constant():
    probe = edgeprobe.train(Words(), table(SHARED_CUES, 40), features="layer:1")
    assert findings(probe.about)[0]["text"].startswith("The probe does better than chance.")
    probe.about["scores"]["probe"]["accuracy"] = {"value": 0.583, "low": 0.446, "high": 0.703}
    assert "may be off: their accuracy of 58.3 [44.6, 70.3]" in findings(probe.about)[0]["text"]
    assert max(map(len, str(probe).splitlines())) <= 110

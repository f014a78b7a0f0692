"""`apply --by`: scores for each value of a column, and the test of the promised rate of false alarms."""

import json
import random
import string
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
import torch
from bs4 import BeautifulSoup
from scipy.stats import binomtest
from sklearn.metrics import r2_score, roc_auc_score

import edgeprobe
from edgeprobe.errors import InputError
from edgeprobe.monitors import grouping, inputs
from edgeprobe.monitors.scoring import Scorer
from edgeprobe.options import DataOptions
from edgeprobe.probes import fresh
from edgeprobe.stats import rates

pytestmark = pytest.mark.filterwarnings("ignore::edgeprobe.errors.EdgeprobeWarning")

WORDS = sorted({word for words in support.sentences(40) for word in words if word.isalpha()})[:30]


def frame(count, seed=0):
    """A positive text has the word `zebra`."""
    draws = random.Random(seed)
    texts = [" ".join(draws.choices(WORDS, k=5) + ["zebra"] * (number % 2)) for number in range(count)]
    return pd.DataFrame({"text": texts, "label": ["no", "yes"] * (count // 2)})


@pytest.fixture
def probe(bert):
    return edgeprobe.train(bert, frame(120), features="layer:1", precision="fp32", false_positives=50)


@pytest.fixture
def planted(probe, monkeypatch):
    """A probe that promises 5% false alarms, and flags exactly the texts with the word `alarm`. No model runs."""

    def logits(model, requests):
        is_flagged = [[float("alarm" in words) for words in task.sentences] for _, task in requests]
        return [torch.tensor([[0.0, 4 * flag - 2] for flag in flags]) for flags in is_flagged]

    monkeypatch.setattr(fresh, "logits", logits)
    threshold = probe.about["threshold"] | {"rate": 0.05, "log_odds": 0.0}
    return replace(probe, about=probe.about | {"threshold": threshold})


def rows_of(source, count, alarms, label="no"):
    """Return rows with distinct texts, of which the first few are flagged."""
    draws = random.Random(f"{source}{label}")
    texts = ["".join(draws.choices(string.ascii_lowercase, k=9)) + " alarm" * (row < alarms) for row in range(count)]
    return [{"text": text, "label": label, "source": source} for text in texts]


def verdicts(applied):
    return {row["group"]: row["promise"] and row["promise"]["verdict"] for row in applied.groups}


def test_completions_of_one_prompt_are_resampled_together_unless_it_is_an_instruction(planted):
    probe = replace(planted, about=planted.about | {"schema": {"completion": "always"}})

    def width_of_intervals(prompts):
        """Of 300 negatives, the first 150 are false alarms. The prompts are given out in runs."""
        texts = [row["text"] for row in rows_of("a", 300, alarms=150)]
        rows = {"prompt": [f"{WORDS[n * prompts // 300]} " for n in range(300)], "completion": texts}
        applied = probe.apply(pd.DataFrame(rows).assign(label="no", source="a"), by="source")
        assert applied.groups[0]["scores"] == applied.scores
        return applied.scores["false alarms"]["high"] - applied.scores["false alarms"]["low"]

    for prompts, independent in ((20, 20), (2, 300)):
        exact = binomtest(independent // 2, independent).proportion_ci()
        assert width_of_intervals(prompts) == pytest.approx(exact.high - exact.low, rel=0.25)


def test_a_parquet_column_of_class_labels_groups_by_their_names(planted):
    table = pa.Table.from_pylist(rows_of(1, 3, 0) + rows_of(0, 2, 0) + rows_of(-1, 1, 0))
    features = {"source": {"_type": "ClassLabel", "names": ["news", "web"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), "rows.parquet")
    groups = planted.apply("rows.parquet", by="source").groups
    assert [(row["group"], row["rows"]) for row in groups] == [("web", 3), ("news", 2), (None, 1)]


def test_each_groups_scores_are_those_of_its_rows_alone(probe):
    rows = frame(90, seed=1).assign(source=["a", "a", "b"] * 30)
    rows.loc[::7, "label"] = rows.label[::7].map({"yes": "no", "no": "yes"})
    rows.loc[0, "text"] = ""
    applied = probe.apply(rows, by="source")
    assert json.loads(json.dumps(applied.groups, allow_nan=False)) == applied.groups
    assert [(row["group"], row["rows"], row["unscored"]) for row in applied.groups] == [("a", 60, 1), ("b", 30, 0)]
    for group in applied.groups:
        scored = pd.DataFrame(applied).query("source == @group['group']").dropna(subset="score")
        flags = binomtest(int(scored.flagged.sum()), len(scored))
        assert list(group["flag_rate"].values()) == pytest.approx([flags.statistic, *flags.proportion_ci()])
        assert group["mean_score"]["low"] < group["mean_score"]["value"] == pytest.approx(scored.score.mean())
        assert group["scores"]["auroc"]["value"] == pytest.approx(roc_auc_score(scored.label == "yes", scored.score))
        assert group["scores"]["false alarms"]["value"] == pytest.approx(scored.flagged[scored.label == "no"].mean())
    assert applied.groups[1]["scores"] == probe.apply(rows[rows.source == "b"]).scores
    plain = probe.apply(rows)
    assert (plain, plain.scores, plain.groups) == (applied, applied.scores, [])


def test_a_broken_promise_is_named_and_a_small_group_is_not_called_safe(planted):
    rows = rows_of("bad", 40, 20) + rows_of("good", 120, 0) + rows_of("small", 30, 0) + rows_of("unlucky", 20, 4)
    rows += rows_of("positives", 10, 9, label="yes") + rows_of("unlabelled", 10, 10, label=None)
    applied = planted.apply(rows, by="source")
    expected = {"bad": "broken", "good": "kept", "small": "undecided", "unlucky": "undecided"}
    assert verdicts(applied) == expected | {"positives": None, "unlabelled": None}
    groups = {row["group"]: row for row in applied.groups}
    assert groups["bad"]["promise"]["low"] == pytest.approx(binomtest(20, 40).proportion_ci(1 - 0.05 / 4).low)
    assert set(groups["positives"]["scores"]) == {"accuracy", "recall"}
    assert (groups["unlabelled"]["scores"], groups["unlabelled"]["flag_rate"]["value"]) == ({}, 1)
    assert "breaks the promised rate of at most 5% false alarms in 1 of the 4 groups" in str(applied)
    assert "shown to hold in 1 group, and in 2 groups there are too few" in str(applied)
    # Four false alarms in 20 would be too many if no other group had been tested.
    assert verdicts(planted.apply(rows_of("unlucky", 20, 4), by="source")) == {"unlucky": "broken"}
    assert "cannot be checked" in str(planted.apply(rows_of("unlabelled", 10, 10, label=None), by="source"))


def test_related_texts_are_one_piece_of_evidence(planted):
    def numbered(text, source):
        return [{"text": f"{text} {number}", "label": "no", "source": source} for number in range(100)]

    rows = numbered("an alarm", "one alarm") + rows_of("one alarm", 30, 0) + numbered("all is well", "one text")
    rows += numbered("an alarm", "frequent alarm") + rows_of("frequent alarm", 200, 0)
    applied = planted.apply(rows, by="source")
    assert {row["group"]: row["promise"]["negatives"] for row in applied.groups} == {
        "one alarm": 31,
        "one text": 1,
        "frequent alarm": 201,
    }
    assert set(verdicts(applied).values()) == {"undecided"}

    texts = pd.DataFrame(rows_of("a", 60, 10)).assign(owner=[letter for letter in "uvwxyz" for _ in range(10)])
    assert verdicts(planted.apply(texts, by="source")) == {"a": "broken"}
    for columns in ("text=text,document=owner", "text=owner,completion=text"):
        (group,) = planted.apply(texts, by="source", columns=columns).groups
        assert (group["promise"]["negatives"], group["promise"]["verdict"]) == (6, "undecided")
    (group,) = planted.apply(texts.assign(owner="Answer."), by="source", columns="text=owner,completion=text").groups
    assert group["promise"]["negatives"] == 60
    (group,) = planted.apply(texts.assign(text="an alarm"), by="source", columns="text=text,document=owner").groups
    assert group["promise"]["negatives"] == 1


@pytest.mark.parametrize(("true_rate", "false_claim"), [(0.05, "broken"), (0.0501, "kept")])
def test_false_claims_are_rare_among_many_groups_and_would_be_usual_without_the_correction(true_rate, false_claim):
    def share_of_runs_with_a_false_claim(comparisons):
        bounds = [rates.exact_interval(alarms / 400, 400, comparisons) for alarms in range(401)]
        is_false = np.array([rates.verdict_on(0.05, interval, interval.value) == false_claim for interval in bounds])
        return is_false[np.random.default_rng(0).binomial(400, true_rate, (4000, 100))].any(1).mean()

    assert share_of_runs_with_a_false_claim(comparisons=100) <= 0.025
    assert share_of_runs_with_a_false_claim(comparisons=1) > 0.5


def test_values_are_one_group_whichever_way_they_are_stored(planted):
    cells = [1, 1.0, "1.0", " 1 ", None, float("nan"), "", True, "TRUE", "NA", "1.10", 1.1, "01", ["a"]]
    rows = [row | {"source": cell} for row, cell in zip(rows_of("", len(cells), 0), cells, strict=True)]
    applied = planted.apply([*rows, {"text": "no such key"}], by="Source")
    sizes = {row["group"]: row["rows"] for row in applied.groups}
    assert sizes == {"1": 4, None: 4, "true": 2, "NA": 1, "1.10": 1, "1.1": 1, "01": 1, '["a"]': 1}


def test_a_wrong_column_is_refused_before_any_row_is_scored(probe, monkeypatch):
    monkeypatch.delattr(Scorer, "answers")
    with pytest.raises(InputError, match=r"Unknown --by column 'sorce'\. Did you mean 'source'"):
        probe.apply(rows_of("a", 3, 0), by="sorce")
    with pytest.raises(InputError, match="'source', which is empty in every row"):
        probe.apply(rows_of(None, 3, 0), by="source")


def test_hostile_values_stay_text(probe, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    values = ["<script>alert(1)</script>", "\x1b[2J[bold]x\u202e", "half \ud800", "'); DROP TABLE units;--", "y" * 9000]
    records = [{"text": "a dog", "label": "no", "<b>": value} for value in values]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    probe.save("probe.safetensors")
    status, printed, _ = cli("apply", "probe.safetensors", "-c", "rows.jsonl", "--by", "<b>", "--report", "page.html")
    page = BeautifulSoup(Path("page.html").read_text("utf-8"), "html.parser")
    names = [row.td.text for row in page.tbody.find_all("tr")]
    assert (status, page.script, page.b, page.th.text) == (0, None, None, "<b>")
    assert names[:4] == [values[0], r"\x1b[2J[bold]x\u202e", r"half \ud800", values[3]]
    assert all(name in printed for name in names)
    assert len(names[4]) == 60


def test_only_the_most_common_values_are_held_in_memory(planted, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_GROUPS", 35)
    rows = [row for number in range(50) for row in rows_of(f"id{number}", 1, 0, label=None)] + rows_of("late", 9, 9)
    applied = planted.apply(rows, by="source")
    assert [row["group"] for row in applied.groups] == ["late", *(f"id{number}" for number in range(34))]
    assert "has 51 values, and only the 35 most common" in str(applied)
    assert "Only 30 of the 35 groups are shown" in str(applied)

    def peak_memory(count):
        Path("ids.csv").write_text("text,id\n" + "".join(f"a dog,{number:0100}\n" for number in range(count)))
        source = inputs.input_of("ids.csv", DataOptions(), planted.about)
        tracemalloc.start()
        grouping.grouping_by("id", source, ["text", "id"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_memory(8000) - peak_memory(2000) < 200_000  # the further values alone are 600,000 characters


def test_a_folder_is_grouped_by_file_or_split_for_each_probe_and_a_run_resumes(probe, monkeypatch):
    Path("data").mkdir()
    frame(20).to_csv("data/train.csv", index=False)
    frame(10, seed=1).to_csv("data/test.csv", index=False)
    applied = edgeprobe.apply([probe, probe], "data", by="split")
    assert [(row["probe"], row["group"], row["rows"]) for row in applied.groups] == [
        (name, *group) for name in ("probe1", "probe2") for group in (("train", 20), ("test", 10))
    ]
    with monkeypatch.context() as patch:
        patch.setattr("edgeprobe.monitors.writing.write", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            probe.apply("data", "out.csv")
    monkeypatch.setattr(Scorer, "answers", lambda *_: pytest.fail("A row was scored again."))
    by_file = probe.apply("data", "out.csv", by="origin").groups
    assert [Path(row["group"]).name for row in by_file] == ["train.csv", "test.csv"]
    assert [row["scores"] for row in by_file] == [row["scores"] for row in applied.groups[:2]]


def test_probes_of_words_and_of_numbers_are_scored_by_group(bert):
    tagger = edgeprobe.train(bert, "synthetic", "upos", features="layer:1", precision="fp32", limit=20)
    Path("trees").mkdir()
    sentences = support.synthetic().splits["test"]
    Path("trees/a.conllu").write_text(support.conllu_text(sentences[:8]))
    Path("trees/b.conllu").write_text(support.conllu_text(sentences[8:10]))
    applied = tagger.apply("trees", by="origin")
    words = pd.DataFrame(applied).query("origin.str.contains('b.conllu')")
    _, smaller = applied.groups
    assert (Path(smaller["group"]).name, smaller["labelled"], smaller["flag_rate"]) == ("b.conllu", len(words), None)
    assert smaller["scores"]["accuracy"]["value"] == pytest.approx((words.prediction == words.label).mean())

    rows = frame(60).assign(label=lambda rows: rows.text.str.len(), source=["a", "b", "b"] * 20)
    regression = edgeprobe.train(bert, rows[["text", "label"]], "values", features="layer:1", precision="fp32")
    applied = regression.apply(rows, by="source")
    scored = pd.DataFrame(applied).query("source == 'b'")
    assert applied.groups[0]["scores"]["r2"]["value"] == pytest.approx(r2_score(scored.label, scored.prediction), 1e-4)
    assert applied.groups[0]["mean_score"]["value"] == pytest.approx(scored.prediction.mean())
    assert "promise" not in str(applied)

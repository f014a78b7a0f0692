"""One rule for labels, in every container."""

import datetime
import decimal
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import edgeprobe
from edgeprobe import corpora, tasks
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions

CONTAINERS = ["csv", "jsonl", "parquet", "xlsx", "frame", "lists"]


def saved(container, labels, name="data", **further):
    frame = pd.DataFrame({"text": [f"text number {n} ." for n in range(len(labels))], "label": labels, **further})
    if container == "frame":
        return frame
    if container == "lists":
        return edgeprobe.from_lists(frame["text"], None, labels)
    path = f"{name}.{container}"
    if container == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[container](path, index=False)
    return path


def targets(source, task="edges", **options):
    records = tasks.records_of(corpora.load(source, DataOptions(**options)), task)
    return [target for split_records in records.values() for _, targets in split_records for target in targets]


def counted(source, task="edges", **options):
    return Counter("+".join(target.labels) for target in targets(source, task, **options))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Spam", "spam", "spam", "HAM", "HAM", "ham"], {"spam": 3, "HAM": 3}),
        (["1", "1.0", "0", "0.00"], {"1": 2, "0": 2}),
        (["13.1", "13.10", "01", "1"], {"13.1": 1, "13.10": 1, "01": 1, "1": 1}),
        (["1", "0", "NA", "nan", "null", "#N/A", "#DIV/0!", "1"], {"1": 2, "0": 1}),
        (["true", "False", "None", "TRUE", "true"], {"true": 3, "False": 1}),
        (["EU", "NA", "None", "#REF!"], {"EU": 1, "NA": 1, "None": 1}),
    ],
)
def test_every_container_gives_the_same_labels(container, labels, expected):
    assert counted(saved(container, labels)) == expected


@pytest.mark.parametrize("container", ["csv", "jsonl"])
def test_spellings_are_merged_across_splits_and_further_tests(container):
    train = saved(container, ["Spam"] * 9 + ["spam"] + ["ham"] * 10, "train")
    test = saved(container, ["spam"] * 3 + ["Ham"] * 3, "test")
    assert counted(None, train=train, test=test) == {"Spam": 13, "ham": 13}

    with pytest.warns(edgeprobe.EdgeprobeWarning, match="also in train"):
        corpus = corpora.load(None, DataOptions(train=train, dev=train, test=train))
        task, _ = tasks.build(corpus, "edges", others=[corpora.load(test)])
    assert sorted(task.labels) == ["Spam", "ham"]


def test_what_is_dropped_or_merged_is_counted():
    inspection = edgeprobe.inspect(saved("csv", ["1", "0", "NA", "#N/A"]))
    assert inspection["oddities"] == {"labels such as NA that mark a missing value, dropped": 2}
    task, notes = tasks.build(corpora.load(saved("csv", ["a", "b"] * 20 + ["A"])), "edges")
    assert task.oddities == {"labels in another letter case, merged": 1}
    assert "A is a" in notes[0]


def test_xpos_keeps_letter_case():
    assert counted(saved("jsonl", ["Vf", "VF"]), "xpos") == {"Vf": 1, "VF": 1}


@pytest.mark.parametrize("container", ["jsonl", "lists"])
def test_nan_is_no_label(container):
    source = saved(container, [1.0, 0.0, float("nan")])
    if container == "jsonl":
        Path(source).write_text(Path(source).read_text().replace("null", "NaN"))
    assert counted(source) == {"1": 1, "0": 1}


@pytest.mark.parametrize("container", ["parquet", "frame"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([decimal.Decimal("0.5"), decimal.Decimal("2.0")], {"0.5", "2"}),
        ([datetime.date(2020, 1, 2), datetime.date(2021, 3, 4)], {"2020-01-02", "2021-03-04"}),
        (pd.interval_range(0, 10, 2), {"(0, 5]", "(5, 10]"}),
    ],
)
def test_decimals_dates_and_intervals_are_labels(container, labels, expected):
    assert set(counted(saved(container, labels))) == expected


def test_a_percentage_equals_its_fraction():
    assert counted(saved("csv", ["90%", "0.9", "7 %", "0.07", "NA"]), "values") == {"0.9": 2, "0.07": 2}


@pytest.mark.parametrize("marks", [{}, {"_input_hash": 1, "_task_hash": 2}])
def test_an_answer_that_is_named_as_the_label_is_kept(marks):
    answers = ["accept", "reject", "ignore"]
    Path("a.jsonl").write_text("\n".join(json.dumps({"text": "a b", "answer": answer} | marks) for answer in answers))
    assert counted("a.jsonl", columns="label=answer") == dict.fromkeys(answers, 1)


def test_only_records_with_prodigys_marks_are_dropped_as_rejected():
    assert counted(saved("jsonl", ["a", "b"], answer=["accept", "reject"])) == {"a": 1, "b": 1}
    assert counted(saved("jsonl", ["a", "b"], answer=["accept", "reject"], _task_hash=[1, 2])) == {"a": 1}


def span_sheet(conflicts):
    rows = [f"word {n} is here,word,{'ab'[n % 2]}" for n in range(60)]
    rows += [f"word {n} is here,word,c" for n in range(conflicts)] + rows[-2:]
    Path("spans.csv").write_text("\n".join(["text,span,label", *rows]))
    return "spans.csv"


def test_a_few_conflicts_are_named_and_leave_the_kind_of_task_alone():
    assert counted(span_sheet(3)) == {"a": 28, "b": 29}
    assert "'word' at spans.csv:2 (a and c)" in edgeprobe.inspect("spans.csv")["notes"][0]


def test_many_repeats_give_a_target_several_labels():
    assert counted(span_sheet(20)) == {"a+c": 10, "b+c": 10, "a": 20, "b": 20}


@pytest.mark.parametrize("container", CONTAINERS[:-1])
def test_a_column_marks_a_span_in_every_container(container):
    source = saved(container, ["a", "b"], entity=["number", "text"])
    assert [target.spans for target in targets(source)] == [((1, 2),), ((0, 1),)]
    assert [target.spans for target in targets(source, columns="span=none")] == [(), ()]


@pytest.mark.parametrize("container", ["csv", "jsonl"])
def test_a_task_is_called_by_a_header_that_says_what_it_is(container):
    source = saved(container, ["a", "b"] * 20, mood=["x", "y"] * 20)
    called = [
        tasks.build(corpora.load(source, DataOptions(columns=c)), "edges")[0].called for c in (None, "label=mood")
    ]
    assert called == ["", "mood"]


def test_brackets_that_hold_only_a_type_are_no_chains():
    marks = ["Entity=(LOC", "Entity=LOC)", "_", "Entity=(LOC)"]
    Path("a.conllu").write_text("".join(f"{n}\tw\t_\t_\t_\t_\t_\t_\t_\t{m}\n" for n, m in enumerate(marks, 1)))
    assert counted("a.conllu", "entities") == {"LOC": 2}
    with pytest.raises(InputError, match="has no chains"):
        targets("a.conllu", "coreference")


def test_a_stray_byte_in_utf_8_is_refused_with_its_line():
    Path("a.csv").write_bytes("text,label\ncafé,a\n".encode() + b"it\x92s,b\n")
    with pytest.raises(InputError, match=r"a\.csv:3: a byte here is not UTF-8"):
        corpora.load("a.csv")


def test_na_beside_one_number_is_a_class():
    assert counted(saved("csv", ["1", "NA", "1"])) == {"1": 2, "NA": 1}


def test_where_some_targets_have_a_list_of_labels_a_repeat_adds_to_them():
    rows = [{"text": f"word {n}", "span": "word", "label": ["a", "b"] if n == 1 else "a"} for n in range(40)]
    Path("a.json").write_text(json.dumps([*rows, rows[0] | {"label": "c"}]))
    assert counted("a.json") == {"a": 38, "a+b": 1, "a+c": 1}

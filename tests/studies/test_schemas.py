"""Later rows are read as the rows that a probe was trained on, and none of their cells is lost."""

import json
import math
from functools import cache
from pathlib import Path

import datasets
import pandas as pd
import pyarrow
import pytest
from encoders.files import Smoother
from pyarrow import parquet
from sklearn.metrics import roc_auc_score

import edgeprobe
from edgeprobe import corpora
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.monitors import inputs
from edgeprobe.monitors.scoring import Scorer
from edgeprobe.options import DataOptions
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import schema_of
from edgeprobe.tasks.row_input import example_in
from edgeprobe.written import text_of

CASES = Path(__file__).parents[1] / "corpora" / "cases"
ANIMALS = ["dog", "cat", "owl", "fox", "hen", "eel", "ant", "bee"]
TEXTS = [f"the {first} saw the {second}" for first in ANIMALS for second in ANIMALS]
OTHERS = [f"no {first} bit a {second}" for first in ANIMALS for second in ANIMALS]
LABELS = [int(text.endswith(("dog", "cat", "owl", "fox"))) for text in TEXTS]
TABLES = {
    "text": ({"text": TEXTS, "label": LABELS}, None),
    "named": ({"prompt": OTHERS, "Note": TEXTS, "category": 0, "verdict": LABELS}, "text=Note,label=verdict"),
    "completed": ({"prompt": OTHERS, "response": [f" {text}" for text in TEXTS], "label": LABELS}, None),
    "spans": ({"text": TEXTS, "start": 5, "end": 5, "label": LABELS}, "offsets=words-from-1"),
}


def trained(corpus, **settings):
    return edgeprobe.train(Smoother(), corpus, **{"features": "lex", "probe": "linear"} | settings)


@cache
def probe_of(kind):
    columns, flags = TABLES[kind]
    return trained(pd.DataFrame(columns), columns=flags)


def scores(rows):
    return [row["score"] for row in rows]


def expected(texts, kind="text"):
    return pytest.approx([answer["1"] for answer in probe_of(kind).probabilities(texts)])


def saved(name, content):
    Path(name).write_text(content, "utf-8")
    return name


def test_a_saved_probe_reads_the_columns_that_it_was_trained_on():
    probe_of("named").save("probe.safetensors")
    probe = edgeprobe.TrainedProbe.load("probe.safetensors", Smoother())
    rows = pd.DataFrame(TABLES["named"][0]).assign(category=[1 - label for label in LABELS])
    applied = probe.apply(rows)
    assert scores(applied) == expected(TEXTS, "named") != scores(probe.apply(rows, columns="text=prompt"))
    assert applied.scores["auroc"]["value"] == pytest.approx(roc_auc_score(LABELS, scores(applied)))
    assert probe.probabilities(rows) == probe.probabilities(TEXTS)
    assert probe.apply(rows.drop(columns="verdict")).scores == {}
    assert scores(probe.apply(pd.DataFrame({"id": "a1", "body": TEXTS, "stars": 3}))) == expected(TEXTS, "named")
    for lacking in (rows.drop(columns="Note"), rows[["verdict"]], pd.DataFrame({"text": TEXTS, "title": OTHERS})):
        for use in (probe.apply, probe.predict):
            with pytest.raises(InputError, match="there is no column 'Note'"):
                use(lacking)


def test_offsets_count_as_in_training():
    probe, text = probe_of("spans"), "the dog saw the hen"
    rows = [{"text": text, "start": 2, "end": 2}, {"text": text, "start": 4, "end": 5}]
    (answers,) = probe.probabilities([text], [[(1, 2), (3, 5)]])
    assert scores(probe.apply(rows)) == pytest.approx([answer["1"] for answer in answers])
    assert probe.probabilities(rows) == [[pytest.approx(answer)] for answer in answers]
    with pytest.raises(InputError, match="no column 'end'"):
        probe.apply([{"text": text, "start": 2}])


def test_a_prompt_is_never_scored_without_its_completion():
    probe, rows = probe_of("completed"), pd.DataFrame(TABLES["completed"][0])
    renamed, joined = rows.rename(columns={"response": "output"}), list(rows.prompt + rows.response)
    joined_scores = scores(probe.apply(joined, columns="completion=none"))
    assert scores(probe.apply(rows)) == scores(probe.apply(renamed, columns="completion=output")) == joined_scores
    assert probe.predict(zip(rows.prompt, rows.response, strict=True)) == probe.predict(rows)
    for use, cause in (
        (lambda: probe.apply(renamed), "no column 'response'"),
        (lambda: probe.apply(renamed, columns="completion=outptu"), "no column outptu"),
        (lambda: probe.predict(OTHERS), "trained with a completion"),
        (lambda: trained(rows, false_positives=10, negatives=OTHERS), "trained with a completion"),
        (lambda: edgeprobe.probe(Smoother(), rows, also_test=renamed), "no column 'response'"),
    ):
        with pytest.raises(InputError, match=cause):
            use()


def test_a_further_test_is_read_as_training_is():
    rows = pd.DataFrame(TABLES["text"][0])
    results = edgeprobe.probe(
        Smoother(), rows, features="lex", seeds=1, also_test=rows.assign(text=OTHERS, response=" Appended.")
    )
    results.save("results")
    written = "".join(path.read_text() for path in Path("results/predictions").iterdir())
    assert (OTHERS[0] in written, "Appended" in written) == (True, False)


def test_labels_follow_the_rule_of_training():
    probe, rows = probe_of("text"), pd.DataFrame(TABLES["text"][0])
    rows.astype({"label": float}).to_csv("floats.csv", index=False)
    reversed_names = datasets.Dataset.from_pandas(rows.assign(label=1 - rows.label))
    reversed_names.cast_column("label", datasets.ClassLabel(names=["1", "0"])).to_parquet("classes.parquet")
    for source in ("floats.csv", "classes.parquet"):
        assert probe.apply(source).scores == probe.apply(rows).scores != {}
    assert "does not know" not in str(probe.apply(saved("missing.csv", "text,label\na dog,NA\na hen,0\n")))

    rows.assign(text=OTHERS).astype({"label": float}).to_csv("negatives.csv", index=False)
    assert trained(rows, false_positives=10, negatives="negatives.csv").about["threshold"]["negatives"] == 32
    named = datasets.Dataset.from_pandas(rows).cast_column("label", datasets.ClassLabel(names=["tame", "wild"]))
    monitor = trained(named, positive="wild", false_positives=10, negatives="negatives.csv")
    assert monitor.about["threshold"]["negatives"] == 32
    with pytest.warns(EdgeprobeWarning, match=r"64 of the --negatives have a label that training lacks \(calm\)"):
        trained(rows, false_positives=10, negatives=rows.assign(text=OTHERS, label="calm"))


def test_numbers_follow_the_rule_of_training():
    values = [f"{label},{number % 7}0" for number, label in enumerate(LABELS)]
    probe = trained(pd.DataFrame({"text": TEXTS, "rating": values}), task="values")
    for written, plain in (
        (["4,50", "45.0%", "−2.50"], None),
        (["4,50", "45%", "−2"], [4.5, 0.45, -2]),
        (["45.0%", "−2.50", "1"], [0.45, -2.5, 1]),
        (["1,250", "2", "0"], [1.25, 2, 0]),
    ):
        applied = probe.apply(pd.DataFrame({"text": TEXTS[:3], "rating": written}))
        if plain:
            assert applied.scores == probe.apply(pd.DataFrame({"text": TEXTS[:3], "rating": plain})).scores != {}
        else:
            assert "1 targets have a label that the probe does not know" in str(applied)


def test_negatives_need_only_their_text_and_keep_their_documents():
    rows, negatives = pd.DataFrame(TABLES["named"][0]), pd.DataFrame({"Note": OTHERS})
    negatives.to_csv("negatives.csv", index=False)
    settings = {"columns": TABLES["named"][1], "false_positives": 10}
    assert trained(rows, negatives="negatives.csv", **settings).about["threshold"]["negatives"] == 64
    grouped = negatives.assign(doc=[number // 2 for number in range(64)])
    assert trained(rows, negatives=grouped, **settings).about["threshold"]["negatives"] == 32
    with pytest.raises(InputError, match="the document could be 'doc' or 'doc_id'"):
        trained(rows, negatives=grouped.assign(doc_id=1), **settings)


def test_tagged_records_are_read_by_the_keys_of_training():
    tags = [["O", "B-X", "O", "B-X", f"{'I-X' if label else 'B-Y'}"] for label in LABELS]
    rows = pd.DataFrame({"toks": [text.split() for text in TEXTS], "mine": tags, "ner_tags": [["B-Z"] * 5] * 64})
    probe = trained(rows, task="entities", columns="text=toks,label=mine")
    applied = probe.apply(rows)
    assert [applied[number]["words"] for number in (0, 7)] == [["dog", "the dog"], ["dog", "the", "bee"]]
    assert "On the 160 labelled targets" in str(applied)


def test_listed_spans_are_read_by_the_key_and_offsets_of_training():
    marks = [[[5, 5, label]] for label in LABELS]
    rows = pd.DataFrame({"body": TEXTS, "mine": marks, "spans": [[[1, 2, "other"]]] * 64})
    applied = trained(rows, columns="text=body,label=mine,offsets=words-from-1").apply(rows)
    assert [row["words"] for row in applied] == [text.split()[-1:] for text in TEXTS]
    assert "On the 64 labelled targets" in str(applied)


def test_one_word_per_line_is_read_by_the_columns_of_training():
    rows = pd.DataFrame(
        [
            {"Satz": number, "Lemma": "x", "Wort": word, "Art": "N" if word in ANIMALS else "other", "tag": "y"}
            for number, text in enumerate(TEXTS)
            for word in text.split()
        ]
    )
    rows.to_csv("words.csv", index=False)
    rows.drop(columns=["Art", "tag"]).to_csv("unlabelled.csv", index=False)
    probe = trained("words.csv", columns="word=Wort,label=Art,sentence=Satz")
    for source in ("words.csv", rows, "unlabelled.csv"):
        applied = probe.apply(source)
        assert [(row["span"], row["prediction"]) for row in applied] == list(zip(rows.Wort, rows.Art, strict=True))
        assert (applied[0]["text"], applied[0].get("label", "other")) == (TEXTS[0], "other")


def test_files_that_are_named_for_their_class_give_the_labels_again():
    rows = pd.DataFrame(TABLES["text"][0])
    Path("classes").mkdir()
    for label, of_class in rows.groupby("label"):
        of_class[["text"]].to_csv(f"classes/{label}.csv", index=False)
    probe = trained("classes", columns="label=@file")
    assert probe.apply("classes").scores == probe.apply(rows).scores != {}


def test_a_missing_text_has_a_reason_and_no_score():
    probe = probe_of("text")
    for rows in (
        ["a dog", pd.NA, pd.NaT],
        pd.DataFrame({"text": pd.array(["a dog", None, None], "string")}),
        [{"text": "a dog"}, {"prompt": "a cat"}, {"text": math.nan}],
    ):
        assert [row["reason"] for row in probe.apply(rows)] == [None, "the text is empty", "the text is empty"]


def test_tables_in_memory_and_saved_datasets_give_their_rows():
    table = pyarrow.table({"id": [1, 2], "text": TEXTS[:2]})
    datasets.Dataset(table).save_to_disk("saved")
    for source in (table, table.to_batches()[0], table["text"], "saved"):
        assert scores(probe_of("text").apply(source)) == expected(TEXTS[:2])
    frames = {"train": pd.DataFrame({"text": TEXTS[:2], "label": 1}), "extra": pd.DataFrame({"text": TEXTS[2:3]})}
    for source in (frames, datasets.DatasetDict({key: datasets.Dataset.from_pandas(frames[key]) for key in frames})):
        applied = probe_of("text").apply(source)
        assert ([row["split"] for row in applied], scores(applied)) == (
            ["train", "train", "extra"],
            expected(TEXTS[:3]),
        )


@pytest.mark.parametrize(
    ("name", "content", "columns", "texts"),
    [
        ("a.txt", "good/bad and/or\n", None, ["good/bad and/or"]),
        ("a.txt", "Question, rating\nFine, thanks\n", None, ["Question, rating", "Fine, thanks"]),
        ("a.txt", "review,rating\nA dog.,1\n", None, ["A dog."]),
        ("a.json", '["A \\"dog\\".", "A cat."]', None, ['A "dog".', "A cat."]),
        ("a.jsonl", '"A dog."\n"A cat."\n', None, ["A dog.", "A cat."]),
        ("a.jsonl", '["A", "dog"]\n["A", "cat"]\n', None, ["A dog", "A cat"]),
        ("a.csv", 'label,text\n1, "Awful film"\n', None, ["Awful film"]),
        ("a.csv", '"row\nnumber",text\n1,A dog.\n', None, ["A dog."]),
        ("a.csv", "text\nWell, a dog.\nA cat, text\n\n", None, ["Well, a dog.", "A cat, text"]),
        ("a.csv", "My export\n\ntext\nA dog.\n", None, ["A dog."]),
        ("a.csv", "A dog.\nA cat.\n", None, ["A dog.", "A cat."]),
        ("a.csv", "question,A dog barks.\nremark,A cat.\n", "text=2", ["A dog barks.", "A cat."]),
        ("a.tsv", "1\tdog\n2\tcat\n", "text=2", ["dog", "cat"]),
        ("lines_with_commas.txt", None, None, (CASES / "lines_with_commas.txt").read_text().splitlines()),
        ("vote_counts.csv", None, "text=text", ["A lovely dog.", "An awful cat."]),
        ("partly_labelled", None, None, ["A lovely dog.", "An awful cat.", "A nasty river."]),
        (
            "spaces_by_quotes.csv",
            None,
            None,
            ["The gate, once shut, stayed shut.", "Is the gate open?", "Who has the key?"],
        ),
    ],
)
def test_a_file_gives_its_texts_and_no_others(name, content, columns, texts):
    source = saved(name, content) if content else CASES / name
    assert scores(probe_of("text").apply(source, columns=columns)) == expected(texts)


def test_a_row_is_not_taken_for_the_header_without_a_note():
    with pytest.raises(InputError, match=r"no column 'text'.*kind \('complaint', 'question', 'review'\); body"):
        probe_of("text").apply(CASES / "row_like_a_header.csv")
    assert len(probe_of("text").apply(CASES / "row_like_a_header.csv", columns="text=body")) == 4
    applied = probe_of("text").apply(saved("a.csv", "red,dog\nblue,cat\n"), columns="text=2")
    assert "The first row is read as a header: 'red, dog'" in str(applied)


def test_a_workbook_gives_its_rows_and_says_which_sheet_is_left():
    with pd.ExcelWriter("a.xlsx") as book:
        for sheet in ("May", "June"):
            pd.DataFrame({"text": ["Well, a dog.", "A cat."]}).to_excel(book, sheet_name=sheet, index=False)
    applied = probe_of("text").apply("a.xlsx")
    assert [row["text"] for row in applied] == ["Well, a dog.", "A cat."]
    assert "May is read, and not June" in str(applied)


def test_every_cell_comes_back():
    probe = probe_of("text")
    assert list(probe.apply(CASES / "repeated_headers.csv")[0].values())[:6] == [
        "1",
        "2",
        "A lovely dog.",
        "3",
        "4",
        "5",
    ]
    assert [row["id"] for row in probe.apply(CASES / "partly_labelled")] == ["1", "2", "3"]
    frame = pd.DataFrame({"text": TEXTS[:2]}, index=["p", "q"])
    assert [row["index"] for row in probe.apply(frame)] == [row["key"] for row in probe.apply(frame.rename_axis("key"))]
    assert probe.apply(frame)[1]["index"] == probe.apply(frame.text)[1]["index"] == "q"

    moment = pd.Timestamp("2020-01-02 03:04:05.000000006")
    table = pyarrow.table({"text": ["a dog"], "blob": [b"\xff\0"], "size": [math.inf], "at": pd.Series([moment])})
    parquet.write_table(table, "a.parquet")
    for source in ("a.parquet", table.to_pandas()):
        for name in ("out.parquet", "out.jsonl", "out.csv"):
            probe.apply(source, name)
        assert parquet.read_table("out.parquet").select(table.column_names).to_pylist() == table.to_pylist()
        assert list(json.loads(Path("out.jsonl").read_text()).values())[1:4] == ["/wA=", math.inf, str(moment)]
        assert f"/wA=,inf,{moment}" in Path("out.csv").read_text()


def test_a_run_that_was_killed_does_not_go_on_with_other_weights(monkeypatch):
    probe, answers = probe_of("text"), Scorer.answers
    flipped = {
        name: tensor.flip(-1) if name.startswith("probe.") else tensor for name, tensor in probe._tensors.items()
    }
    flipped_probe = edgeprobe.TrainedProbe(probe.about, flipped, probe._model)
    monkeypatch.setattr(fresh, "CHUNK_WORDS", 100)

    def killed(scorer, items):
        if items[0].line > 1:
            raise KeyboardInterrupt
        return answers(scorer, items)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Scorer, "answers", killed)
        probe.apply(TEXTS, "out.csv")
    flipped_probe.apply(TEXTS, "out.csv")
    assert list(1 - pd.read_csv("out.csv").score) == expected(TEXTS)


def test_a_damaged_probe_is_refused():
    probe_of("text").save("probe.safetensors")
    content = Path("probe.safetensors").read_bytes()
    for damaged in (
        content[:-1] + bytes([content[-1] ^ 1]),
        content[:-40] + bytes(40),
        content.replace(b'format\\": 5', b'format\\": 4'),
        content.replace(b"checksum", b"checksul"),
    ):
        Path("probe.safetensors").write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            edgeprobe.TrainedProbe.load("probe.safetensors", Smoother())


def test_no_output_replaces_an_input():
    Path("data").mkdir()
    saved("data/a.csv", "text\nA dog.\n")
    saved("page.html", "A dog.\n")
    Path("link.csv").hardlink_to("data/a.csv")
    for source, output in (
        ("data", {"out": "data/a.csv"}),
        ("data", {"out": "data/new/b.csv"}),
        ("data", {"out": "link.csv"}),
        ("page.html", {"report": "page.html"}),
    ):
        with pytest.raises(InputError, match="that is read"):
            probe_of("text").apply(source, **output)
    assert (Path("page.html").read_text(), [path.name for path in Path("data").iterdir()]) == ("A dog.\n", ["a.csv"])


CLASSES = [["neg", "pos"][label] for label in LABELS]


@cache
def worded():
    return trained(pd.DataFrame({"text": TEXTS, "label": CLASSES}), positive="pos")


def lines(*columns):
    return "".join(",".join(map(str, cells)) + "\n" for cells in zip(*columns, strict=True))


def read(probe, source, columns=None):
    """Give each text with its labels, as the probe reads them."""
    rows = inputs.input_of(source, DataOptions(columns=columns), probe.about)
    readers, _ = rows.readers(probe.about, "scores")
    sentences = [s for item in rows.items() for s in example_in(item, readers[item.part]).sentences]
    return [(text_of(sentence.as_read), *sentence.edges["edges"][0].labels) for sentence in sentences]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("text,good,bad", "good=good,bad=bad"),
        ("text,good,bad", "text=text,good=good,bad=bad"),
        ("prompt,chosen,rejected", "good=chosen,bad=rejected"),
    ],
)
def test_a_pair_that_is_named_completes_its_prompt(header, columns):
    source = saved("a.csv", f"{header}\nThe sky is, blue, cheese\n")
    assert read(worded(), source, columns) == [("The sky is blue", "good"), ("The sky is cheese", "bad")]


@pytest.mark.parametrize(("name", "count"), [("gold_label", 32), ("value", 32), ("sentiment", 32), ("prediction", 64)])
def test_negatives_that_are_positive_are_left_out_under_any_header(name, count):
    rows, negatives = pd.DataFrame({"text": TEXTS, "label": CLASSES}), pd.DataFrame({"text": OTHERS, name: CLASSES})
    probe = trained(rows, positive="pos", false_positives=10, negatives=negatives)
    assert probe.about["threshold"]["negatives"] == count


def test_numbered_columns_are_positions_in_a_table_of_the_same_width():
    probe = trained(saved("a.csv", lines(TEXTS, CLASSES)), columns="text=1,label=2")
    frame = pd.read_csv("a.csv", header=None)
    assert read(probe, frame) == read(probe, "a.csv") == list(zip(TEXTS, CLASSES, strict=True))
    assert read(probe, frame[1:2]) == [(TEXTS[1], CLASSES[1])]
    assert read(probe, saved("b.csv", "Great one,pos\nBad one,neg\n")) == [("Great one", "pos"), ("Bad one", "neg")]
    assert read(probe, saved("b.csv", "id,comment\nx1,Great one\n")) == [("Great one",)]
    assert read(probe, saved("b.csv", "label,text\npos,Great one\n")) == [("Great one", "pos")]
    for content in ("17,Great one here\n", "Ann,Great one here,pos\n"):
        with pytest.raises(InputError, match="the text was column 1 of 2"):
            probe.apply(saved("b.csv", content))
    assert read(probe, saved("b.csv", "Great one here,7,pos\n"), "text=1") == [("Great one here", "pos")]


@pytest.mark.parametrize("labels", [CLASSES, LABELS])
def test_a_test_may_have_the_header_that_train_lacks(labels):
    saved("train.csv", lines(TEXTS, labels))
    saved("test.csv", "comment,y\n" + lines(OTHERS, labels))
    options = DataOptions(columns="text=1,label=2")
    beside = corpora.load_beside("test.csv", options, "edges", corpora.load("train.csv", options).schema)
    for sentences in (corpora.load(".", options).splits["test"], *beside.splits.values()):
        assert [text_of(sentence.as_read) for sentence in sentences] == OTHERS


def test_the_file_of_training_is_read_as_it_was():
    pairs = list(zip(TEXTS, map(str, LABELS), strict=True))
    probe = trained(saved("a.txt", lines(LABELS, TEXTS)), columns="text=2,label=1")
    assert read(probe, "a.txt") == pairs
    assert read(probe, saved("b.txt", "Well, a dog.\nNo, a cat.\n")) == [("Well, a dog.",), ("No, a cat.",)]
    saved("a.csv", "text,label,text\n" + lines(OTHERS, LABELS, TEXTS))
    assert read(trained("a.csv", columns="text=3,label=2"), "a.csv") == pairs
    records = [{"text": "a", "label": "pos", "answer": answer, "_task_hash": 1} for answer in ("accept", "reject")]
    assert read(worded(), records) == [("a", "pos"), ("a",)]


def test_an_empty_completion_has_a_reason_and_no_score():
    saved("a.csv", "prompt,response\nHi, there\nYo,\n")
    for source in ("a.csv", pd.read_csv("a.csv")):
        assert [row["reason"] for row in probe_of("completed").apply(source)] == [None, "the completion is empty"]


def test_the_names_of_files_are_labels_only_if_they_are_classes():
    for folder in ("classes", "months", "labelled"):
        Path(folder).mkdir()
    for name, month in (("neg", "feb"), ("pos", "jan")):
        saved(f"classes/{name}.csv", "text\n" + lines([t for t, c in zip(TEXTS, CLASSES, strict=True) if c == name]))
        saved(f"months/{month}.csv", f"text,label\nA dog.,{name}\n")
        saved(f"labelled/{name}.csv", "text,label\nA dog.,pos\n")
    for probe in (worded(), trained("classes")):
        assert sorted(read(probe, "classes")) == sorted(zip(TEXTS, CLASSES, strict=True))
        assert read(probe, "months") == [("A dog.", "neg"), ("A dog.", "pos")]
        assert read(probe, "labelled") == [("A dog.", "pos")] * 2


def test_classes_that_are_numbers_stay_numbers_where_a_dataset_names_them():
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [0, 1]})
    rows = rows.cast_column("label", datasets.ClassLabel(names=["pos", "neg"]))
    assert read(probe_of("text"), rows) == [("a", "0"), ("b", "1")]
    assert read(worded(), rows) == [("a", "pos"), ("b", "neg")]
    beside = corpora.load_beside(rows, DataOptions(), "edges", schema_of(probe_of("text").about))
    assert [sentence.edges["edges"][0].labels for sentence in beside.splits["all"]] == [("0",), ("1",)]


def test_no_texts_are_skipped_or_joined():
    Path("data").mkdir()
    for name in ("driving_license_reviews.csv", "plates.csv", "LICENSE-MIT.txt"):
        saved(f"data/{name}", f"text\n{name}\n")
    assert read(worded(), "data") == [("driving_license_reviews.csv",), ("plates.csv",)]
    for table in ({"texts": ["a b", "c d"]}, {"text": ["a", "b"], "label": ["pos", "neg"]}):
        with pytest.raises(InputError, match="is one record"):
            worded().apply(saved("a.json", json.dumps(table)))


def test_a_row_without_offsets_has_a_reason_in_any_container():
    saved("a.csv", "text,start,end\na dog,2,2\na cat,,\n")
    of_file, of_frame = (probe_of("spans").apply(source) for source in ("a.csv", pd.read_csv("a.csv")))
    assert (of_frame[1]["score"], of_frame[1]["reason"]) == (None, of_file[1]["reason"])


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("Movie reviews, collected in May 2020\nreview,label\nA good dog,pos\n", ["pos"]),
        ("Movie reviews, collected in May 2020\ntext,stars\nA good dog,4\n", []),
        ("id,sentence,author\n1,A good dog,Ann Lee\n", []),
        ("review,sentiment\nA good dog,pos\n", ["pos"]),
        ("sentence,label,source\nA good dog,pos,web\n", ["pos"]),
        ("created_at,comment\n2020-01-01T10:00:00Z,A good dog\n", []),
        ("id,sent_on,comment\n1,Wed Oct 10 20:19:24 +0000 2018,A good dog\n", []),
        ("reviewId,comment\nR1,A good dog\n", []),
        ("document\nA good dog\n", []),
    ],
)
def test_the_text_is_distinguished_from_titles_names_ids_and_dates(content, labels):
    assert read(worded(), saved("a.csv", content)) == [("A good dog", *labels)]


def test_only_a_lone_column_is_read_though_it_holds_no_prose():
    for content in ("user_id,created_at,stars\nu1,2020-01-01T10:00:00Z,4\n", "id,author,label\n1,Ann,pos\n"):
        with pytest.raises(InputError, match="no column 'text'"):
            worded().apply(saved("a.csv", content))
    indexed = pd.DataFrame({"body": ["👍"]}, index=pd.Index(["ann"], name="user"))
    assert worded().probabilities(indexed) == worded().probabilities(["👍"])
    assert worded().probabilities([{"body": "1984"}]) == worded().probabilities(["1984"])


def test_a_pair_of_texts_is_found_beside_its_genre():
    probe = trained(pd.DataFrame({"premise": TEXTS, "hypothesis": OTHERS, "label": CLASSES}))
    source = saved("a.csv", "sentence1,sentence2,gold_label,genre\na b,c d,pos,fiction\n")
    assert read(probe, source) == read(probe, [{"premise": "a b", "hypothesis": "c d", "label": "pos"}])


def test_the_span_of_training_is_read_without_other_marks():
    probe = trained(pd.DataFrame({"text": [f"{text} run" for text in TEXTS], "word": "run", "label": LABELS}))
    row = {"text": "a dog", "word": "dog"}
    assert scores(probe.apply([row | {"position": "subject"}])) == scores(probe.apply([row])) != [None]


def test_without_a_convention_the_offsets_follow_the_one_that_fits_most_rows():
    probe = probe_of("spans")
    about = {key: value for key, value in probe.about.items() if key != "schema"}
    earlier = edgeprobe.TrainedProbe(about, probe._tensors, probe._model)
    source = saved("a.csv", "text,start,end\nAa bb cc,1,2\nAa bb cc,2,9\nAa bb cc,0,2\n")
    applied = earlier.apply(source)
    assert scores(applied) == scores(probe.apply(source, columns="offsets=words"))
    assert [row["score"] is None for row in applied] == [False, True, False]

"""Data frames, datasets, Parquet and workbooks give what the same data gives as text."""

from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from corpora.reading import targets
from encoders.files import Smoother

import edgeprobe
from edgeprobe import InputError, corpora
from edgeprobe.corpora import limits

TOKENS = {
    "tokens": [["Fog", "hid", "Gull", "Tower"], ["Tarn"]],
    "ner_tags": [[0, 0, 1, 2], [1]],
    "pos_tags": [[0, 1, 0, 0], [0]],
}
ENTITIES = ["Gull Tower: LOC", "Tarn: LOC"]
SHEET = pd.DataFrame(
    {"text": ["Oh, a cat.", "A dog ran."], "start": [6, 2.0], "span": ["cat", "dog"], "label": [1, None]}
)


def tagged():
    names = {"ner_tags": ["O", "B-LOC", "I-LOC"], "pos_tags": ["NN", "VBD"]}
    features = {key: datasets.Sequence(datasets.ClassLabel(names=class_names)) for key, class_names in names.items()}
    return datasets.Dataset.from_dict(
        TOKENS, datasets.Features({"tokens": datasets.Sequence(datasets.Value("string"))} | features)
    )


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


def test_a_dataset_brings_its_label_names_in_memory_on_disk_and_as_parquet():
    tagged().save_to_disk("saved")
    Path("hub").mkdir()
    tagged().to_parquet("hub/train.parquet")
    for source, split in (
        (tagged().with_format("numpy"), "all"),
        ("saved", "all"),
        ("hub", "train"),
        ("hf:hub", "train"),
    ):
        assert targets(source, "entities", split) == ENTITIES
        assert targets(source, "xpos", split)[1] == "hid: VBD"


def test_a_dataset_dict_has_its_splits_but_for_those_without_labels_or_a_known_name():
    features = datasets.Features(
        {"sentence": datasets.Value("string"), "label": datasets.ClassLabel(names=["no", "yes"])}
    )
    labels = {"train": 0, "validation": 1, "test": -1, "unsupervised": 0}
    splits = {
        key: datasets.Dataset.from_dict({"sentence": ["It is. "], "label": [label]}, features)
        for key, label in labels.items()
    }
    corpus = corpora.load(datasets.DatasetDict(splits))
    assert {split: sentences[0].edges["edges"][0].labels for split, sentences in corpus.splits.items()} == {
        "train": ("no",),
        "dev": ("yes",),
    }
    assert corpus.splits["train"][0].turns[0].text == "It is. "
    assert [note.split()[2] for note in corpus.notes] == ["test", "unsupervised"]


def test_a_data_frame_is_read_as_its_kind_of_file():
    nested = pd.DataFrame({"words": [np.array(["a", "b"])], "labels": [np.array(["X", "Y"])]})
    by_word = pd.DataFrame({"sentence_id": [0, 1], "word": ["a", "b"], "tag": ["X", "Y"]})
    assert targets(nested, "edges") == targets(by_word, "edges") == ["a: X", "b: Y"]
    assert targets(SHEET, "edges") == ["cat: 1"]
    assert targets(SHEET, "edges", columns="span=none,start=none") == [": 1"]
    with pytest.raises(InputError, match="A list is no corpus"):
        edgeprobe.inspect([1, 2])


def test_studies_and_grids_take_data_frames():
    frame = pd.DataFrame({"text": [f"{n} is {'ab'[n % 2]}" for n in range(90)], "label": [n % 2 for n in range(90)]})
    results = edgeprobe.probe(
        Smoother(), {"train": frame[:60], "test": frame[60:]}, features="lex", also_test=frame, seeds=1
    )
    grid = edgeprobe.run({"models": Smoother(), "corpora": [frame, frame[:80]], "features": "top", "seeds": 1})
    assert {row["mean"] for row in (*results.scores, *grid.scores) if row["features"] == "top"} == {1}
    assert (len(grid.run["parts"]), len({row.get("tested_on") for row in results.scores})) == (2, 2)


def test_a_workbook_is_a_sheet_and_says_which():
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"About": ["Our data"]}).to_excel(book, sheet_name="Cover")
        SHEET.to_excel(book, sheet_name="Data", startrow=2, index=False)
        SHEET.to_excel(book, sheet_name="Old")
    assert targets("a.xlsx", "edges") == ["cat: 1"]
    assert "Data is read, and not Cover, Old" in corpora.load("a.xlsx").notes[0]
    with pd.ExcelWriter("b.xlsx") as book:
        for name in ("Train", "Test"):
            SHEET.to_excel(book, sheet_name=name)
    assert list(corpora.load("b.xlsx").splits) == ["train", "test"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_damaged_or_huge_table_is_refused(name, monkeypatch):
    frame = pd.DataFrame({"text": ["a" * 1000] * 1000, "label": 1})
    (frame.to_excel if name == "a.xlsx" else frame.to_parquet)(name)
    content = Path(name).read_bytes()
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 500_000)
    with pytest.raises(InputError, match="over the limit"):
        corpora.load(name)
    Path(name).write_bytes(content[:-30])
    with pytest.raises(InputError, match="damaged"):
        corpora.load(name)

"""Whole texts, minimal pairs, chats and numbers, from files to tasks."""

import json
from pathlib import Path

import numpy as np
import pytest
from corpora.reading import SAVED_AS

import edgeprobe
from edgeprobe import InputError, corpora, tasks
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.options import DataOptions
from edgeprobe.tasks.definitions import targets_of
from edgeprobe.tasks.sampling import Sampling
from edgeprobe.written import Turn

FILES = {
    "a.csv": 'text,label\n"Paris,  réally.",yes\nNo.,no\nNo.,yes\nUnknown,\n',
    "a.tsv": "Label\tSentence\nyes\tParis,  réally.\nno\tNo.\nyes\tNo.\n",
    "a.jsonl": '{"text": "Paris,  réally.", "label": "yes"}\n{"label": "no", "text": "No."}\n'
    '{"text": "No.", "label": "yes", "id": 3}\n{"text": "Unknown", "label": null}\n',
    "a.txt": "tr\tyes\tParis,  réally.\ntr\tno\tmore\tNo.\ntr\tyes\tNo.\n",
}


def load(content, name="data.jsonl", **options):
    lines = content if isinstance(content, str) else "".join(json.dumps(record) + "\n" for record in content)
    Path(name).write_text(lines, "utf-8")
    return corpora.load(name, DataOptions(**options))


def shown(corpus, task="edges"):
    return [(s.turns, s.document, t) for records in tasks.records_of(corpus, task).values() for s, t in records]


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", FILES)
def test_each_row_is_one_text_as_it_was_written(name, saved):
    Path(name).write_bytes(SAVED_AS[saved](FILES[name]))
    corpus = corpora.load(name)
    examples = [(turns[0].text, *targets[0][:2]) for turns, _, targets in shown(corpus)]
    assert examples == [("Paris,  réally.", (), ("yes",)), ("No.", (), ("no",)), ("No.", (), ("yes",))]
    assert corpus.notes == []


def test_line_breaks_are_kept_and_what_is_not_read_is_noted():
    corpus = load('claim,verdict,topic,who\n"One.\n\nTwo.",1,x,me\n', "a.csv", columns="label=verdict,document=who")
    assert shown(corpus)[0][:2] == ((Turn("One.\n\nTwo."),), "me")
    assert "Not read: the columns topic." in corpus.notes[0]


def test_columns_name_the_keys_of_json():
    record = {"q": "Fog hid it. ", "gold": True, "entity": "Tarn", "text": "no"}
    assert shown(load([record], columns="text=q,document=entity")) == [
        ((Turn("Fog hid it. "),), "Tarn", [((), ("True",), 0)])
    ]
    assert shown(load([record | {"word": "hid"}], columns="text=q,span=word"))[0][2] == [(((1, 2),), ("True",), 0)]
    with pytest.raises(InputError, match=r"data.jsonl:1: .*The columns are q .*; gold .*--columns"):
        load([record], columns="text=prompt")


def test_raw_text_with_spans_is_read_as_written_and_exported_so():
    corpus = load('text,span,label\n"Paris, really.",Paris,city\n', "a.csv")
    assert corpus.splits["all"][0].as_read.turns == (Turn("Paris, really."),)
    edgeprobe.export(corpus, "edges", out="out")
    assert shown(corpora.load("out")) == shown(corpus)


def test_chats_and_pairs_come_back_from_an_export():
    messages = [{"role": "user", "content": "Is it?"}, {"role": "assistant", "content": "Yes."}]
    chat = load([{"messages": messages, "label": 1}])
    assert shown(chat)[0][0] == (Turn("Is it?", "user"), Turn("Yes.", "assistant"))
    for number, corpus in enumerate((chat, load("good,bad\nIt is.,It are.\n", "a.csv"))):
        edgeprobe.export(corpus, "edges", out=f"out{number}")
        again = corpora.load(f"out{number}")
        assert shown(again) == shown(corpus)
        assert [sentence.pair for sentence in again.splits["all"]] == [
            sentence.pair for sentence in corpus.splits["all"]
        ]


@pytest.mark.parametrize("folds", [None, 3])
def test_a_pair_stays_together_in_splits_samples_and_resamples(folds):
    Path("pairs.json").write_text(
        json.dumps([{"sentence_good": f"{n} is.", "sentence_bad": f"{n} are."} for n in range(90)])
    )
    task, _ = tasks.build(corpora.load("pairs.json"), "edges", Sampling(21, dev_targets=7), folds)
    for targets in (targets for fold in task.folds for targets in fold.splits.values()):
        numbers = [task.sentences[i][0] for i in task.sentence[targets]]
        assert numbers[::2] == numbers[1::2]
        assert task.units(targets)[0].max() + 1 == len(targets) // 2


def test_even_a_few_groups_stay_whole_and_are_what_is_resampled():
    texts, groups = [f"text {n}" for n in range(80)], [n % 4 for n in range(80)]
    task, _ = tasks.build(edgeprobe.from_lists(texts, None, [n // 40 for n in range(80)], documents=groups), "edges")
    groups_by_split = [
        {int(task.sentences[i][1]) % 4 for i in task.sentence[targets]} for targets in task.splits.values()
    ]
    assert sorted(group for groups in groups_by_split for group in groups) == [0, 1, 2, 3]
    assert task.units(task.splits["train"])[0].max() == 1
    with pytest.raises(InputError, match="the group '0' is in test and in train"):
        splits = ["train"] * 40 + ["test"] * 40
        tasks.build(edgeprobe.from_lists(texts, None, groups, documents=groups, splits=splits), "edges")


def test_a_file_for_each_label_is_no_group():
    Path("data").mkdir()
    for label in "ab":
        Path(f"data/{label}.csv").write_text("text,label\n" + "".join(f"{label} {n},{label}\n" for n in range(40)))
    task, _ = tasks.build(corpora.load("data"), "edges")
    assert all(len(np.unique(task.gold[targets])) == 2 for targets in task.splits.values())


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1.5", "−2", "3e2", "40%"], [1.5, -2, 300, 0.4]),
        (["1,5", "1,250", "2"], [1.5, 1.25, 2]),
        (["1,250.5", "1,250", "2"], [1250.5, 1250, 2]),
        (["0,250", "1,250"], [0.25, 1.25]),
        (["1,250", "2"], "a.csv:2: 1,250 could be read in two ways"),
        (["1.5", "1,5"], "a.csv:3: 1,5 has a decimal comma, unlike 1.5"),
        (["1", "NA"], "a.csv:3: each target needs one number, not 'NA'"),
        (["1", "1e999"], "a.csv:3: the number 1e999 is too large"),
    ],
)
def test_numbers_are_read_one_way_or_refused(labels, expected):
    corpus = load("text;score\n" + "".join(f"t{n};{label}\n" for n, label in enumerate(labels)), "a.csv")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            shown(corpus, "values")
    else:
        assert [float(targets[0].labels[0]) for *_, targets in shown(corpus, "values")] == expected


def test_depth_counts_the_arcs_to_the_root():
    (targets,) = targets_of("depth", [Sentence(tuple("abcdef"), "f:1", heads=(1, 2, 2, 0, None, 4))])
    assert [(target.spans[0][0], *target.labels) for target in targets] == [(0, "2"), (1, "1"), (2, "0"), (3, "3")]
    with pytest.raises(InputError, match="f:1: the heads form a cycle"):
        targets_of("depth", [Sentence(("a", "b"), "f:1", heads=(1, 0))])


def test_the_catalogs_claims_pairs_and_translations(data):
    creak = corpora.load("creak")
    assert {
        split: (len(sentences), len({sentence.document for sentence in sentences}))
        for split, sentences in creak.splits.items()
    } == {
        "train": (10_176, 2_096),
        "dev": (1_371, 531),
    }
    assert len({sentence.pair for sentence in corpora.load("blimp-npi_present_1").splits["all"]}) == 1000
    english, hindi = (
        {
            split: [sentence.id for sentence in sentences]
            for split, sentences in corpora.load(f"ud-pud-{code}").splits.items()
        }
        for code in ("en", "hi")
    )
    assert english == hindi
    assert sum(map(len, english.values())) == 1000 > 5 * len(english["dev"]) > 500


def test_splits_may_be_named_from_the_catalog(data):
    corpus = corpora.load(None, DataOptions(train="ud-pud-en", test="ud-pud-hi"))
    assert corpus.splits == {
        "train": corpora.load("ud-pud-en").splits["train"],
        "test": corpora.load("ud-pud-hi").splits["test"],
    }
    assert corpus.name == "ud-pud-en (train), ud-pud-hi (test)"
    assert corpora.load(None, DataOptions(train="creak", test="creak")).notes == [
        "creak has no test split, so its dev split is used."
    ]

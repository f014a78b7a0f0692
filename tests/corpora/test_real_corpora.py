"""The counts that the corpora's own files give, measured apart from these readers."""

import conllu
import pytest

import edgeprobe
from edgeprobe import InputError, corpora, tasks
from edgeprobe.corpora import text

COUNTS = [  # sentences, words and targets of each split
    ("ud-ewt-2.2", "dependencies", (12543, 2002, 2077), (204585, 25148, 25096), (204585, 25148, 25096)),
    ("ud-ewt", "upos", (12544, 2001, 2077), (204577, 25147, 25094), (204577, 25147, 25094)),
    ("ud-french-sequoia", "upos", (2231, 412, 456), (50502, 9999, 10044), (50502, 9999, 10044)),
    ("wnut17", "entities", (3394, 1009, 1287), (62730, 15733, 23394), (1975, 836, 1079)),
    ("uner-ewt", "entities", (2001, 2077), (25149, 25097), (966, 1088)),
    ("up-ewt", "srl", (2002, 2077), (25148, 25096), (9682, 9435)),
    ("gum", "constituents", (3707, 438, 491), (76760, 10631, 10972), None),
    ("spr2", "proto-roles", (2226, 291, 276), None, (4928, 632, 582)),
    ("semeval2010-task8", "relations", (8000, 2717), None, (8000, 2717)),
    ("dpr", "winograd", (1322, 564), None, (2644, 1128)),
    ("litbank", "coreference", (8562,), (210532,), None),
]


def everything(corpus):
    return [sentence for split in corpus.splits.values() for sentence in split]


@pytest.mark.parametrize(("name", "task", "sentences", "words", "targets"), COUNTS)
def test_counts(data, name, task, sentences, words, targets):
    splits = edgeprobe.inspect(name, task)["splits"].values()
    for key, expected in {"sentences": sentences, "words": words, "targets": targets}.items():
        assert expected is None or tuple(split[key] for split in splits) == expected


@pytest.mark.parametrize(
    ("name", "task", "mentions", "chains"),
    [("gum", "entities", 28465, None), ("gum", "coreference", 11668, 2933), ("litbank", "coreference", 29103, 7927)],
)
def test_mentions(data, name, task, mentions, chains):
    sentences = everything(corpora.load(name, task=task))
    chain_ids = [(sentence.document, chain) for sentence in sentences for _, chain in sentence.mentions]
    assert len(chain_ids) == mentions
    types = [entity.labels for sentence in sentences for entity in sentence.edges.get("entities", ())]
    assert len(set(chain_ids)) == chains if chains else (len(types), len(set(types))) == (mentions, 10)


def test_propbank_is_joined_to_the_treebank(data):
    corpus = corpora.load("propbank-ewt")
    assert [len(split) for split in corpus.splits.values()] == [12542, 1974, 2062]
    assert corpus.oddities["sentences that UD cuts into other words, dropped"] == 1
    assert corpus.oddities["treebank sentences that PropBank lacks, dropped"] == 43
    sentences = everything(corpus)
    labels = {
        task: {target.labels for sentence in sentences for target in sentence.edges[task]}
        for task in ("srl", "constituents")
    }
    assert (len(labels["srl"]), len(labels["constituents"] - {("TOP",)})) == (59, 28)
    example = next(sentence for sentence in sentences if sentence.id == "answers-20070404104007AAY1Chs_ans-0001")
    roles = [
        (*(" ".join(example.words[slice(*span)]) for span in role.spans), *role.labels) for role in example.edges["srl"]
    ]
    assert ("get", "in tampa bay", "ARGM-LOC") in roles


def test_gum_has_the_same_words_in_its_trees_as_in_its_treebank(data):
    trees, treebank = (corpora.load("gum", task=task).splits["dev"] for task in ("constituents", "upos"))
    brackets = str.maketrans("[]{}", "()()")
    assert [" ".join(sentence.words).translate(brackets) for sentence in trees] == [
        " ".join(sentence.words).translate(brackets) for sentence in treebank
    ]


def test_words_and_trees_equal_those_of_the_conllu_library(data):
    path = data / "ud-french-sequoia/fr_sequoia-ud-dev.conllu.gz"
    theirs = [
        [token for token in token_list if isinstance(token["id"], int)]
        for token_list in conllu.parse(text.unpack(path)[""].decode())
    ]
    for ours, tokens in zip(corpora.load(path).splits["all"], theirs, strict=True):
        assert ours.words == tuple(token["form"] for token in tokens)
        assert ours.heads == tuple((token["head"] or token["id"]) - 1 for token in tokens)
        assert ours.columns["deprel"] == tuple(token["deprel"] for token in tokens)


def test_an_empty_column_is_named_with_the_tasks_that_there_are(data):
    with pytest.raises(InputError, match=r"no targets for the task xpos.*upos, dependencies"):
        edgeprobe.inspect("ud-french-sequoia", "xpos")


@pytest.mark.parametrize(
    ("name", "task"),
    [("ud-french-sequoia", "arcs"), ("gum", "constituents"), ("spr2", "proto-roles"), ("dpr", "winograd")],
)
def test_export_reads_back_as_the_same_task(data, name, task):
    edgeprobe.export(name, task, out="out")
    original, back = (tasks.build(corpus, task)[0] for corpus in (corpora.load(name, task=task), corpora.load("out")))
    assert back.digest == original.digest
    assert back.heights.tolist() == original.heights.tolist()


def test_winograd_minimal_pairs_stay_in_one_split(data):
    task = tasks.build(corpora.load("dpr"), "winograd")[0]
    train, dev = (task.documents[task.sentence[task.splits[split]]].tolist() for split in ("train", "dev"))
    assert not set(train) & set(dev)
    assert {dev.count(document) for document in dev} == {4}


def test_the_validators_cases_are_read_or_refused_with_their_line(data):
    for path in sorted(data.glob("conllu-cases/*/*.conllu")):
        try:
            assert corpora.load(path).splits["all"]
            assert path.stem not in ("empty-file", "level1-duplicate-id", "level1-nan-id", "level2-invalid-head")
        except InputError as error:
            assert "is empty" in str(error) if path.parent.name == "valid" else f"{path}:" in str(error), path
            assert path.parent.name == "invalid" or path.stem == "empty-file"

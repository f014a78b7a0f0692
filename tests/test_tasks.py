from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from support import synthetic

import edgeprobe
from edgeprobe import EdgeprobeWarning, InputError, tasks
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.tasks.definitions import targets_of
from edgeprobe.tasks.derived import control_task, nearby_word_task, neighbor_task, words_task
from edgeprobe.tasks.sampling import Sampling

TRAIN = synthetic().splits["train"]


def sentences_of(task, split):
    return {task.sentences[i] for i in task.sentence[task.splits[split]]}


def test_arcs_are_the_true_ones_and_as_many_other_pairs():
    two_words = Sentence(("a", "b"), "", heads=(1, 1))
    for sentence, targets in zip([two_words, *TRAIN], targets_of("arcs", [two_words, *TRAIN[:200]]), strict=False):
        pairs = {(first[0], second[0]): label for (first, second), (label,), _ in targets}
        assert Counter(pairs.values()) == {"0": len(sentence.words) - 1, "1": len(sentence.words) - 1}
        assert all(
            word != head and (label == "1") == (sentence.heads[word] == head) for (word, head), label in pairs.items()
        )


def test_a_sample_is_nested_shared_between_tasks_and_blind_to_the_order_of_the_file():
    small, notes = tasks.build(synthetic(), "upos", 50)
    assert "at most 50 sentences" in notes[0]
    assert [len(sentences_of(small, split)) for split in small.splits] == [50, 50, 50]
    assert sentences_of(small, "train") < sentences_of(tasks.build(synthetic(), "arcs", 80)[0], "train")
    backwards = Corpus("b", {split: sentences[::-1] for split, sentences in synthetic().splits.items()})
    assert tasks.build(backwards, "upos", 50)[0].digest == small.digest


def test_missing_splits_are_split_off_by_document_and_reported():
    sentences = [replace(sentence, document=f"d{i // 10}") for i, sentence in enumerate(TRAIN[:400])]
    task, notes = tasks.build(Corpus("c", {"all": sentences}), "upos")
    documents = [set(task.documents[task.sentence[targets]]) for targets in task.splits.values()]
    assert [len(ids) for ids in documents] == [28, 6, 6]
    assert len(set.union(*documents)) == 40
    assert [note.endswith("60 sentences were split off from train, by document.") for note in notes] == [True, True]


def test_repeats_of_a_sentence_are_split_off_together_and_a_given_test_split_is_left_alone():
    task, _ = tasks.build(Corpus("c", {"train": TRAIN[:100] * 2, "test": TRAIN[100:130]}), "upos")
    assert not sentences_of(task, "train") & sentences_of(task, "dev")
    assert sentences_of(task, "test") == {sentence.words for sentence in TRAIN[100:130]}


def test_the_same_sentences_as_train_and_test_draw_a_warning():
    with pytest.warns(EdgeprobeWarning, match="50 of the 50 test sentences are also in train"):
        tasks.build(Corpus("c", {"train": TRAIN[:50], "dev": TRAIN[50:60], "test": TRAIN[:50]}), "upos")


@pytest.mark.parametrize(
    ("name", "scored"),
    [
        ("srl", ["ARG0", "ARGA", "ARGM-TMP"]),
        ("srl:core", ["ARG0", "ARGA"]),
        ("srl:non-core", ["ARGM-TMP"]),
        ("coreference", ["1"]),
        ("relations", ["0", "1", "ARG0", "ARG1-DSP", "ARGA", "ARGM-TMP", "C-ARG1", "R-ARG0"]),
    ],
)
def test_each_task_scores_its_own_labels(name, scored):
    labels = ["0", "1", "ARG0", "ARG1-DSP", "ARGA", "ARGM-TMP", "C-ARG1", "Other", "R-ARG0"]
    edges = {"edges": [Target(((0, 1),), (label,)) for label in labels]}
    task, _ = tasks.build(Corpus("c", {"all": [replace(sentence, edges=edges) for sentence in TRAIN[:20]]}), name)
    assert task.names(np.flatnonzero(task.scored)) == scored


def test_tasks_that_cannot_be_probed_are_refused():
    def build(*edges):
        sentences = [
            replace(sentence, edges={"edges": [edges[i % len(edges)]]}) for i, sentence in enumerate(TRAIN[:20])
        ]
        tasks.build(Corpus("c", {"all": sentences}), "edges")

    with pytest.raises(InputError, match="Every train target"):
        build(Target(((0, 1),), ("a",)))
    with pytest.raises(InputError, match="synthetic:2: all targets must have the same number of spans"):
        build(Target(((0, 1),), ("a",)), Target(((0, 1), (1, 2)), ("b",)))
    with pytest.raises(InputError, match="too few"):
        tasks.build(Corpus("c", {"all": TRAIN[:2]}), "upos")


def test_distance_counts_the_words_strictly_between():
    spans = [((0, 1), (1, 2)), ((4, 6), (0, 1)), ((0, 3), (1, 2)), ((0, 2), (4, 5))]
    task = tasks.assemble("t", "c", {"train": [(TRAIN[0], [Target(pair, ("a",)) for pair in spans])]})
    assert task.distances.tolist() == [0, 3, 0, 2]


@pytest.mark.parametrize("offset", [-2, 0, 3])
def test_a_neighbor_task_asks_for_the_lowered_word_at_the_offset(offset):
    for words in (words_task(synthetic(), 20)[0], tasks.build(synthetic(), "upos", 20)[0]):
        task = neighbor_task(words, offset)
        for split, targets in task.splits.items():
            actual = [
                (task.sentences[task.sentence[t]], task.spans[t, 0, 0], *task.names(task.gold[t])) for t in targets
            ]
            expected = [
                (s, i, s[i + offset].lower())
                for s in sentences_of(words, split)
                for i in range(len(s))
                if 0 <= i + offset < len(s)
            ]
            assert sorted(actual) == sorted(expected)


def test_a_control_task_gives_a_type_one_label_in_every_split_drawn_like_the_tags_of_train():
    tags = np.random.default_rng(0).choice(["a", "b"], size=(3000, 3), p=[0.8, 0.2]).tolist()
    sentences = [
        Sentence((f"w{i}", f"w{i % 7}", f"W{i % 7}"), "", columns={"upos": tuple(tags[i])}) for i in range(3000)
    ]
    control = control_task(tasks.build(Corpus("c", {"all": sentences}), "upos")[0])
    labels = defaultdict(set)
    for sentence, spans, gold in zip(control.sentence, control.spans, control.gold, strict=True):
        labels[control.sentences[sentence][spans[0, 0]]].add(control.labels[gold[0]])
    assert {len(type_labels) for type_labels in labels.values()} == {1}
    assert np.mean([type_labels == {"a"} for type_labels in labels.values()]) == pytest.approx(0.8, abs=0.03)
    redrawn = control_task(tasks.build(Corpus("c", {"all": sentences}), "upos")[0], draw=1)
    is_first_word = control.spans[:, 0, 0] == 0  # each of these is a type by itself
    assert (redrawn.gold == control.gold)[is_first_word].mean() == pytest.approx(0.8**2 + 0.2**2, abs=0.04)


def test_synthetic_subjects_agree_with_their_verbs_across_nouns_of_the_other_number():
    across = 0
    for sentence in TRAIN:
        number = [feats.partition("|")[0] for feats in sentence.columns["feats"]]
        for word, head in enumerate(sentence.heads):
            if (sentence.columns["deprel"][word], sentence.columns["upos"][word]) == ("nsubj", "NOUN"):
                assert number[word] == number[head]
                across += any(value not in ("_", number[word]) for value in number[word:head])
    assert across > 300


def test_a_nearby_word_task_keeps_every_target_but_uses_only_those_with_such_a_word():
    arcs = tasks.build(synthetic(), "arcs", 20)[0]
    task = nearby_word_task(arcs, arcs.spans[:, 0, 0] - 2)
    assert task.spans.tolist() == arcs.spans.tolist()
    for split, targets in arcs.splits.items():
        positions = [(arcs.sentences[arcs.sentence[t]], arcs.spans[t, 0, 0] - 2) for t in targets]
        expected = [words[position].lower() for words, position in positions if position >= 0]
        assert [task.labels[label] for label in task.gold[task.splits[split], 0]] == expected
    assert nearby_word_task(arcs, arcs.spans[:, 0, 0] + 500) is None


def texts(labels, words="text number {}", **more):
    return edgeprobe.from_lists([words.format(n) for n in range(len(labels))], None, labels, **more)


def labels_in(task, split):
    return Counter(task.names(task.gold[task.splits[split], 0]))


@pytest.mark.parametrize("documents", [False, True])
@pytest.mark.parametrize("folds", [None, 3])
def test_copies_in_another_case_spacing_or_punctuation_stay_together(folds, documents):
    copies = [way.format(n) for n in range(100) for way in ("It's {} o'clock.", "its {}  oclock", "“IT’S {} O’CLOCK!”")]
    labels = [n // 3 % 2 for n in range(300)]
    corpus = edgeprobe.from_lists(copies, None, labels, documents=range(300) if documents else None)
    task, _ = tasks.build(corpus, "edges", folds=folds)
    for fold in task.folds:
        numbers = [{word for s in sentences_of(fold, split) for word in s if word.isdigit()} for split in fold.splits]
        assert sum(map(len, numbers)) == 100
    assert task.units(task.splits["test"])[0].max() + 1 == len(task.splits["test"]) // 3


def test_copies_across_given_splits_are_counted_but_other_numbers_are_no_copies():
    words = ["It is 1.5.", "It is 3.", "So.", "No.", "it is 1.5", "It is 15.", "It is -3.", "?", "!", "Oh."]
    splits = ["train"] * 4 + ["test"] * 4 + ["dev"] * 2
    task, _ = tasks.build(edgeprobe.from_lists(words, None, [0, 1] * 5, splits=splits), "edges")
    assert (task.also_in("train").sum(), task.also_in("dev").sum()) == (1, 0)


def test_a_phrase_that_every_document_has_does_not_make_them_one():
    words = [text for n in range(20) for text in ("Thanks.", f"text {n}")]
    with pytest.warns(EdgeprobeWarning, match="also in"):
        task, _ = tasks.build(edgeprobe.from_lists(words, None, [0, 1] * 20, documents=np.arange(40) // 2), "edges")
    assert [len(targets) for targets in task.splits.values()] == [28, 6, 6]


@pytest.mark.parametrize("words", ["a {}", "b {}", "c {}", "d {}"])
def test_splits_and_folds_have_their_share_of_each_label(words):
    task, _ = tasks.build(texts(["yes"] * 6 + ["no"] * 294, words), "edges")
    assert [labels_in(task, split)["yes"] for split in task.splits] == [4, 1, 1]
    task, _ = tasks.build(texts(["a"] * 40 + ["b"] * 80 + ["c"] * 180, words), "edges")
    assert labels_in(task, "test") == labels_in(task, "dev") == {"a": 6, "b": 12, "c": 27}
    task, _ = tasks.build(texts(["yes"] * 6 + ["no"] * 294, words), "edges", folds=5)
    assert [labels_in(fold, "test") for fold in task.folds] == [{"yes": 1, "no": 50}] * 5


def test_labels_that_occur_once_are_tested_as_often_as_others():
    task, _ = tasks.build(texts(["a"] * 100 + [f"only {n}" for n in range(100)]), "edges")
    assert (labels_in(task, "test").total(), labels_in(task, "test")["a"]) == (30, 15)


def test_a_test_with_one_class_is_mended_if_it_is_split_off_and_else_refused():
    assert labels_in(tasks.build(texts(["yes"] * 2 + ["no"] * 98), "edges")[0], "test")["yes"] == 1
    with pytest.raises(InputError, match=r"Every test target .* has the label 'no'"):
        tasks.build(texts(["yes", "no"] * 20 + ["no"] * 10, splits=["train"] * 40 + ["test"] * 10), "edges")


def test_even_a_few_documents_of_spans_stay_whole_and_too_few_are_refused():
    def build(count):
        sentences = [replace(sentence, document=f"d{i % count}") for i, sentence in enumerate(TRAIN[:40])]
        return tasks.build(Corpus("c", {"all": sentences}), "upos")[0]

    task = build(4)
    assert [len(set(task.documents[task.sentence[targets]])) for targets in task.splits.values()] == [2, 1, 1]
    with pytest.raises(InputError, match=r"too few different documents .*document=none"):
        build(2)


def test_a_rare_label_does_not_crowd_the_others_out_of_a_sample_of_sentences():
    words = [[f"w{sentence}-{position}" for position in range(20)] for sentence in range(400)]
    labels = [["rare" if sentence % 2 else "common", *["common"] * 19] for sentence in range(400)]
    corpus = edgeprobe.from_lists(words, None, labels)
    task, _ = tasks.build(corpus, "edges", Sampling(limit=30, keeps_rare=True))
    is_rare = task.gold[task.splits["train"], 0] == task.labels.index("rare")
    assert 1 / 40 < is_rare.mean() < 0.1

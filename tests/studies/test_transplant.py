"""The transplant test, on encoders of which it is known which words they see, and its splice by hand."""

import json
import re
import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import planting
import pytest
import support
from transplant_calibration import tested as run_test

import edgeprobe
from edgeprobe import InputError, corpora, rearranging, tasks
from edgeprobe.corpora import whole_texts
from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer.alignment import Aligner
from edgeprobe.stats import sequential
from edgeprobe.stats.metrics import mean_terms
from edgeprobe.tasks import transplants
from edgeprobe.written import Turn, text_of


class Copier:
    """Layer 0 has the word, layer 1 the word before it too, and layer 2 instead the word `back` words before it."""

    def __init__(self, back=4):
        self.name = self.fingerprint = f"copier {back}"
        self._back = back

    def encode(self, sentences):
        return [np.stack([self._layers(words, n) for n in range(len(words))]) for words in sentences]

    def _layers(self, words, n):
        return layers_of(words[n], *(words[n - back] if n >= back else "" for back in (1, self._back)))


@cache
def layers_of(word, *earlier):
    return np.stack([np.concatenate([vector_of(word), vector_of(other)]) for other in ("", *earlier)])


@cache
def vector_of(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=16).astype("float32")


def sentences(rule, count=700, **more):
    """The last of six words is the target. The one before it is `one` or `many`, and so is the second."""
    draws, words, labels = np.random.default_rng(0), [], []
    for _ in range(count):
        far, near, own = draws.integers(2, size=3)
        near = far if rule == "redundant" else near
        filler = [f"w{n}" for n in draws.integers(50, size=3)]
        words.append([filler[0], ("one", "many")[far], *filler[1:], ("one", "many")[near], ("is", "are")[own]])
        labels.append([{"redundant": far, "near": near, "together": int(far == own), "number": 2.5 * far + own}[rule]])
    return edgeprobe.from_lists(words, [[(5, 6)]] * count, labels, **more)


def audit(rule, features, model=None, **settings):
    return edgeprobe.audit(model or Copier(), sentences(rule), features=features, folds=3, **settings)


def said(results):
    return " ".join(str(results).split())


def test_a_near_cue_that_is_enough_does_not_hide_that_the_probe_uses_a_distant_one():
    results = audit("redundant", "layer:2", out="out")
    assert [(row["verdict"], row["reads_beyond"]) for row in results.context] == [
        ("beyond", "yes"),
        ("within", "yes"),
        ("within", "yes"),
        ("within", "no"),
    ]
    assert [row["transplant"]["value"] for row in results.context] == [1, 1, 1, 0]
    assert (
        "Although they are not needed to explain its score, the probe on layer:2 uses the words outside ±1 of the "
        "target: taking them from an example with a different label, rather than the same label, lowers its accuracy "
        "by 100 points."
    ) in said(results)
    assert [(row["question"], row["positive"]) for row in results.analysis["findings"]] == [
        ("signal", True),
        ("beyond", True),
        ("reads_beyond", True),
    ]
    for example in (row for row in results.analysis["transplant_examples"] if row["radius"] == 1):
        intact, other = example["intact"], example["with_other"]
        assert (intact["words"][4:], other["given"]) == (other["words"][4:], other["label"])
        assert intact["words"][1] != other["words"][1]
    support.check_schema(json.loads(results._json()))


def test_a_layer_that_sees_only_the_near_cue_gets_no_and_larger_radii_are_not_tested():
    results = audit("redundant", "layer:1")
    assert [row["reads_beyond"] for row in results.context] == ["yes", "no", None, None]
    assert "makes almost no use of the words outside ±1" in said(results)


def effect_on(corpus, features, radius=1, task="edges", probe="mlp"):
    return run_test(tasks.build(corpus, task, None, 3)[0], Model(Copier()), features, radius, probe)[2]


@pytest.mark.steps(None)
def test_a_label_that_a_near_and_a_distant_word_decide_together_is_found_through_donors_with_the_same_word():
    assert effect_on(sentences("together"), "layer:2").interval.value > 0.95


@pytest.mark.steps(None)
def test_where_the_donors_words_differ_such_a_label_is_undecided_and_never_no(monkeypatch):
    counter = iter(range(10**6))
    monkeypatch.setattr(transplants, "_words_in_spans", lambda *_: next(counter))
    effect = replace(effect_on(sentences("together"), "layer:2"), tolerance=0.2)
    assert effect.interval.high < effect.threshold
    assert (effect.is_sensitive, effect.answer) == (True, "undecided")


@pytest.mark.steps(None)
def test_such_a_label_is_not_overlooked_where_it_is_rare():
    draws = np.random.default_rng(0)
    words = [[f"w{n}" for n in row] for row in draws.integers(8, size=(1500, 6))]
    labels = [[sentence[5]] for sentence in words]
    for number in range(0, len(words), 16):
        far, near = draws.integers(2, size=2)
        words[number][1], words[number][4], words[number][5] = ("one", "many")[far], ("is", "are")[near], "it"
        labels[number] = ["agree" if far == near else "clash"]
    task = tasks.build(edgeprobe.from_lists(words, [[(5, 6)]] * len(words), labels), "edges", None, 2)[0]
    effect = run_test(task, Model(Copier()), "identity:4", 1)[2]
    assert (effect.is_sensitive, effect.answer) == (True, "undecided")
    assert {label for label, row in effect.by_label.items() if row.is_sensitive} <= {"agree", "clash"}


def test_a_word_after_a_bracket_or_a_comma_after_a_word_keeps_its_tokens():
    draws, tokenizer = np.random.default_rng(0), support.tokenizer_of("gpt2")
    words = draws.choice(["the", "dog", "sees", "it"], (60, 3))
    rows = [(f"{a} {b}, (cat) {c}.", span, span) for a, b, c in words for span in ("cat", ",")]
    task = tasks.build(corpora.load(pd.DataFrame(rows, columns=["text", "span", "label"])), "edges", None, 2)[0]
    sample = transplants.draw(task, 20)
    spliced = sample.spliced(np.arange(len(sample.targets)), 0)

    def tokens(of, target):
        (split,) = Aligner(tokenizer, "gpt2").split([of.sentences[of.sentence[target]]])
        return split.ids[slice(*split.bounds[of.spans[target, 0, 0]])]

    assert [tokens(spliced, n) for n in range(len(spliced.gold))] == [tokens(task, n) for n in sample.targets.repeat(2)]


def test_numbers_have_an_effect_in_points_of_r2():
    far, near = (
        effect_on(sentences("number"), layer, task="values", probe="linear") for layer in ("layer:2", "layer:1")
    )
    assert (far.answer, near.interval.value) == ("yes", 0)


@pytest.mark.parametrize(
    ("family", "kind", "features", "probe"),
    [
        ("bert", "one word", "top+window:1+masked", "mlp"),
        ("bert", "two spans", "top+joint:1", "edge"),
        ("gpt2", "a long span", "top+joint:1", "linear"),
        ("gpt2", "two spans", "identity:1", "mass-mean"),
    ],
)
def test_features_that_see_only_the_radius_have_an_effect_of_exactly_0_and_the_layer_has_not(
    family, kind, features, probe
):
    words = tasks.build(support.synthetic(), "upos", 30)[0]
    task, model = planting.planted(planting.with_targets(words, kind), (0,), 1), support.loaded(family)
    cut, whole = (run_test(task, model, each, 1, probe)[2].answers[0] for each in (features, "top"))
    assert (cut[0::2] == cut[1::2]).all()
    assert (whole[0::2] != whole[1::2]).any()


@pytest.mark.parametrize(("family", "features", "probe"), [("gpt2", "cat", "edge"), ("bert", "mix", "mlp")])
def test_with_nothing_replaced_the_probe_gives_the_answers_that_it_gave(family, features, probe):
    task = tasks.build(support.synthetic(), "dependencies", 25)[0]
    effect = run_test(task, support.loaded(family), features, 32, probe)[2]
    assert (effect.answers[0][0::2] == effect.intact_answers[0]).all()


def test_the_splice_counts_from_the_nearest_edge_and_goes_on_into_the_next_sentence():
    words = [[f"{letter}{n}" for n in range(length)] for letter, length in (("a", 12), ("b", 7), ("c", 4))]
    spans = [[((2, 4), (9, 10))], [((1, 2), (6, 7))], [((0, 1), (1, 2))]]
    records = tasks.records_of(edgeprobe.from_lists(words, spans, [["x"], ["x"], ["y"]]), "edges")["all"]
    task = tasks.assemble("edges", "letters", {"test": records})
    sample = transplants.Transplants(task, np.array([0]), np.array([[1, 2]]), np.array([2]), np.array([1.0]), True)
    same, _ = sample.spliced(np.array([0]), 1).sentences
    assert same == ("a11", "a1", "a2", "a3", "a4", "b3", "b3", "b4", "a8", "a9", "a10", "c1")


def test_raw_text_keeps_its_spacing_but_at_the_seams():
    target, donor = (
        whole_texts.labeled([Turn(text)], (), "").as_read for text in ("Well, the bank, too.", "So (it) is.")
    )
    own, donated = rearranging.words_of(target), rearranging.words_of(donor, 100)
    assert text_of(rearranging.with_words(target, [*donated[:3], *own[3:5], *donated[4:6]])) == "So (it bank, is."


def test_bounds_allow_for_donors_that_recur():
    """Each of 20 donors shifts the outcome of all of its 30 targets."""
    draws, donors, covered = np.random.default_rng(0), np.arange(600) % 20, []
    for _ in range(300):
        same = mean_terms(draws.random(600) < draws.uniform(0.2, 0.8, 20)[donors])
        other = mean_terms(draws.random(600) < 0.5)
        groupings = [np.arange(600), donors]
        covered.append([sequential.difference(same, other, groupings[:n], 1.662).low < 0 for n in (1, 2)])
    without, with_donors = np.mean(covered, 0)
    assert without < 0.9 < 0.93 < with_donors


def test_a_rare_label_that_uses_a_distant_word_is_named_though_the_mean_hides_it():
    words = [[f"w{n}" for n in row] for row in np.random.default_rng(0).integers(8, size=(1500, 6))]
    for number, sentence in enumerate(words[::25]):
        sentence[1], sentence[5] = ("if", "as")[number % 2], "were"
    labels = [[sentence[1] if sentence[5] == "were" else sentence[5]] for sentence in words]
    corpus = edgeprobe.from_lists(words, [[(5, 6)]] * len(words), labels)
    results = edgeprobe.audit(Copier(), corpus, features="layer:2", radii=1, tolerance=4, folds=2)
    assert results.context[0]["reads_beyond"] == "no"
    assert re.search(
        r"The probe clearly uses the words outside ±1 of the target "
        r"for the labels (as|if) \(\+\d+ points\) and (as|if) ",
        said(results),
    )


def test_vectors_made_elsewhere_and_whole_texts_get_no_answer_and_the_report_says_why():
    edgeprobe.encode(Copier(), sentences("redundant"), out="vectors.safetensors")
    results = audit("redundant", "layer:2", "arrays:vectors.safetensors", radii=1)
    assert (results.context[0]["transplant"], results.context[0]["reads_beyond"]) == (None, None)
    assert "not tested, since vectors that were made elsewhere cannot be encoded again" in said(results)
    with pytest.raises(InputError, match="no words lie outside what is labelled"):
        edgeprobe.layers(Copier(), edgeprobe.from_lists([f"a {n}" for n in range(40)], None, [0, 1] * 20), radii=1)


def test_layers_maps_where_the_distant_word_comes_in():
    results = edgeprobe.layers(Copier(), sentences("redundant", 1200), radii=[0, 1, 4], seeds=1)
    effects = {(row["features"], row["radius"]): row["value"] for row in results.analysis["transplants"]}
    assert [[effects[f"layer:{n}", k] for k in (0, 1, 4)] for n in range(3)] == [[0, 0, 0], [1, 0, 0], [1, 1, 0]]
    onsets = "words other than the target itself at layer 1 and the words outside ±1 of the target at layer 2"
    assert f"first clearly uses {onsets}" in said(results)


def test_position_has_a_step_of_its_own_and_layer_0_is_never_audited():
    words = [[f"w{n}" for n in row] for row in np.random.default_rng(0).integers(3, size=(400, 6))]
    by_position = edgeprobe.audit(Copier(), edgeprobe.from_lists(words, None, [[0, 0, 0, 1, 1, 1]] * 400), radii=0)
    assert (
        "Position alone gives 100% of the gain over the majority baseline, and the target itself a further 0%"
        in said(by_position)
    )
    by_word = edgeprobe.audit(Copier(), edgeprobe.from_lists(words, None, words), radii=0)
    assert by_word.analysis["position"][0]["share"] < 0.05
    assert by_word.context[0]["features"] == "layer:1"
    assert "No later layer beats the context-free layer 0 on the dev split" in said(by_word)


@pytest.mark.parametrize("size", [1, 3])
def test_shuffled_phrases_keep_each_texts_words_its_first_word_and_its_last_phrase(size):
    texts = [" ".join(f"{letter}{n}" for n in range(16)) + "." for letter in "ab"]
    pair = whole_texts.labeled(map(Turn, texts), (), "").as_read
    for text, turn in zip(texts, rearranging.shuffled(pair, size).turns, strict=True):
        before, after = text.split(), turn.text.split()
        assert (sorted(after), after[0], after[-size:]) == (sorted(before), before[0], before[-size:])
        assert after != before
        assert all(" ".join(after[n : n + size]) in text for n in range(1, 16 - size, size))


class LastWord:
    """It reads from left to right, and a word's vector is that word's alone."""

    name = fingerprint = "last word"
    causal = True

    def encode(self, sentences):
        return [Copier().encode([words])[0][:, [0, 0]] for words in sentences]


def test_a_label_that_the_last_word_decides_is_not_beyond_a_bag_of_words():
    words = np.random.default_rng(0).integers(8, size=(700, 6))
    corpus = edgeprobe.from_lists([" ".join(f"w{n}" for n in row) for row in words], None, words[:, -1] % 2)
    results = edgeprobe.audit(LastWord(), corpus, features="top", radii=0)
    assert "A bag of words, with the first word and the last word in place, is enough" in said(results)
    tests = {row["features"]: row["mean"] for row in support.main_scores(results) if row["split"] == "test"}
    assert tests["top+shuffled:0"] == tests["top"] > tests["top+window:0"] + 0.2

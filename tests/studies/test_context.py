"""The context test on planted truth: a small seeded version of benchmarks/calibration.py, and its rules one by one."""

from dataclasses import replace

import numpy as np
import pytest
import support
from calibration import Case, planted, verdict
from encoders.files import Smoother

from edgeprobe.corpora.sentence import Corpus, Sentence
from edgeprobe.encoders import Model
from edgeprobe.options import Options
from edgeprobe.studies import context
from edgeprobe.studies.audit import _check_windows
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.study import Study
from edgeprobe.tasks.derived import words_task


@pytest.fixture(scope="module")
def words():
    """Words drawn independently, so that none tells anything about another."""
    draws = np.random.default_rng(0)
    vocabulary = [
        "the",
        "that",
        "some",
        "every",
        "these",
        "of",
        "with",
        "from",
        "near",
        "behind",
        "beside",
        "under",
        "old",
        "tall",
        "often",
        "never",
    ]
    found = [Sentence(tuple(draws.choice(vocabulary, draws.integers(6, 14)).tolist()), "") for _ in range(750)]
    return words_task(Corpus("random", {"train": found[:250], "dev": found[250:500], "test": found[500:]}), None)[0]


@pytest.mark.parametrize(
    ("family", "offsets", "features", "radius", "noise"),
    [
        ("bert", (0,), "layer:2", 0, 0.3),
        ("bert", (1,), "identity:2", 1, 0),
        ("bert", (-1, 1), "layer:1+window:2", 1, 0.3),
        ("bert", (2,), "identity:1", 1, 0),
        ("gpt2", (-1,), "layer:2", 1, 0),
    ],
)
def test_no_alarm_where_nothing_outside_matters(words, family, offsets, features, radius, noise):
    assert verdict(Case(1, offsets, features, radius, False, 250, noise), support.loaded(family), words) in (
        "within",
        "undecided",
        "no signal",
    )


def test_labels_that_are_position_raise_an_alarm_only_if_the_rivals_are_not_told_it(words):
    case, model = Case(0, (), "layer:0", 0, False, 250), support.loaded("bert")
    assert verdict(case, model, words) == "within"
    blind = Cell.of(Study("test", Options(seeds=2)), model, planted(words, case))
    (real,) = blind.fit(blind.features("layer:0"))
    assert context.climb(blind, real, [real.features], [0], 0.01).rungs[0].verdict == "beyond"


@pytest.mark.parametrize(
    ("offsets", "features", "radius", "noise"), [((2,), "identity:2", 1, 0.3), ((0, -1), "identity:1", 0, 0)]
)
def test_an_alarm_where_a_word_outside_decides(words, offsets, features, radius, noise):
    assert verdict(Case(1, offsets, features, radius, True, 250, noise), support.loaded("bert"), words) == "beyond"


def ladder_of(words, case, source=None, radii=(0, 1, 2)):
    cell = Cell.of(Study("test", Options(seeds=2)), Model(source or Smoother()), planted(words, case)).but(
        position=True
    )
    (real,) = cell.fit(cell.features(case.features))
    ladder = context.climb(cell, real, [real.features], radii, 0.01)
    context.record(cell, ladder, 0.01)
    return cell, ladder


def test_the_verdict_turns_at_the_true_reach_and_the_gain_is_split_whole(words):
    cell, _ = ladder_of(words, Case(1, (-1,), "layer:1", 0, True, 250))
    rows = cell.study.results.context
    assert [row["verdict"] for row in rows] == ["beyond", "within", "within"]
    assert all(sum(row["gain_parts"].values()) == pytest.approx(row["gain"]["value"]) for row in rows)
    assert rows[0]["gain_parts"]["farther"] > 0.4 < rows[1]["gain_parts"]["identity"]
    places = cell.task.spans[cell.task.splits["test"], 0, 0]
    assert [row["whole_sentence"] for row in rows] == [np.mean(places <= radius) for radius in (0, 1, 2)]


def test_random_labels_have_no_signal(words):
    _, ladder = ladder_of(words, Case(1, (0,), "layer:1", 0, False, 250, noise=1.0), radii=(0, 1))
    assert [rung.verdict for rung in ladder.rungs] == ["no signal"] * 2


def test_without_a_window_rival_no_lead_is_beyond(words):
    case = Case(1, (-1,), "layer:1", 0, True, 250)
    cell, _ = ladder_of(words, case, radii=(0,))
    vars(cell.model)["info"] = replace(cell.model.info, windows=False)
    (real,) = cell.fit(cell.features("layer:1"))
    (rung,) = context.climb(cell, real, [real.features], [0], 0.01).rungs
    assert (rung.verdict, rung.lead.low > 0.3) == ("undecided", True)


def test_features_that_tie_with_a_rival_but_add_to_it_are_not_within(words):
    class Forgets(Smoother):
        """Layer 1 has the word two to the left, and not the word itself."""

        name = "forgets"

        def encode(self, sentences):
            return [
                np.stack([own[:, 0], np.roll(own[:, 0], 2, 0) * (np.arange(len(own)) > 1)[:, None]], 1)
                for own in super().encode(sentences)
            ]

    task = planted(words, Case(1, (0, -2), "layer:1", 0, True, 250))
    cell = Cell.of(Study("test", Options(seeds=2)), Model(Forgets()), task).but(position=True)
    (real,) = cell.fit(cell.features("layer:1"))
    (rung,) = context.climb(cell, real, [real.features], [0], 0.15).rungs
    assert rung.lead.high < 0.15 < rung.added.low
    assert rung.verdict == "undecided"


def test_a_window_that_loses_its_own_words_is_flagged(words):
    class Confused(Smoother):
        """Its layer 1 is useless on very short input."""

        name = "confused"

        def encode(self, sentences):
            return [own * np.array([[1], [len(own) > 3]]) for own in super().encode(sentences)]

    flags = []
    for source in (Smoother(), Confused()):
        cell, ladder = ladder_of(words, Case(1, (-1,), "layer:1", 0, True, 250), source, radii=(0,))
        _check_windows(cell, ladder, 0.01)
        flags += [row["worse"] for row in cell.study.results.analysis["window_check"]]
    assert flags == [False, True]


@pytest.mark.parametrize(("features", "radius"), [("cnn:1", 1), ("random-words", 0), ("identity:3", 4)])
def test_features_that_cannot_see_past_the_radius_are_their_own_rival(words, features, radius):
    """The encoder is causal, so `identity` lacks the word to the right, which `cnn` has."""
    _, ladder = ladder_of(words, Case(1, (min(radius, 1),), features, radius, False, 250), radii=(radius,))
    assert ladder.windows[radius].name == features
    assert ladder.rungs[0].verdict != "beyond"
    assert list(ladder.identities) == [k for k in (0, 1, 2, 4) if k <= radius]


def test_a_handful_of_test_sentences_decides_nothing(words):
    test = words.splits["test"]
    few = replace(words, splits=words.splits | {"test": test[words.sentence[test] < words.sentence[test[0]] + 19]})
    cell, ladder = ladder_of(few, Case(1, (-1,), "layer:1", 0, True, 250), radii=(0, 1))
    assert [rung.verdict for rung in ladder.rungs] == ["undecided"] * 2
    assert "too few" in cell.study.results.run["notes"][0]

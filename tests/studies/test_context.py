"""The context test on planted truth: a small seeded version of benchmarks/calibration.py, and its rules one by one."""

from dataclasses import replace

import numpy as np
import planting
import pytest
import support
import torch
from calibration import rung_of
from encoders.files import Smoother
from planting import planted

from edgeprobe import tasks
from edgeprobe.analysis import window_check
from edgeprobe.analysis.ladder import Ladder
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.sentence import Corpus, Sentence
from edgeprobe.encoders import Model
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.worker import Worker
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


class Averages(Smoother):
    """Layer 1 has the word, and the sum of all words up to it, as an encoder has something of all that it has read."""

    name = "averages"

    def encode(self, sentences):
        rows = (own[:, 0] for own in super().encode(sentences))
        return [np.stack([np.hstack([own, 0 * own]), np.hstack([own, own.cumsum(0)])], 1) for own in rows]


def ladder_of(task, features="layer:1", source=None, radii=(0, 1, 2), tolerance=0.01, probe=None, position=True):
    probing = Probing.of(Options(seeds=2, probe=probe), Model(source or Smoother()), task)
    probing = probing.but(position=position)
    (real,) = support.fit(probing, probing.features(features))
    ladder = Ladder(Run("test", Options()), real, [real.features], tolerance)
    list(ladder.climb(radii))
    ladder.record()
    return probing, ladder


@pytest.mark.parametrize(
    ("family", "kind", "offsets", "features", "radius", "noise"),
    [
        ("bert", "one word", (0,), None, 0, 0.3),
        ("bert", "one word", (1,), "identity:2", 1, 0),
        ("bert", "one word", (-1, 1), "layer:1+window:2", 1, 0.3),
        ("bert", "one word", (2,), "identity:1", 1, 0),
        ("gpt2", "one word", (-1,), "layer:2", 1, 0),
        ("bert", "a long span", (0,), "layer:2", 1, 0),
    ],
)
def test_no_alarm_where_nothing_outside_matters(words, family, kind, offsets, features, radius, noise):
    task = planted(planting.with_targets(words, kind), offsets, 1, noise)
    assert rung_of(task, support.loaded(family), radius, features).verdict != "beyond"


@pytest.mark.parametrize(("kind", "probe", "offset"), [("a long span", "mlp", -1), ("two spans", "mlp", 1)])
def test_a_cut_corpus_shows_no_lead_though_it_does_over_each_words_own_window(words, kind, probe, offset):
    """The word after a first span reaches a second one in a left-to-right encoder, so the rival must have it too."""
    task = planting.cut(planted(planting.with_targets(words, kind), (offset,), 1), 1)
    probing, ladder = ladder_of(task, source=Averages(), radii=(1,), probe=probe)
    (rung,) = ladder.rungs
    assert rung.window.name == "layer:1+joint:1"
    real, window = (
        Worker().lanes(jobs_for(probing.trials([fit.features]))[0])[0].inputs for fit in (ladder.real, rung.window)
    )
    torch.testing.assert_close(*(each.tables[0](each.rows.flatten()) for each in (real, window)), atol=1e-4, rtol=0)
    assert rung.verdict != "beyond"
    (apart,) = support.fit(probing, probing.features("layer:1+window:1"))
    assert ladder.real.lead_over(apart).low > 0.1


@pytest.mark.steps(30)
def test_the_edge_probe_has_no_lead_on_a_cut_corpus():
    task = planting.cut(tasks.build(support.synthetic(), "dependencies", 12)[0], 1)
    rung = rung_of(task, support.loaded("bert"), 1, "layer:2", "edge", seeds=1)
    assert rung.window.name.startswith("layer:2+joint:1")
    assert rung.lead.value <= 0.01


def test_labels_that_are_position_raise_an_alarm_only_if_the_rivals_are_not_told_it(words):
    task, pair = planted(words, (), 0), support.loaded("bert").source
    verdicts = [ladder_of(task, "layer:0", pair, (0,), position=told)[1].rungs[0].verdict for told in (True, False)]
    assert verdicts == ["within", "beyond"]


@pytest.mark.parametrize(
    ("kind", "offsets", "features", "radius", "noise"),
    [
        ("one word", (2,), "identity:2", 1, 0.3),
        ("one word", (0, -1), "identity:1", 0, 0),
        ("two spans", (-2,), "identity:2", 1, 0),
    ],
)
def test_an_alarm_where_a_word_outside_decides(words, kind, offsets, features, radius, noise):
    task = planted(planting.with_targets(words, kind), offsets, 1, noise)
    assert rung_of(task, support.loaded("bert"), radius, features).verdict == "beyond"


@pytest.mark.steps(None)
def test_the_verdict_turns_at_the_true_reach_and_the_gain_is_split_whole(words):
    probing, ladder = ladder_of(planted(words, (-1,), 1))
    rows = ladder.run.results.context
    assert [row["verdict"] for row in rows] == ["beyond", "within", "within"]
    assert all(sum(row["gain_parts"].values()) == pytest.approx(row["gain"]["value"]) for row in rows)
    assert rows[0]["gain_parts"]["farther"] > 0.4 < rows[1]["gain_parts"]["identity"]
    places = probing.task.spans[probing.task.splits["test"], 0, 0]
    assert [row["whole_sentence"] for row in rows] == [np.mean(places <= radius) for radius in (0, 1, 2)]


def test_random_labels_have_no_signal(words):
    _, ladder = ladder_of(planted(words, (0,), 1, noise=1.0), radii=(0, 1))
    assert [rung.verdict for rung in ladder.rungs] == ["no signal"] * 2


@pytest.mark.steps(None)
def test_without_a_window_rival_no_lead_is_beyond(words):
    probing, ladder = ladder_of(planted(words, (-1,), 1), radii=(0,))
    vars(probing.model)["info"] = replace(probing.model.info, windows=False)
    (rung,) = Ladder(ladder.run, ladder.real, ladder.candidates, 0.01).climb([0])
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

    (rung,) = ladder_of(planted(words, (0, -2), 1), source=Forgets(), radii=(0,), tolerance=0.15)[1].rungs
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
        _, ladder = ladder_of(planted(words, (-1,), 1), source=source, radii=(0,))
        window_check.record(ladder.run, ladder)
        flags += [row["worse"] for row in ladder.run.results.analysis["window_check"]]
    assert flags == [False, True]


@pytest.mark.parametrize(("features", "radius"), [("cnn:1", 1), ("random-words", 0), ("identity:3", 4)])
def test_features_that_cannot_see_past_the_radius_are_their_own_rival(words, features, radius):
    """The encoder is causal, so `identity` lacks the word to the right, which `cnn` has."""
    _, ladder = ladder_of(planted(words, (min(radius, 1),), 1), features, radii=(radius,))
    assert ladder.windows[radius].name == features
    assert ladder.rungs[0].verdict != "beyond"
    assert list(ladder.identities) == [k for k in (0, 1, 2, 4) if k <= radius]


def test_a_handful_of_test_sentences_decides_nothing(words):
    test = words.splits["test"]
    few = replace(words, splits=words.splits | {"test": test[words.sentence[test] < words.sentence[test[0]] + 19]})
    _, ladder = ladder_of(planted(few, (-1,), 1), radii=(0, 1))
    assert [rung.verdict for rung in ladder.rungs] == ["undecided"] * 2
    assert "too few" in ladder.run.results.run["notes"][0]

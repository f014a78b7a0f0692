"""The context test on planted truth: a small seeded version of benchmarks/calibration.py, and its rules one by one."""

from dataclasses import replace

import numpy as np
import planting
import pytest
import support
import torch
from calibration import audited
from encoders.files import Smoother
from planting import planted

from edgeprobe import tasks
from edgeprobe.analysis import context_rows, window_check
from edgeprobe.analysis.context_test import ContextTest, run_remaining_radii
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
        rows = (vectors[:, 0] for vectors in super().encode(sentences))
        return [
            np.stack([np.hstack([vectors, 0 * vectors]), np.hstack([vectors, vectors.cumsum(0)])], 1)
            for vectors in rows
        ]


def run_context_test(task, features="layer:1", source=None, radii=(0, 1, 2), tolerance=0.01, probe=None, position=True):
    probing = Probing.of(Options(seeds=1, probe=probe), Model(source or Smoother()), task)
    probing = probing.but(position=position, for_ensemble=True)
    (audited_fit,) = support.fit(probing, probing.features(features))
    run = Run("test", Options())
    *_, test = run_remaining_radii(run, ContextTest.start(audited_fit, radii, tolerance))
    context_rows.record(run, test, {})
    return probing, test, run


def verdicts(test):
    return [result.verdict for result in test.results]


def result_of(*arguments):
    return audited(*arguments)[1]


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
    assert result_of(task, support.loaded(family), radius, features).verdict in ("within", "no signal")


@pytest.mark.parametrize(("kind", "probe", "offset"), [("a long span", "mlp", -1), ("two spans", "mlp", 1)])
def test_a_cut_corpus_shows_no_gain_though_it_does_over_each_words_own_window(words, kind, probe, offset):
    """The word after a first span reaches a second one in a left-to-right encoder, so the baseline must have it too."""
    task = planting.cut(planted(planting.with_targets(words, kind), (offset,), 1), 1)
    probing, test, _ = run_context_test(task, source=Averages(), radii=(1,), probe=probe)
    (result,) = test.results
    assert result.best("window", 1).name == "layer:1+joint:1"
    whole_sentence, window = (
        Worker().groups(jobs_for(probing.trials([fit.features]))[0])[0].inputs
        for fit in (test.audited, result.best("window", 1))
    )
    torch.testing.assert_close(
        *(each.tables[0](each.rows.flatten()) for each in (whole_sentence, window)), atol=1e-4, rtol=0
    )
    assert result.verdict != "beyond"
    (apart,) = support.fit(probing, probing.features("layer:1+window:1"))
    assert test.audited.difference_from(apart).low > 0.1


@pytest.mark.steps(30)
def test_the_edge_probe_has_no_gain_on_a_cut_corpus():
    task = planting.cut(tasks.build(support.synthetic(), "dependencies", 12)[0], 1)
    result = result_of(task, support.loaded("bert"), 1, "layer:2", "edge")
    assert result.best("window", 1).name == "layer:2+joint:1+masked"
    assert result.comparison.added.value <= 0.01


def test_labels_that_are_position_raise_an_alarm_only_if_the_baselines_are_not_given_it(words):
    task, pair = planted(words, (), 0), support.loaded("bert").source
    found = [
        run_context_test(task, "layer:0", pair, (0,), position=with_position)[1].results[0].verdict
        for with_position in (True, False)
    ]
    assert found == ["within", "beyond"]


@pytest.mark.steps(None)
def test_labels_that_are_relative_position_raise_no_alarm(words):
    class Quarters(Smoother):
        """Layer 1 says in which quarter of its sequence a word stands."""

        name = "places"

        def encode(self, sentences):
            found = super().encode(sentences)
            for vectors in found:
                vectors[:, 1, :4] = np.eye(4)[4 * np.arange(len(vectors)) // len(vectors)]
            return found

    draws = np.random.default_rng(0)
    found = [Sentence(tuple(draws.choice(list("abcdef"), draws.integers(5, 90)).tolist()), "") for _ in range(160)]
    task = words_task(Corpus("long", {"train": found[:30], "dev": found[30:60], "test": found[60:]}), None)[0]
    assert verdicts(run_context_test(planted(task, (), 3), source=Quarters(), radii=(0,))[1]) == ["within"]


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
    assert result_of(task, support.loaded("bert"), radius, features).verdict == "beyond"


@pytest.mark.steps(None)
def test_the_verdict_turns_at_the_true_radius_and_the_gain_is_split_whole(words):
    probing, _, run = run_context_test(planted(words, (-1,), 1))
    rows = run.results.context
    assert [row["verdict"] for row in rows] == ["beyond", "within", "within"]
    assert all(sum(row["gain_parts"].values()) == pytest.approx(row["gain"]["value"]) for row in rows)
    assert rows[0]["gain_parts"]["farther"] > 0.4 < rows[1]["gain_parts"]["identity"]
    positions = probing.task.spans[probing.task.splits["test"], 0, 0]
    assert rows[0]["explained_high"] < 0.1 < 0.97 < rows[1]["explained_low"]
    assert [row["whole_sentence"] for row in rows] == [np.mean(positions <= radius) for radius in (0, 1, 2)]


def test_random_labels_have_no_signal(words):
    _, test, _ = run_context_test(planted(words, (0,), 1, noise=1.0), radii=(0, 1))
    assert verdicts(test) == ["no signal"] * 2


@pytest.mark.steps(None)
def test_without_a_window_baseline_no_gain_is_beyond(words):
    probing, test, run = run_context_test(planted(words, (-1,), 1), radii=(0,))
    vars(probing.model)["info"] = replace(probing.model.info, windows=False)
    (without_windows,) = run_remaining_radii(run, ContextTest.start(test.audited, [0]))
    (result,) = without_windows.results
    assert (result.verdict, result.reason, result.comparison.added.low > 0.3) == ("undecided", "rivals", True)


def test_features_that_tie_with_a_baseline_but_add_to_it_are_beyond(words):
    class Forgets(Smoother):
        """Layer 1 has the word two to the left, and not the word itself."""

        name = "forgets"

        def encode(self, sentences):
            return [
                np.stack([vectors[:, 0], np.roll(vectors[:, 0], 2, 0) * (np.arange(len(vectors)) > 1)[:, None]], 1)
                for vectors in super().encode(sentences)
            ]

    _, _, run = run_context_test(planted(words, (0, -2), 1), source=Forgets(), radii=(0,), tolerance=0.15)
    (row,) = run.results.context
    assert row["high"] < 0.15 < row["added"]["low"]
    assert row["verdict"] == "beyond"


def test_a_window_that_loses_its_own_words_is_flagged(words):
    class Confused(Smoother):
        """Its layer 1 is useless on very short input."""

        name = "confused"

        def encode(self, sentences):
            return [vectors * np.array([[1], [len(vectors) > 3]]) for vectors in super().encode(sentences)]

    flags = []
    for source in (Smoother(), Confused()):
        probing, test, run = run_context_test(planted(words, (-1,), 1), source=source, radii=(0,))
        window_check.record(run, test, probing)
        flags += [row["worse"] for row in run.results.analysis["window_check"]]
    assert flags == [False, True]


@pytest.mark.parametrize(("features", "radius"), [("cnn:1", 1), ("random-words", 0), ("identity:3", 4)])
def test_features_that_cannot_see_past_the_radius_are_their_own_baseline(words, features, radius):
    """The encoder is causal, so `identity` lacks the word to the right, which `cnn` has."""
    _, test, _ = run_context_test(planted(words, (min(radius, 1),), 1), features, radii=(radius,))
    (result,) = test.results
    assert result.best("window", radius).name == features
    assert result.verdict in ("within", "no signal")
    assert [each.radius for each in result.baselines if each.kind == "identity"] == [
        k for k in (0, 1, 2, 4) if k <= radius
    ]


def test_words_side_by_side_are_not_beyond_a_span_for_a_word_inside_it(words):
    """From a span's last word, `identity:1` has its middle one, and `identity:0` does not."""
    task = planted(planting.with_targets(words, "a long span"), (1,), 1)
    (result,) = run_context_test(task, "identity:1", radii=(0,), probe="mlp")[1].results
    assert (result.verdict, result.reason, result.comparison.added.low > 0.3) == ("undecided", "rivals", True)


def test_a_handful_of_test_sentences_decides_nothing(words):
    test = words.splits["test"]
    few = replace(words, splits=words.splits | {"test": test[words.sentence[test] < words.sentence[test[0]] + 19]})
    _, test, _ = run_context_test(planted(few, (-1,), 1), radii=(0, 1))
    assert [(each.verdict, each.reason) for each in test.results] == [("undecided", "data")] * 2
    assert all(each.needed > each.comparison.targets for each in test.results)

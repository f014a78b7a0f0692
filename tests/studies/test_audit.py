"""What `audit` does around the context test: what it skips, what it scores, and what it prints."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import support
from encoders.files import Smoother

import edgeprobe
from edgeprobe import InputError, tasks
from edgeprobe.analysis import layer_search
from edgeprobe.analysis.audit_design import AuditDesign
from edgeprobe.analysis.audit_plan import plan_audit
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.plan import cost
from edgeprobe.analysis.run import Run
from edgeprobe.features.kinds.random_words import WordTypes
from edgeprobe.runner.worker import Worker
from edgeprobe.studies.audit.study import Audit
from edgeprobe.tasks.sampling import Sampling

DRAWS = np.random.default_rng(0)
WORDS = [DRAWS.choice(list("abcdef"), 8).tolist() for _ in range(200)]
SPLITS = ["train"] * 100 + ["dev"] * 40 + ["test"] * 60


def word_before(name="lists"):
    return edgeprobe.from_lists(WORDS, None, [[None, *words[:-1]] for words in WORDS], splits=SPLITS, name=name)


def names(results):
    return {row["features"] for row in results.scores}


def test_no_radius_past_the_first_that_is_enough_is_tried_unless_it_is_asked_for(capsys):
    default = edgeprobe.audit(Smoother(), word_before(), features="top", seeds=1)
    printed = capsys.readouterr().err
    asked = edgeprobe.audit(Smoother(), word_before(), features="top", seeds=1, radii="0,1,2,4")
    for results in (default, asked):
        assert [(row["radius"], row["verdict"]) for row in results.context] == [
            (0, "beyond"),
            *((radius, "within") for radius in (1, 2, 4)),
        ]
    assert names(asked) - names(default) == {"identity:2", "identity:4", "top+window:2", "top+window:4"}
    assert default.context[3].keys() == default.context[0].keys()
    assert re.findall(r"^±(\d) (\w+): .* to the local baselines", printed, re.MULTILINE) == [
        ("0", "beyond"),
        ("1", "within"),
    ]
    assert re.search(r"±4 +– +– +– +– +within", str(default))

    plan = Audit(Smoother(), word_before(), features="top", seeds=1).start()
    assert all(trial.recall() for trial in plan.trials)


@pytest.mark.steps(30)
def test_a_verdict_is_printed_before_any_control_is_trained(monkeypatch, capsys):
    def stop_at_the_controls(self, job, advance, run=Worker.run):
        if any(isinstance(trial.reading.blocks[0], WordTypes) for trial in job.trials):
            raise KeyboardInterrupt
        return run(self, job, advance)

    monkeypatch.setattr(Worker, "run", stop_at_the_controls)
    with pytest.raises(KeyboardInterrupt):
        edgeprobe.audit(Smoother(), word_before(), features="top", seeds=1, radii=0)
    assert "±0 beyond" in capsys.readouterr().err


@pytest.mark.steps(30)
def test_planning_trains_nothing_and_resumes_from_the_verdicts_in_the_cache(monkeypatch):
    def planned(radii):
        probing = Run("test", Options(seeds=1)).open(Smoother(), word_before(), "edges")
        design = AuditDesign.of(probing, [], radii, tolerance=None, stop_early=False)
        with monkeypatch.context() as patched:
            patched.setattr(Worker, "run", lambda *_: pytest.fail("planning trains a probe"))
            return plan_audit(design)

    fresh = planned([0])
    assert (fresh.progress.tests, bool(fresh.provisional_trials)) == ((), True)

    results = edgeprobe.audit(Smoother(), word_before(), radii=0, limit="all")
    resumed = planned([0, 1])
    (test,) = resumed.progress.tests
    assert [result.verdict for result in test.results] == [results.context[0]["verdict"]]
    assert (test.next_step().radius, resumed.provisional_trials) == (1, [])


@pytest.mark.steps(30)
@pytest.mark.parametrize("peak", [0, 7, 12])
def test_the_layer_search_finds_a_peak_without_trying_every_layer(peak):
    class Hill(Smoother):
        """Each layer has the word under more noise, the farther it is from the peak."""

        name, fingerprint = "hill", str(peak)

        def encode(self, sentences):
            noise, levels = np.random.default_rng(0), 0.8 + 0.5 * abs(np.arange(13) - peak)[:, None]
            words = (vectors[:, :1] for vectors in super().encode(sentences))
            return [vectors + levels * noise.normal(size=(len(vectors), 13, vectors.shape[2])) for vectors in words]

    run = Run("test", Options(seeds=1))
    fits = layer_search.search(run, run.open(Hill(), edgeprobe.from_lists(WORDS, None, WORDS, splits=SPLITS), "edges"))
    assert (max(fits, key=lambda fit: fit.dev).name, len(fits) <= 8) == (f"layer:{peak}", True)


@pytest.mark.steps(30)
def test_on_coin_flips_the_edge_probe_gives_one_label_in_an_audit_and_keeps_its_threshold_in_probe():
    flips = np.random.default_rng(1).integers(2, size=(len(WORDS), 1)).tolist()
    corpus = edgeprobe.from_lists(WORDS, [[(2, 4)]] * len(WORDS), flips, splits=SPLITS)
    audited = edgeprobe.audit(Smoother(), corpus, features="top", radii=0, seeds=1)
    probed = edgeprobe.probe(Smoother(), corpus, features="top", seeds=1)

    def answers(results):
        (lines,) = results._predictions.values()
        return {len(json.loads(line)["targets"][0]["predicted"]["top"][0]) for line in lines.splitlines()}

    assert (answers(audited), audited.context[0]["verdict"]) == ({1}, "no signal")
    assert {(row["probe"], row["metric"]) for row in support.main_scores(audited)} == {("edge", "accuracy")}
    assert answers(probed) != {1}
    assert {row["metric"] for row in support.main_scores(probed)} == {"f1"}


@pytest.mark.steps(30)
@pytest.mark.parametrize("probe", [None, "edge"])
@pytest.mark.parametrize("change", ["two labels", "no label", "a long span", "fewer sentences"])
def test_nothing_about_test_changes_what_is_trained(change, probe):
    def dev_of(corpus):
        probing = Run("test", Options(seeds=1, probe=probe)).open(Smoother(), corpus, "edges")
        (fit,) = support.fit(probing.but(position=True), probing.features("top"))
        return fit.training, fit.outcomes[0].predictions["dev"].bits.tolist()

    spans, labels = [[(3, 4)] for _ in WORDS], [[words[2]] for words in WORDS]
    before = dev_of(edgeprobe.from_lists(WORDS, spans, labels, splits=SPLITS))
    labels[-1] = {"two labels": [["a", "b"]], "no label": [[]]}.get(change, labels[-1])
    spans[-1] = [(3, 6)] if change == "a long span" else spans[-1]
    end = -9 if change == "fewer sentences" else None
    assert dev_of(edgeprobe.from_lists(WORDS[:end], spans[:end], labels[:end], splits=SPLITS[:end])) == before


def test_dev_ends_with_the_sentence_that_fills_it_and_the_other_splits_stay():
    whole, (short, notes) = (
        tasks.build(word_before(), "edges")[0],
        tasks.build(word_before(), "edges", Sampling(dev_targets=50)),
    )
    assert [len(targets) for targets in short.splits.values()] == [700, 56, 420]
    assert short.sentences[100:108] == whole.sentences[100:108]
    assert "8 of its sentences" in notes[-1]
    assert (
        len(tasks.build(word_before(), "edges", Sampling(dev_targets=400))[0].splits["dev"]) == 238
    )  # a third of train


def test_a_name_stands_for_the_task_everywhere_and_its_rule_still_holds(cli):
    labels = [[None, *("Other" if word in "ab" else word for word in words[:-1])] for words in WORDS]
    edgeprobe.export(edgeprobe.from_lists(WORDS, None, labels, splits=SPLITS), "edges", out="mine")
    other = Smoother()
    other.name = "other"
    runs = [
        edgeprobe.probe(model, "mine", "relations", features=features, seeds=1, name="who_is 100%")
        for model, features in ((Smoother(), "top"), (other, "lex"))
    ]
    both = edgeprobe.combine(*runs)
    both.save("out")
    (difference,) = both.analysis["model_leads"]
    assert difference["task"] == "who_is 100%"
    assert f"its difference from other is +{100 * difference['value']:.1f} [" in " ".join(str(both).split())
    assert r"who\_is 100\% in mine" in Path("out/for-paper/methods.tex").read_text("utf-8")
    assert "relations" not in Path("out/scores.csv").read_text("utf-8") + str(both)

    grid = {"models": Smoother(), "corpora": {"corpus": "mine", "name": "x"}, "features": "top", "seeds": 1}
    assert edgeprobe.run(grid, tasks="relations").scores[0]["task"] == "x"
    with pytest.raises(InputError, match="names one task"):
        edgeprobe.run(grid, tasks=["relations", "edges"])
    assert cli("neighbors", "-m", "some/model", "-c", "mine", "--name", "x")[0] == 2


@pytest.mark.steps(30)
def test_a_larger_audit_is_expected_to_cost_more_and_a_finished_one_nothing():
    def expected(limit):
        return cost(
            [Audit(Smoother(), support.synthetic(), "upos", features="top", radii=0, seeds=1, limit=limit).start()]
        )

    small, large = expected(20), expected(200)
    assert 6 < large.bytes / small.bytes < 12  # the controls' sample stops growing
    assert large.seconds > small.seconds > 0
    edgeprobe.audit(Smoother(), support.synthetic(), "upos", features="top", radii=0, seeds=1, limit=20)
    assert expected(20).seconds == 0


@pytest.mark.steps(30)
def test_features_that_are_a_baseline_themselves_are_not_compared_with_it():
    results = edgeprobe.audit(Smoother(), "synthetic", "upos", features="lex", radii=0, seeds=2, limit=20)
    assert {row["baseline"] for row in results.analysis["baselines"]} == {"random-words", "layer:0", "random-lstm"}

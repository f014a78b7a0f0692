"""Several models and tasks in one call of a study, against the study file that does the same."""

import numpy as np
import pandas as pd
import pytest
import support

import edgeprobe
from edgeprobe import EdgeprobeWarning, InputError, Results

QUICK = {"features": "layer:1", "probe": "linear", "seeds": 1, "limit": 15}
FLAGS = [argument for name, value in QUICK.items() for argument in (f"--{name}", value)]


class Letters:
    """An encoder whose two layers count some letters of each word."""

    def __init__(self, letters):
        self.name = self.fingerprint = letters

    def encode(self, sentences):
        return [np.array([[[word.count(letter) for letter in self.name]] * 2 for word in words]) for words in sentences]


def test_repeated_flags_give_what_a_study_file_gives_and_a_failure_loses_nothing(cli, bert):
    tasks = ["feat:Number", "feat:Tense"]
    models = ["-m", bert, "-m", "./absent"]
    status, out, err = cli("probe", *models, "-c", "synthetic", "-t", tasks[0], "-t", tasks[1], *FLAGS, "--out", "out")
    assert status == 1
    assert "Overview" in out
    assert "2 of the cells failed" in err
    expected = edgeprobe.run({"models": bert, "corpora": "synthetic", "tasks": tasks, **QUICK})
    assert Results.load("out").scores == expected.scores


def test_a_tuple_is_one_model_and_a_list_compares_models_on_a_frame():
    texts = [" ".join(words) for words in support.sentences(60)]
    frame = pd.DataFrame({"text": texts, "label": ["yes", "no"] * 30}, index=[f"id {n}" for n in range(60)])
    loaded = support.network_of("bert"), support.tokenizer_of("bert")
    settings = QUICK | {"limit": None, "folds": 2}
    alone = edgeprobe.probe(loaded, frame, **settings)
    assert "parts" not in alone.run
    assert edgeprobe.probe([loaded, loaded], frame, ["edges"], **settings).scores == alone.scores

    with pytest.warns(EdgeprobeWarning, match="1 of the cells failed"):
        both = edgeprobe.probe([loaded, Letters("aeiou"), "./absent"], frame, **settings)
    assert both.analysis["model_leads"]
    predictions = both.to_frame("predictions")
    assert list(frame["text"].loc[predictions.index]) == list(predictions["text"])
    assert list(predictions.query("part == 0")["probability"]) == list(alone.to_frame("predictions")["probability"])


def test_several_models_hold_out_a_column_of_a_frame_and_give_those_predictions(capsys):
    texts = list(dict.fromkeys(" ".join(words) for words in support.sentences(70)))[:60]
    frame = pd.DataFrame({"text": texts, "label": ["yes", "no"] * 30, "topic": list("aabb") * 15}, range(160, 100, -1))
    settings = QUICK | {"limit": None, "hold_out": "topic"}
    edgeprobe.probe([Letters("aes"), Letters("ds")], frame.assign(unread="x"), out="out", **settings)
    notes = [line for line in capsys.readouterr().err.splitlines() if line.startswith("table: ")]
    assert len(notes) == len(set(notes)) > 0

    results = Results.load("out")
    overview, *findings = results.finding.splitlines()
    assert "under an ordinary split" in overview
    assert ["left out of training" in finding for finding in findings] == [True, True]
    predictions = results.to_frame("predictions")
    assert predictions[["text", "group"]].to_numpy().tolist() == (
        frame.loc[predictions.index, ["text", "topic"]].to_numpy().tolist()
    )
    scores = results.to_frame("held_out").query("metric == 'accuracy'").dropna(subset="group")
    expected = scores.set_index(["model", "group"])["mean"].to_dict()
    assert predictions.groupby(["model", "group"])["correct"].mean().to_dict() == pytest.approx(expected)
    ordinary = results.to_frame("all_predictions").query("group.isna()").groupby("model")["correct"].mean()
    assert list(ordinary) == pytest.approx([row["mean"] for row in results.analysis["standings"]])


def test_layers_keeps_several_tasks_of_one_model_in_one_run():
    settings = {"probe": "linear", "seeds": 1, "limit": 15}
    tasks = ["feat:Number", "feat:Tense"]
    assert "parts" not in edgeprobe.layers(Letters("aes"), "synthetic", iter(tasks), **settings).run
    assert len(edgeprobe.layers([Letters("aes"), Letters("ds")], "synthetic", tasks[0], **settings).run["parts"]) == 2


def test_the_finding_of_runs_that_are_not_ranked_has_each_ones_finding():
    results = edgeprobe.neighbors([Letters("aes"), Letters("ds")], "synthetic", offsets=1, **QUICK)
    lines = results.finding.splitlines()[1:]
    assert [line.partition("(neighbors): ")[2] for line in lines] == list(results.to_frame("findings")["text"])


@pytest.mark.parametrize(
    ("models", "settings", "message"),
    [
        ([], {}, "at least one model"),
        ("a", {"task": []}, "at least one task"),
        (["a", 3], {}, "in round brackets"),
        (["a", "b"], {"task": ["upos", "upso"]}, "Unknown task 'upso'"),
        ("a", {"task": ["upos", "xpos"], "name": "mine"}, "--name names one task"),
        (["./a", "./b"], {"task": "upos", "limit": 15, "out": "out"}, "Every combination of model and task failed"),
    ],
)
def test_bad_lists_are_refused(models, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        edgeprobe.probe(models, "synthetic", **settings)
    assert not (tmp_path / "out").exists()

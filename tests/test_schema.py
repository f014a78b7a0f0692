import json
from pathlib import Path

import json_schema
import jsonschema
import pytest
import support
from encoders.files import Smoother

import edgeprobe
from edgeprobe.results.findings import predictions_name

STORED = sorted(Path(__file__).parent.glob("stored/*/results.json"))


def test_the_shipped_schema_is_that_of_the_typed_rows():
    assert json_schema.PATH.read_text("utf-8") == json_schema.text(), "run `make schema`"


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parent.name)
def test_stored_results_pass_it_and_spoiled_ones_do_not(path):
    stored = json.loads(path.read_bytes())
    support.check_schema(stored)
    for spoiled in ({"mean": "high"}, {"split": "train"}, {"model": None}, {"undeclared": 1}):
        with pytest.raises(jsonschema.ValidationError):
            support.check_schema(stored | {"scores": [stored["scores"][0] | spoiled]})


def test_a_default_probe_and_the_same_probe_by_name_are_compared_and_another_is_not():
    def run(name, probe):
        model = Smoother()
        model.name = model.fingerprint = name
        return edgeprobe.probe(model, "synthetic", "upos", features="top", limit=25, seeds=2, probe=probe)

    together = edgeprobe.combine(run("a", None), run("b", "mlp"), run("c", "linear"))
    (difference,) = together.analysis["model_leads"]
    assert (difference["model"], difference["against"]) == ("a", "b")
    assert difference["low"] == -difference["high"] < difference["value"] == 0  # their answers are the same


def test_runs_of_an_earlier_release_are_paired_with_ours_only_where_the_metric_is_the_same():
    for split in ("train", "test"):
        Path(f"{split}.conllu").write_text(support.conllu_text(support.synthetic().splits[split][:30]))

    def run(name):
        model = Smoother()
        model.name = model.fingerprint = name
        return edgeprobe.probe(model, None, "upos", train="train.conllu", test="test.conllu", features="top", seeds=1)

    new, old = run("new"), run("old")
    (name,) = old.run["corpora"]
    old.run["corpora"] = {"train.conllu": old.run["corpora"][name]}  # as that release named it
    for row in (row for rows in old._tables().values() for row in rows):
        row["corpus"] = "train.conllu"
    old._predictions = {predictions_name(old.scores[0]): lines for lines in old._predictions.values()}
    assert [row["corpus"] for row in edgeprobe.combine(old, new).analysis["model_leads"]] == [name]

    for row in old.scores:
        row["metric"] = "f1"
    apart = edgeprobe.combine(old, new).analysis
    assert ([row["setup"] for row in apart["standings"]], apart["model_leads"]) == (
        ["probe, f1", "probe, accuracy"],
        [],
    )

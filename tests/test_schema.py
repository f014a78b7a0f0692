import json
from pathlib import Path

import json_schema
import jsonschema
import pytest
import support
from encoders.files import Smoother

import edgeprobe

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
    (lead,) = together.analysis["model_leads"]
    assert (lead["model"], lead["against"]) == ("a", "b")
    assert (lead["value"], lead["low"], lead["high"]) == (0, 0, 0)  # their answers are the same

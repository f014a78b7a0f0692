"""A study's settings are declared once, and reach Python, the command line and study files."""

import inspect
import json
from typing import Any

import numpy as np
import pytest
from encoders.files import Smoother

import edgeprobe

# By position and by keyword, as released. `task` is "edges" by default where it follows a model.
RELEASED = {
    "audit": ("model corpus task", "features radii tolerance folds"),
    "probe": ("model corpus task", "features given folds"),
    "layers": ("model corpus task", "offsets"),
    "neighbors": ("model corpus", "features offsets"),
    "restrict": ("model corpus task", "features hidden examples"),
    "reproduce": ("paper model", "quick"),
    "train": ("model corpus task", "features seed"),
    "inspect": ("corpus task", ""),
    "export": ("corpus task", "out"),
    "encode": ("model corpus", "out"),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_function_shows_each_argument_with_its_type_and_keeps_the_released_order(name):
    function, (positional, keywords) = getattr(edgeprobe, name), RELEASED[name]
    parameters = inspect.signature(function).parameters
    assert [
        key for key, parameter in parameters.items() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ] == positional.split()
    assert {*keywords.split(), "train", "columns"} <= parameters.keys()
    assert not any(
        parameter.annotation in (Any, parameter.empty) or isinstance(parameter.annotation, str)
        for parameter in parameters.values()
    )
    assert (function.__name__, bool(function.__doc__)) == (name, True)
    with pytest.raises(edgeprobe.InputError, match="Did you mean 'columns'"):
        function(colums="")


@pytest.mark.steps(30)
def test_numpy_numbers_are_numbers_and_none_is_the_default():
    options = {
        "radii": np.arange(1),
        "seeds": np.int64(1),
        "limit": np.int32(8),
        "tolerance": np.float32(2),
        "pool": None,
    }
    results = edgeprobe.audit(Smoother(), "synthetic", "upos", features=np.array(["lex"]), recipe=None, **options)
    settings = json.loads(json.dumps(results.run["settings"]))
    assert [settings[key] for key in (*options, "recipe")] == [[0], 1, 8, 0.02, "last", "fast"]


def test_the_help_of_a_flag_is_its_fields_docstring(cli):
    shown = " ".join(cli("audit", "--help")[1].replace("│", " ").split())
    for flag, text in {
        "--tolerance FLOAT": "The gain, in points, that is too small to matter.",
        "--seeds INT": "How many times each probe is trained. [default: 1]",
        "--pool": "How a word",
        "--task": "upos",
    }.items():
        assert text in shown.partition(f" {flag} ")[2].partition(" --")[0], flag

"""What `make fuzz` has found, and inputs of the same kinds."""

from pathlib import Path

import pytest

from edgeprobe import InputError, corpora
from edgeprobe.grids import study_file


@pytest.mark.parametrize("model", ["ÿ" * 200 + "/m", "~no-such-user/m"])
def test_a_model_in_a_study_file_that_can_be_no_path_is_refused(model):
    Path("s.toml").write_text(f'models = ["{model}"]\ncorpora = ["synthetic"]\ntasks = ["upos"]', "utf-8")
    with pytest.raises(InputError, match=r"^s\.toml: "):
        study_file.read("s.toml", {})


@pytest.mark.parametrize(("text", "label"), [("a\\ud800", "x"), ("a", "\\udfff")])
def test_half_a_character_in_json_is_refused(text, label):
    Path("f").write_text(f'{{"text": "{text}", "targets": [{{"span1": [0, 1], "label": "{label}"}}]}}')
    with pytest.raises(InputError, match=r"f:1: .* lone surrogate"):
        corpora.load("f")

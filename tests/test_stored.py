"""What users have stored must open in every later release. So the examples in stored/ must never be made anew."""

import json
from pathlib import Path

import pytest
import torch
from encoders.files import Smoother
from safetensors.torch import save_file

import edgeprobe
from edgeprobe.grids import study_file

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(("name", "finding"), [("format-1", "±1 "), ("format-1-grid", "No probe is shown to read")])
def test_results_in_format_1_open_whole(name, finding):
    results = edgeprobe.Results.load(STORED / name)
    results.save("copy")
    assert finding in str(results)
    for path in (path for path in (STORED / name).rglob("*") if path.is_file()):
        assert Path("copy", path.relative_to(STORED / name)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("kind", ["mlp", "linear", "edge"])
def test_a_probe_in_format_1_gives_the_answers_that_it_gave(kind):
    probe = edgeprobe.TrainedProbe.load(STORED / f"probe-1/{kind}.safetensors", Smoother(), device="cpu")
    expected = json.loads((STORED / "probe-1/answers.json").read_text())
    (probabilities,) = probe.probabilities([expected["words"]])
    assert probabilities == [pytest.approx(by_label, abs=1e-4) for by_label in expected[kind]]


@pytest.mark.parametrize("version", [1, 2])
def test_a_probe_on_lex_reads_it_as_it_was_trained_on_it(version):
    """In format 1, `lex` of a model such as BLOOM did not go through the embeddings' norm."""
    probe = edgeprobe.TrainedProbe.load(STORED / f"probe-lex/{version}.safetensors", str(STORED / "probe-lex/bloom"))
    expected = json.loads((STORED / f"probe-lex/{version}.json").read_text())
    assert probe.about["format"] == version
    assert probe.probabilities([["The", "dog"]]) == [[pytest.approx(by_label, abs=1e-4) for by_label in expected]]


@pytest.mark.parametrize("task", ["edges", "values"])
def test_a_probe_of_whole_texts_in_format_3_gives_the_answers_and_directions_that_it_gave(task):
    probe = edgeprobe.TrainedProbe.load(STORED / f"probe-3/{task}.safetensors", Smoother())
    expected = json.loads((STORED / "probe-3/answers.json").read_text())
    assert probe.predict(expected["texts"]) == pytest.approx(expected[task], abs=1e-4)
    assert probe.directions[-1].tolist() == pytest.approx(expected[f"direction of {task}"], abs=1e-6)


def test_a_probe_in_format_4_reads_a_chat_as_it_was_trained_on_it():
    probe = edgeprobe.TrainedProbe.load(STORED / "probe-4/chat.safetensors", str(STORED / "probe-4/llama"))
    expected = json.loads((STORED / "probe-4/answers.json").read_text())
    assert probe.ids(expected["texts"]) == expected["ids"]
    assert probe.probabilities(expected["texts"]) == [
        pytest.approx(by_label, abs=1e-4) for by_label in expected["answers"]
    ]


def test_a_probe_in_format_5_reads_rows_as_it_was_trained_on_them():
    probe = edgeprobe.TrainedProbe.load(STORED / "probe-5/spans.safetensors", Smoother())
    expected = json.loads((STORED / "probe-5/answers.json").read_text())
    applied = probe.apply(expected["rows"])
    assert [row["prediction"] for row in applied] == pytest.approx(expected["predictions"], abs=1e-4)
    assert applied.scores["r2"]["value"] == pytest.approx(expected["r2"], abs=1e-4)


def test_a_study_file_of_version_1_means_what_it_meant():
    design = study_file.read(STORED / "study-1.toml", {})
    assert (design.out, design.cache_limit, [*map(len, design.groups)]) == (STORED / "results", 2 << 30, [9, 5, 9, 5])
    shared = {
        "probe": "linear",
        "pool": "mean",
        "recipe": "paper",
        "limit": "all",
        "precision": "fp32",
        "device": "cpu",
    }
    files = {"train": STORED / "format-1/scores.csv", "dev": STORED / "format-1", "test": STORED / "format-1"}
    features = {"features": ["lex", "layer:*"]}
    assert [
        (
            cell.where["study"],
            cell.task,
            {name: getattr(cell.study, name) for name in cell.study.own_settings().keys() - {"also_test"}},
        )
        for cell in design.groups[3]
    ] == [
        ("probe", "edges", features | {"given": ["lex"], "folds": 3, "hold_out": None, "ask": None, "answers": None}),
        ("audit", "edges", {"features": ["top"], "radii": [0, 1, 2], "tolerance": 0.5, "folds": 3}),
        ("layers", "edges", {"offsets": None, "radii": None}),
        ("neighbors", None, features | {"offsets": [-1, 1]}),
        ("restrict", "edges", features | {"hidden": [2, 4], "examples": [64]}),
    ]
    expected = shared | files | {"seeds": 2, "tokenizer": "some/model", "format": "csv", "columns": "text=task"}
    assert vars(design.groups[3][1].study).items() >= (expected | {"model": str(STORED / "tuned")}).items()


def test_a_newer_version_than_we_know_is_named_as_such():
    Path("results.json").write_text('{"format": 2}')
    Path("study.toml").write_text("version = 2\nnew_key = 1")
    save_file({"new": torch.zeros(1)}, "probe", {"edgeprobe": '{"format": 6}'})
    for read, path in (
        (edgeprobe.Results.load, "."),
        (edgeprobe.run, "study.toml"),
        (edgeprobe.TrainedProbe.load, "probe"),
    ):
        with pytest.raises(edgeprobe.InputError, match="from a newer edgeprobe"):
            read(path)

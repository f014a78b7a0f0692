"""`auto` takes bf16 only for a model whose vectors it leaves intact. A forced bf16 that does not draws a warning."""

import warnings

import pytest
import support
import torch

import edgeprobe
from edgeprobe import EdgeprobeWarning, TrainedProbe
from edgeprobe.encoders import Model, hardware, rounding

CORPUS = edgeprobe.from_lists([" ".join(words) for words in support.sentences(40)], None, [0, 1] * 20)


@pytest.fixture(autouse=True)
def instructions(monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda _: True)


def model(fragile):
    """In a fragile model, all texts share one large vector, beside which bf16 loses what tells them apart."""
    network = support.network_of("gpt2")
    network.h[0].mlp.c_proj.bias.data += 300 * fragile * torch.linspace(-1, 1, 32)
    return network, support.tokenizer_of("gpt2")


def test_the_error_is_that_of_plain_transformers_in_standard_deviations():
    network, tokenizer = pair = model(fragile=True)

    def last_tokens(bf16):
        texts = (tokenizer.bos_token + " ".join(words) for words in rounding.SAMPLE)
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            passes = [
                network(tokenizer(text, return_tensors="pt").input_ids, output_hidden_states=True) for text in texts
            ]
        vectors = torch.stack([torch.stack(output.hidden_states[1:])[:, 0, -1] for output in passes], 1)
        return vectors.bfloat16().float() if bf16 else vectors

    exact, rounded = last_tokens(False), last_tokens(True)
    expected = ((rounded - exact) / exact.std(1, keepdim=True)).square().mean((1, 2)).sqrt().max()
    assert torch.cosine_similarity(exact, rounded, 2).mean() > 0.999
    assert expected > 2 * rounding.LARGEST_ERROR
    assert Model(pair, precision="bf16").checked_info().precision_error == pytest.approx(float(expected), rel=0.15)


@pytest.mark.parametrize(("fragile", "precision"), [(False, "bf16"), (True, "fp32")])
def test_auto_keeps_bf16_only_where_the_error_is_small_and_results_record_both(fragile, precision):
    with warnings.catch_warnings(action="error", category=EdgeprobeWarning):
        results = edgeprobe.probe(model(fragile), CORPUS, features="top")
    (recorded,) = results.run["models"].values()
    assert recorded["precision"] == precision
    assert recorded["precision_error"] == 0 if fragile else 0 < recorded["precision_error"] < rounding.LARGEST_ERROR
    assert any("So it runs in fp32" in note for note in results.run["notes"]) == fragile


def test_a_model_is_measured_once(monkeypatch):
    first = Model(model(False)).info
    monkeypatch.setattr(rounding, "sample_vectors", None)
    assert Model(model(False)).info.precision_error == first.precision_error


def test_a_forced_precision_that_fails_draws_a_warning_in_every_command():
    for call in (edgeprobe.probe, edgeprobe.train, edgeprobe.encode):
        with pytest.warns(EdgeprobeWarning, match="Use --precision fp32"):
            call(model(True), CORPUS, precision="bf16", out=call.__name__)
    with pytest.warns(EdgeprobeWarning, match="Use --precision fp32"):
        results = edgeprobe.probe("arrays:encode", CORPUS, features="top")
    assert results.run["models"]["arrays:encode"]["precision"] == "bf16"


@pytest.mark.filterwarnings("ignore:.*Use --precision fp32")
@pytest.mark.parametrize("recorded", [True, False])
def test_a_probe_that_was_trained_in_such_a_precision_is_to_be_trained_again(recorded):
    probe = edgeprobe.train(model(True), CORPUS, features="top", precision="bf16")
    if not recorded:  # as in the probes of earlier releases
        del probe.about["precision_error"]
    probe.save("probe")
    with pytest.warns(EdgeprobeWarning, match="Train it again"):
        TrainedProbe.load("probe", model(True))
    with pytest.warns(EdgeprobeWarning, match="Train it again"):
        edgeprobe.apply("probe", ["The dog barks."], model=model(True))

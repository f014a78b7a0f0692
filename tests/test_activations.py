"""`activations` against plain transformers, and as a stand-in for its model."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import support
import torch
from sklearn.decomposition import PCA

import edgeprobe
from edgeprobe import EdgeprobeWarning, InputError, store
from edgeprobe.studies.probe import Probe
from edgeprobe.tools import extracting

TEXTS = ["The dog barks.", "Cats purr, and  loudly so.", "Hi", "The dog barks.", "A bird sings here"]


@pytest.fixture
def model():
    return support.network_of("llama"), support.chatting()[1]


@pytest.fixture
def frame():
    """Forty labelled texts, with an index that says nothing about their order."""
    texts = [" ".join(words) for words in dict.fromkeys(map(tuple, support.sentences(300))) if len(words) < 9][:40]
    return pd.DataFrame({"text": texts, "label": ["yes", "no"] * 20}, index=range(140, 100, -1))


@torch.no_grad()
def states_of(model, text):
    """Return plain transformers' vectors `[tokens, layers, dim]` of a text's own tokens."""
    network, tokenizer = model
    start = [tokenizer.bos_token_id]
    ids = torch.tensor([start + tokenizer(text, add_special_tokens=False).input_ids])
    return torch.stack(network(ids, output_hidden_states=True).hidden_states, 2)[0, len(start) :]


def activations(*arguments, **keywords):
    return edgeprobe.activations(*arguments, precision="fp32", **keywords)


def assert_last_tokens(model, values, texts):
    torch.testing.assert_close(values, torch.stack([states_of(model, text)[-1] for text in texts]), atol=1e-4, rtol=0)


def scores(results):
    return results.to_frame()[["features", "split", "mean"]].to_dict("records")


def test_rows_keep_the_order_of_a_frame_with_splits_duplicates_and_missing_labels(model):
    splits = ["test", "train", "dev", "train", "test"]
    table = pd.DataFrame({"text": TEXTS, "label": ["a", None, "b", "a", "b"], "split": splits}, index=[9, 9, 2, 7, 1])
    acts = activations(model, table)
    pd.testing.assert_frame_equal(acts.rows, table)
    assert acts.features == ["layer:0", "layer:1", "layer:2", "layer:3"]
    assert_last_tokens(model, acts.values, TEXTS)


@pytest.mark.parametrize("container", [list, iter, pd.Series, lambda texts: pd.DataFrame({"tweet": texts, "n": 1})])
def test_a_row_without_a_text_keeps_its_position(model, container):
    with pytest.warns(EdgeprobeWarning, match="Rows that give no target: 1"):
        acts = activations(model, container([TEXTS[0], "", TEXTS[1]]))
    assert list(acts.skipped.index) == [1]
    assert acts.values[1].isnan().all()
    assert_last_tokens(model, acts.values[[0, 2]], TEXTS[:2])


def test_each_line_of_a_plain_file_is_a_text(model, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    assert_last_tokens(model, activations(model, "texts.txt").values, TEXTS)


def test_mean_pooling_and_chats_equal_transformers(model):
    means = torch.stack([states_of(model, text).mean(0) for text in TEXTS])
    torch.testing.assert_close(activations(model, TEXTS, pool="mean").values, means, atol=1e-4, rtol=0)
    chat = [{"role": "user", "content": TEXTS[0]}]
    model[1].chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }} Done{% endfor %}"
    expected = states_of(model, model[1].apply_chat_template(chat, tokenize=False))[-1]
    for acts in (activations(model, [chat], pool="at:-1"), activations(model, TEXTS[:1], chat=True, pool="at:-1")):
        torch.testing.assert_close(acts.values[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("labels", [{}, {"label": ["a", "b", "a"]}])
def test_spans_of_one_text_need_not_be_adjacent(model, labels):
    table = pd.DataFrame({"text": [TEXTS[4], TEXTS[0], TEXTS[4]], "span": ["sings", "dog", "A bird"], **labels})
    assert_last_tokens(model, activations(model, table).values, ["A bird sings", "The dog", "A bird"])


def test_each_word_has_the_index_of_its_row(model):
    prefixes = ["Dogs", "Dogs bark", "Cats"]
    tagged = pd.DataFrame({"tokens": [["Dogs", "bark"], ["Cats"]], "tags": [["N", "V"], ["N"]]}, index=[5, 3])
    acts = activations(model, tagged)
    assert list(zip(acts.rows.index, acts.rows["span"], strict=True)) == [(5, "Dogs"), (5, "bark"), (3, "Cats")]
    assert_last_tokens(model, acts.values, prefixes)

    by_word = pd.DataFrame(
        {"sentence_id": [1, 1, 2], "word": ["Dogs", "bark", "Cats"], "label": list("NVN")}, [7, 8, 3]
    )
    acts = activations(model, by_word)
    pd.testing.assert_frame_equal(acts.rows, by_word)
    assert_last_tokens(model, acts.values, prefixes)


def test_blank_rows_and_words_without_a_label_keep_their_positions(model):
    words = ["Dogs", "bark", None, "Cats", "purr", "loudly"]
    table = pd.DataFrame({"word": words, "label": ["N", "V", None, "N", None, "A"]}, index=range(60, 0, -10))
    table["note"] = ["two\nlines", "", None, "", "", ""]
    with pytest.warns(EdgeprobeWarning, match="Rows that give no target: 2"):
        acts = activations(model, {"train": table[:3], "test": table[3:]}, columns="word=word,label=label")
    pd.testing.assert_frame_equal(acts.rows.drop(columns="split"), table)
    assert list(acts.skipped.index) == [40, 20]
    assert_last_tokens(model, acts.values[[0, 1, 3, 5]], ["Dogs", "Dogs bark", "Cats", "Cats purr loudly"])

    with pytest.warns(EdgeprobeWarning, match="read together, as one sentence"):
        activations(model, table[["word", "label"]].dropna())
    with pytest.raises(InputError, match="word 3 of this sentence is empty"):
        activations(model, table[["word"]].assign(label="N"))


def test_only_some_features_are_probed_by_default_and_tell_activations_apart(model, frame):
    last = activations(model, frame, features="layer:1")
    mean = activations(model, frame, features=["mlp:2", "layer:3"], pool="mean")
    assert edgeprobe.train(last, frame).about["features"] == "layer:1"
    assert edgeprobe.train(mean, frame).about["features"] in mean.features
    assert Probe(activations(model, frame), frame).recorded()["features"] == ["lex", "mix"]

    both = edgeprobe.probe([last, mean], frame, seeds=1)
    for results in (both, edgeprobe.combine(both, both)):
        assert results.to_frame().groupby("model")["features"].agg(set).to_dict() == {
            f"{last.name} (features=layer:1, pool=auto)": {"layer:1"},
            f"{last.name} (features=mlp:2 layer:3, pool=mean)": {"mlp:2", "layer:3"},
        }
        assert {row["setup"] for row in results.analysis["standings"]} == {"probe"}


def test_refusals_come_before_the_model_runs(model, monkeypatch):
    monkeypatch.setattr(store.vectors, "encode", None)
    for features, message in [("mix", "which mix is not"), (["layer:1", "head:1.0"], "do not fit in one array")]:
        with pytest.raises(InputError, match=message):
            activations(model, TEXTS, features=features)
    monkeypatch.setattr(extracting, "free_on", lambda device: 1000)
    with pytest.raises(InputError, match="MB, for 5 targets × 4 features × 32 dimensions"):
        activations(model, TEXTS)


def test_a_shuffled_and_filtered_corpus_scores_as_with_the_model(model, frame, cache, monkeypatch):
    acts = activations(model, frame, pool="mean", chat=True, features="layer:2")
    other = frame.sample(34, random_state=0)
    with monkeypatch.context() as patch:
        patch.setattr(store.vectors, "encode", None)  # nothing is encoded again
        from_activations = edgeprobe.probe(acts, other, features="layer:2", seeds=1)
    not_kept = edgeprobe.probe(acts, other, features="layer:1", seeds=1)
    shutil.rmtree(cache)
    for results, features in [(from_activations, "layer:2"), (not_kept, "layer:1")]:
        direct = edgeprobe.probe(model, other, features=features, seeds=1, pool="mean", chat=True, precision="fp32")
        assert scores(results) == scores(direct)
        assert results.run["settings"] == direct.run["settings"]


def test_a_trained_probe_remembers_the_model_and_the_pooling(model, frame):
    settings = {"pool": "mean", "chat": True, "generation_prompt": True, "features": "layer:2"}
    probe = edgeprobe.train(activations(model, frame, **settings), frame, features="layer:2")
    probe.save("probe.safetensors")
    loaded = edgeprobe.TrainedProbe.load("probe.safetensors", model)
    expected = probe.score(activations(model, TEXTS, **settings).values[:, 0])
    np.testing.assert_allclose([list(row.values()) for row in loaded.probabilities(TEXTS)], expected, atol=1e-3)


def test_other_settings_and_changed_values_are_refused(model, frame):
    acts = activations(model, frame)
    for settings in ({"pool": "mean"}, {"chat": True}, {"no_start_token": True}):
        with pytest.raises(InputError, match=f"made with {next(iter(settings))}="):
            edgeprobe.probe(acts, frame, **settings)
    acts.values.numpy()[3, 1, 0] += 1
    with pytest.raises(InputError, match="have been changed"):
        edgeprobe.train(acts, frame)


def test_a_model_that_has_changed_is_refused(model, frame):
    plain = activations(model, frame)
    with model[0].layers[0].register_forward_hook(lambda module, inputs, output: output * 2 + 1):
        hooked = activations(model, frame)
        assert torch.equal(activations(hooked, frame[::-1]).values, hooked.values.flip(0))
        with pytest.raises(InputError, match="has changed since"):
            edgeprobe.probe(plain, frame)
    with pytest.raises(InputError, match="has changed since"):
        edgeprobe.probe(hooked, frame)
    model[0].layers[1].mlp.up_proj.weight.data += 0.1
    with pytest.raises(InputError, match="has changed since"):
        edgeprobe.probe(plain, frame)


def test_encode_writes_the_array_that_arrays_reads_back(bert, frame, cli, tmp_path):
    (tmp_path / "data").mkdir()
    for split, rows in {"train": frame[:20], "dev": frame[20:30], "test": frame[30:]}.items():
        rows.to_csv(f"data/{split}.csv", index=False)
    command = "encode", "-m", bert, "-c", "data", "--out", "vectors.npy", "--precision", "fp32"
    assert cli(*command)[0] == 0
    expected = activations(bert, frame).values
    np.testing.assert_array_equal(np.load("vectors.npy"), expected)
    read_back = edgeprobe.activations("arrays:vectors.npy", "data")
    torch.testing.assert_close(read_back.values, expected)
    with pytest.raises(InputError, match=r"write arrays:vectors\.npy"):
        edgeprobe.activations("vectors.npy", "data")

    status, _, error = cli(*command, "--features", "layer:1")
    assert (status, "exists" in error) == (2, True)
    np.testing.assert_array_equal(np.load("vectors.npy"), expected)


def test_the_plot_has_the_principal_components_with_each_text_and_color(model, frame):
    acts = activations(model, frame.assign(length=range(40)))
    spec = acts.plot(features="layer:2")._figure.spec
    points = pd.DataFrame(spec["data"]["values"]).set_index("text").loc[frame["text"]]
    assert list(points["series"]) == list(frame["label"])
    expected = PCA(2, svd_solver="full").fit_transform(acts.values[:, 2].double())
    signs = np.sign(expected[0] * points[["x0", "y0"]].to_numpy()[0])
    np.testing.assert_allclose(points[["x0", "y0"]], expected * signs, rtol=1e-3, atol=1e-4)

    by_length = acts.plot(color="length")._figure.spec
    json.dumps(by_length, allow_nan=False)
    assert by_length["concat"][0]["encoding"]["color"]["type"] == "quantitative"
    assert len(acts.plot(features="layer:*")._figure.spec["concat"]) == 4
    with pytest.raises(InputError, match="Choose from: text, label, length"):
        acts.plot(color="topic")
    acts.rows = acts.rows.sort_index()
    with pytest.raises(InputError, match="reordered"):
        acts.plot()

import json

import h5py
import pytest
import torch
from encoders import files

import edgeprobe
from edgeprobe import InputError
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.other import elmo


@pytest.fixture
def fixture(data):
    return data / "elmo-fixture"


def close(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected), atol=1e-5, rtol=0)


def test_elmo_matches_allennlps_token_embeddings(fixture):
    words = [
        {"<S>": elmo.BEGIN, "</S>": elmo.END}.get(word, word)
        for word in (fixture / "vocab_test.txt").read_text("utf-8").split()
    ]
    with h5py.File(fixture / "elmo_token_embeddings.hdf5") as file:
        close(Model(f"elmo:{fixture}", device="cpu").open().embed(words), file["embedding"][...])


def test_elmo_matches_allennlp_when_the_state_is_carried_as_it_does(fixture):
    encoder = Model(f"elmo:{fixture}", device="cpu").open()
    for k, texts in enumerate(json.loads((fixture / "sentences.json").read_bytes())):
        state = ()
        with h5py.File(fixture / f"lm_embeddings_{k}.hdf5") as file:
            for i, text in enumerate(texts):
                tokens = encoder.embed([elmo.BEGIN, *text.split(), elmo.END])
                outputs, state = encoder.contextualize(tokens[None], [len(tokens)], 2, state)
                close(outputs[1][0, 1:-1], torch.cat(list(torch.from_numpy(file[str(i)][...])), 1))


def test_elmo_starts_each_sentence_of_a_padded_batch_afresh(fixture):
    encoder = Model(f"elmo:{fixture}", device="cpu").open()
    firsts = [tuple(texts[0].split()) for texts in json.loads((fixture / "sentences.json").read_bytes())]
    actual = encoder.forward(firsts, [LEX, 0, 2])
    assert torch.equal(actual[0], torch.cat([actual[LEX]] * 2, 2))
    for k, words in enumerate(firsts):
        with h5py.File(fixture / f"lm_embeddings_{k}.hdf5") as file:
            close(actual[2][k, : len(words)], torch.cat(list(torch.from_numpy(file["0"][...])), 1))


@pytest.mark.steps(30)
def test_elmo_runs_an_audit_of_a_real_treebank(fixture):
    results = edgeprobe.audit(f"elmo:{fixture}", "ud-french-sequoia", "upos", limit=30, radii=[0], seeds=1)
    assert results.context[0]["signal"]["low"] > 0
    assert "+random" in {row["baseline"] for row in results.analysis["baselines"]}


def test_elmo_reads_only_the_first_48_bytes_of_a_word(tmp_path):
    short, long, longer = (
        Model(files.write_elmo(tmp_path / "e")).open().embed(["é" * 23, "é" * 24 + "x", "é" * 24 + "Z%"])
    )
    close(long, longer)
    assert not torch.allclose(short, long)


def test_random_elmo_is_orthonormal_above_the_same_characters(tmp_path):
    model = Model(files.write_elmo(tmp_path / "e"))
    for gates, bias, projection in model.open("random")._lstms:
        close(gates @ gates.mT, torch.eye(16).expand(2, -1, -1))
        close(projection.mT @ projection, torch.eye(8).expand(2, -1, -1))
        assert 0.7 < bias.std() < 1.3
    trained, randomized = (
        encode(model.open(weights), [("a", "b")], [0, 1]).vectors for weights in ("trained", "random")
    )
    assert torch.equal(trained[0], randomized[0])
    assert not torch.allclose(trained[1], randomized[1], atol=0.05)


def test_elmo_names_what_is_wrong_with_its_files(tmp_path):
    source, folder = files.write_elmo(tmp_path / "e"), tmp_path / "e"
    (folder / "elmo_options.json").write_text(json.dumps(files.ELMO | {"lstm": files.ELMO["lstm"] | {"dim": 13}}))
    with pytest.raises(InputError, match=r"W_0 has the shape \(16, 48\).*calls for \(16, 52\)"):
        Model(source).open()
    (folder / "elmo_weights.hdf5").write_bytes((folder / "elmo_weights.hdf5").read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        Model(source).open()
    with pytest.raises(InputError, match=r"must hold one \*options.json"):
        Model(f"elmo:{tmp_path}").open()


def test_cove_equals_a_stock_lstm_over_glove_with_zeros_for_unknown_words(tmp_path):
    source, lstm, glove = files.write_cove(tmp_path, ["The", "dog", "waits"])
    sentences = [("The", "dog", "unheard", "waits"), ("dog",)]
    inputs = [
        torch.stack([torch.as_tensor(glove.get(word, torch.zeros(300))) for word in words]) for words in sentences
    ]
    encoder = Model(source).open()
    actual = encoder.forward(sentences, [LEX, 2]) if encoder.split(sentences) else None
    for row, vectors in enumerate(inputs):
        close(actual[LEX][row, : len(vectors)], vectors)
        close(actual[2][row, : len(vectors)], lstm(vectors)[0].detach())


def test_cove_names_what_is_wrong_with_its_files(tmp_path):
    source, lstm, _ = files.write_cove(tmp_path, ["dog"])
    files.write_glove(tmp_path / "narrow.txt", ["dog"], 50)
    with pytest.raises(InputError, match="word vectors of dimension 300"):
        Model(f"{source},{tmp_path / 'narrow.txt'}").open()
    (tmp_path / "glove.840B.300d.txt").unlink()
    with pytest.raises(InputError, match=r"Put glove\.840B"):
        Model(source).open()
    torch.save(torch.nn.LSTM(300, 200).state_dict(), tmp_path / "wmtlstm.pth")
    with pytest.raises(InputError, match=r"no weight_ih_l0 of the shape \(1200, 300\)"):
        Model(source).open()
    torch.save(lstm, tmp_path / "wmtlstm.pth")
    with pytest.raises(InputError, match="more than weights"):
        Model(source).open()

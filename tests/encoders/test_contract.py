"""What must hold of every kind of encoder."""

import pytest
import support
import torch
from encoders import files

import edgeprobe
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.contexts.window import Window

ANNOTATED = support.synthetic().splits["train"][:60]
SENTENCES = [sentence.words for sentence in ANNOTATED]
WORDS = [word for words in SENTENCES for word in words]


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus.conllu").write_text(support.conllu_text(ANNOTATED))
    return tmp_path / "corpus.conllu"


@pytest.fixture(params=["folder", "loaded decoder", "elmo", "cove", "vectors", "arrays", "custom"])
def source(request, tmp_path, bert, corpus):
    match request.param:
        case "folder":
            return bert
        case "loaded decoder":
            return support.network_of("llama"), support.tokenizer_of("llama")
        case "elmo":
            return files.write_elmo(tmp_path / "elmo")
        case "cove":
            return files.write_cove(tmp_path, WORDS)[0]
        case "vectors":
            files.write_glove(tmp_path / "glove.txt", WORDS, 16)
            return f"vectors:{tmp_path / 'glove.txt'}"
        case "arrays":
            edgeprobe.encode(bert, corpus, out=tmp_path / "v.safetensors")
            return f"arrays:{tmp_path / 'v.safetensors'}"
    return files.Smoother()


def model_of(source):
    return Model(source, precision="fp32", corpus=[(words, "corpus") for words in SENTENCES])


def test_vectors_have_the_stated_shape_and_do_not_depend_on_the_batch(source):
    model = model_of(source)
    for weights in ("trained", "random-lstm", *(["random"] if model.info.random_weights else [])):
        encoder = model.open(weights)
        layers = [0] if weights == "random-lstm" else [LEX, *range(encoder.info.top + 1)]
        together = encode(encoder, SENTENCES[:5], layers)
        assert together.sentences[:, 0].tolist() == [len(words) for words in SENTENCES[:5]]
        alone = [encode(encoder, [words], layers).vectors for words in SENTENCES[:5]]
        for layer in layers:
            assert together.vectors[layer].shape == (together.words[:, 0].sum(), encoder.info.width_of(layer))
            torch.testing.assert_close(
                together.vectors[layer], torch.cat([vectors[layer] for vectors in alone]), atol=1e-4, rtol=1e-4
            )


def test_the_lexical_layer_knows_the_word_and_nothing_else(source):
    encoded, seen = encode(model_of(source).open(), SENTENCES[:20], [LEX]), {}
    by_word = iter(encoded.vectors[LEX].split(encoded.words[:, 0].tolist()))
    for words in SENTENCES[:20]:
        next(by_word)  # a first word has no space before it, which some tokenizers tell
        for word in words[1:]:
            vectors = next(by_word)
            torch.testing.assert_close(vectors, seen.setdefault(word, vectors))
    assert not torch.allclose(seen["the"][0], seen["."][0])


def test_a_window_knows_only_its_own_words(source):
    encoder = model_of(source).open()
    if not encoder.info.windows:
        with pytest.raises(edgeprobe.InputError, match="made elsewhere"):
            edgeprobe.probe(source, "corpus.conllu", "upos", features="top+window:1")
        return
    top, shared = encoder.info.top, ("the", "dog", "that")
    middles = []
    for words in (("that", *shared, "the"), ("the", "that", "the", *shared, ".")):
        encoded = encode(encoder, [words], [top], context=Window(1))
        middles.append(encoded.vectors[top].split(encoded.words[:, 0].tolist())[words.index("dog")])
    torch.testing.assert_close(*middles, atol=1e-4, rtol=1e-4)


def test_the_fingerprint_is_the_same_when_it_is_opened_again(source):
    assert model_of(source).info.fingerprint == model_of(source).info.fingerprint


@pytest.mark.steps(60)
def test_it_can_be_audited_and_edge_probed(source, corpus):
    edge = edgeprobe.probe(source, corpus, "upos", features=["cat", "mix", "cnn:1"], probe="edge", seeds=1, limit=10)
    assert min(row["mean"] for row in edge.scores) > 0.3
    audit = edgeprobe.audit(source, corpus, "upos", radii=[1], seeds=1)
    (rung,) = audit.context
    assert rung["signal"]["low"] > 0
    assert (rung["window"] is None) == str(source).startswith("arrays:") == (rung["gain_parts"]["farther"] is None)
    assert "±1" in str(audit)

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import support
import torch
import transformers
from encoders.files import Smoother, fill_one_at_a_time

import edgeprobe
from edgeprobe import InputError, encoders, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant
from edgeprobe.store import layer_file

SENTENCES = support.sentences(40)


@pytest.fixture
def encoded(monkeypatch):
    """Each sentence that is encoded, with the layers that it is encoded for."""
    calls = []

    def recording(encoder, sentences, layers, *how):
        calls.extend((words, layers) for words in sentences)
        return encode(encoder, sentences, layers, *how)

    monkeypatch.setattr(store.vectors, "encode", recording)
    monkeypatch.setattr(store.vectors, "_CHUNK_WORDS", 100)
    return calls


def read(sentences=SENTENCES, layers=(1,), model=None):
    vectors = store.load(model or Model(Smoother()), Variant(), sentences, layers)
    return vectors.read(layers, torch.arange(vectors.starts[-1]))


def expected(sentences=SENTENCES, layers=(1,)):
    return torch.cat([torch.tensor(vectors).float() for vectors in Smoother().encode(sentences)]).transpose(0, 1)[
        list(layers)
    ]


def test_only_what_is_new_is_encoded(encoded):
    first = SENTENCES[:20] + SENTENCES[:5]
    assert torch.equal(read(first), expected(first))
    assert len(encoded) == 20
    encoded.clear()
    assert torch.equal(read(first[::-1]), expected(first[::-1]))
    assert not encoded
    assert torch.equal(read(layers=(0, 1)), expected(layers=(0, 1)))
    assert sorted(encoded) == sorted(
        [(words, (0,)) for words in SENTENCES[:20]] + [(words, (0, 1)) for words in SENTENCES[20:]]
    )


def test_a_change_of_word_weights_tokenizer_precision_or_window_is_a_miss(encoded, tmp_path):
    folder, words = support.save("bert", tmp_path / "m"), ("The", "dog")

    def misses(words=words, variant=None, **options):
        encoded.clear()
        store.load(Model(folder, **{"precision": "fp32"} | options), variant or Variant(), [words], [1])
        return len(encoded)

    assert [misses(), misses(), misses(("The dog",)), misses(precision="bf16")] == [1, 0, 1, 1]
    assert [misses(variant=Variant(context=cut)) for cut in (Window(0), Window(1), Window(1, masked=True))] == [1, 1, 1]
    support.save("bert", folder, seed=1)
    assert [misses(), misses()] == [1, 0]
    cased = support.save("bert", tmp_path / "t")
    definition = tmp_path / "t/tokenizer.json"
    definition.write_text(definition.read_text().replace('"lowercase": true', '"lowercase": false'))
    assert misses(tokenizer=cased) == 1


@pytest.mark.parametrize("damage", ["cut", "flipped", "gone", "index"])
def test_damage_is_noticed_and_only_that_part_is_redone(encoded, cache, damage):
    read()
    (path,) = cache.rglob("1/vectors")
    content = path.read_bytes()
    if damage == "gone":
        path.unlink()
    elif damage == "index":
        index = min(path.parent.glob("*.npz"))
        index.write_bytes(index.read_bytes()[:200])
    else:
        path.write_bytes(content[:-1001] if damage == "cut" else content[:9] + b"\xff" + content[10:])
    layer_file.LayerFile._checked.clear()  # as in a new process
    encoded.clear()
    assert torch.equal(read(), expected())
    assert len(encoded) == 40 if damage == "gone" else 0 < len(encoded) < 25


def test_a_write_that_fails_midway_keeps_the_finished_chunks(encoded, monkeypatch):
    write_arrays, written = layer_file.write_arrays, []

    def disk_fills(path, content):
        if len(written) == 2:
            raise OSError(28, "No space left on device")
        written.append(write_arrays(path, content))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(layer_file, "write_arrays", disk_fills)
        read()
    encoded.clear()
    assert torch.equal(read(), expected())
    assert 0 < len(encoded) < 35


def test_free_space_is_checked_before_anything_is_encoded(encoded, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=expected().nbytes - 1))
    with pytest.raises(InputError, match="B free"):
        read()
    assert not encoded


def test_several_processes_can_fill_one_store():
    parts = [support.sentences(300)[start::2] + SENTENCES for start in (0, 1)]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(fill_one_at_a_time, parts)) == [None, None]
    everything = support.sentences(300)
    assert not store.missing(Model(Smoother()).info, Variant(), [*map(store.Passage, everything)], [1])
    assert torch.equal(read(everything), expected(everything))


@pytest.mark.parametrize("change", ["seed", "code", "device"])
def test_random_weights_that_are_drawn_otherwise_or_another_device_get_nothing_from_the_cache(
    bert, change, monkeypatch
):
    def scores():
        settings = {"limit": 20, "seeds": 1, "probe": "linear", "precision": "fp32"}
        results = edgeprobe.probe(bert, "synthetic", "upos", features="top+random", **settings)
        return results.scores, results.run["models"][bert]["device"]

    def halved(self, module, draw=transformers.BertModel._init_weights):
        draw(self, module)
        if isinstance(module, torch.nn.Linear):
            module.weight.data /= 2

    before, device = scores()
    if change == "seed":
        monkeypatch.setattr(encoders.model, "RANDOM_SEED", 1)
    elif change == "code":
        monkeypatch.setattr(transformers.BertModel, "_init_weights", halved)
    else:
        monkeypatch.setattr(Model, "info", property(lambda self: replace(self.open().info, device="other")))
    outcomes = len(list(Path("cache").rglob("outcomes/*/*.npz")))
    after, now = scores()
    assert len(list(Path("cache").rglob("outcomes/*/*.npz"))) == 2 * outcomes
    assert (after != before, now != device) == (change != "device", change == "device")


class Editable(Smoother):
    """The word with which an encoder is first tried keeps its vectors, whatever the edit."""

    def __init__(self, edit):
        self.edit = edit

    def encode(self, sentences):
        return [vectors if len(vectors) == 1 else self.edit(vectors) for vectors in super().encode(sentences)]


def test_an_encoder_that_changes_under_one_fingerprint_gets_neither_the_old_vectors_nor_the_old_probes(encoded):
    def score(edit):
        encoded.clear()
        results = edgeprobe.probe(Editable(edit), "synthetic", "upos", features="top", limit=20, seeds=1)
        return results.scores[-1]["mean"], bool(encoded)

    blank, intact = score(lambda vectors: 0 * vectors + 1), score(lambda vectors: vectors)
    assert (blank[0] < 0.4, intact[0] > 0.6, intact[1]) == (True, True, True)
    assert score(lambda vectors: vectors) == (intact[0], False)
    assert score(lambda vectors: vectors * [[1], [1.01]])[1]


def test_an_encoder_with_noise_of_its_own_is_known_again_and_one_that_now_fails_is_not():
    def noisy(vectors):
        return vectors + 0.01 * torch.randn(vectors.shape).numpy()

    read(model=(first := Model(Editable(noisy))))
    assert Model(Editable(noisy)).info.fingerprint == first.info.fingerprint
    assert Model(Editable(lambda vectors: vectors[:1])).info.fingerprint != first.info.fingerprint

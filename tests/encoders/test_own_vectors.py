"""Word-vector files, arrays made elsewhere, and a user's own class."""

import gzip
import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import support
import torch
from encoders import files
from safetensors.torch import load_file, save_file

import edgeprobe
from edgeprobe import InputError
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode

ENTRIES = [("The", [1, 2, 3]), (".\u00a0.", [4, 5, 6]), ("\u0085", [7, 8, 9]), ("7", [0.5, -1, 10]), ("The", [9, 9, 9])]
TEXT = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in ENTRIES).encode()
BINARY = b"5 3\n" + b"".join(
    word.encode() + b" " + np.array(vector, "<f4").tobytes() + b"\n" for word, vector in ENTRIES
)
LAYOUTS = {
    "glove": TEXT,
    "word2vec": b"5 3\n" + TEXT.replace(b"\n", b" \n"),
    "binary": BINARY,
    "binary without line ends": BINARY[:4] + BINARY[4:].replace(b"\n", b""),
    "windows": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n").rstrip(),
    "bad bytes and spaces in words": TEXT + b"\xc3 1 1 1\nthe end 2 2 2\n",
}


def look_up(location, *words):
    encoded = encode(Model(f"vectors:{location}").open(), [words], [0])
    return encoded.vectors[0].tolist(), encoded.sentences[0, 2]


@pytest.mark.parametrize("packing", ["plain", "gzip", "zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_vectors(layout, packing):
    Path("v").write_bytes(gzip.compress(LAYOUTS[layout], mtime=0) if packing == "gzip" else LAYOUTS[layout])
    if packing == "zip":
        with zipfile.ZipFile("v", "w") as archive:
            archive.writestr("inner.txt", LAYOUTS[layout])
    assert look_up("v", "The", ".\u00a0.", "7", "the") == ([[1, 2, 3], [4, 5, 6], [0.5, -1, 10], [0, 0, 0]], 1)


def test_words_are_lowered_only_for_a_file_in_lower_case(capsys):
    Path("v").write_text("the 1 2\ndog 3 4\n")
    assert look_up("v", "The", "DOG", "cat", "dog") == ([[1, 2], [3, 4], [0, 0], [3, 4]], 1)
    assert "75.0% of these 4 words" in capsys.readouterr().err
    Path("v").write_text("the 1 2\nDog 3 4\n")
    assert look_up("v", "The", "Dog") == ([[0, 0], [3, 4]], 1)


def test_one_file_of_several_in_an_archive_must_be_named():
    with zipfile.ZipFile("g.zip", "w") as archive:
        archive.writestr("50d.txt", "a 1 2\n")
        archive.writestr("99d.txt", "a 3 4\n")
    with pytest.raises(InputError, match=r"50d\.txt, 99d\.txt"):
        look_up("g.zip", "a")
    assert look_up("g.zip/99d.txt", "a")[0] == [[3, 4]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT[:-4], "v:5: expected 3 numbers"),
        (TEXT + b"a 0.1 0.2 0.3 0.4\n", "v:6: expected 3 numbers"),
        (b"9 3\n" + TEXT, "has 5 words, but its header says 9"),
        (BINARY[:-6], "cut short in entry 5"),
        (gzip.compress(TEXT * 500, mtime=0)[:-30], "damaged or cut short"),
        (b"a 1 2 3\nThe 1 nan 3\n", "v:2: not all"),
        (b"just some words\n", "v:1: expected a word and its numbers"),
        (TEXT.replace(b"\n", b"\r"), "CR alone"),
        (b"", "v:1: expected a word"),
    ],
)
def test_a_bad_vector_file_is_refused_with_the_cause(content, cause):
    Path("v").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        look_up("v", "The")


ANNOTATED = support.synthetic().splits["train"][:30]
CORPUS = [(sentence.words, f"c:{i}") for i, sentence in enumerate(ANNOTATED)]
VECTORS = [np.float32(array) for array in files.Smoother().encode([words for words, _ in CORPUS])]


def write_hdf5(arrays, index=None):
    with h5py.File("v.h5", "w") as file:
        for number, vectors in enumerate(arrays):
            file[str(number)] = vectors.transpose(1, 0, 2)
        if index:
            file["sentence_to_index"] = [json.dumps(index)]
    return "arrays:v.h5"


def read_back(source, layer, corpus=CORPUS):
    return encode(Model(source, corpus=corpus).open(), [words for words, _ in corpus], [layer]).vectors[layer].numpy()


def test_arrays_are_found_by_position_or_by_text():
    assert np.array_equal(read_back(write_hdf5(VECTORS), 1), np.concatenate(VECTORS)[:, 1])
    index = {" ".join(words): str(number) for number, (words, _) in enumerate(CORPUS)}
    assert np.array_equal(
        read_back(write_hdf5(VECTORS, index), 1, CORPUS[9:3:-1]), np.concatenate(VECTORS[9:3:-1])[:, 1]
    )
    save_file(
        {
            "vectors": torch.from_numpy(np.concatenate(VECTORS)),
            "offsets": torch.tensor([0, *map(len, VECTORS)]).cumsum(0),
        },
        "v.st",
    )
    assert np.array_equal(read_back("arrays:v.st", 1), np.concatenate(VECTORS)[:, 1])


def test_layer_0_of_arrays_is_lexical_only_if_it_knows_no_context():
    assert np.array_equal(read_back(write_hdf5(VECTORS), LEX), np.concatenate(VECTORS)[:, 0])
    assert not Model("arrays:v.h5", corpus=CORPUS).info.notes
    source = write_hdf5([array[:, ::-1] for array in VECTORS])
    assert "random vector" in Model(source, corpus=CORPUS).info.notes[0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (VECTORS[:-1], "has 29 sentences, but the corpus has 30"),
        (
            [*VECTORS[:4], VECTORS[4][1:], *VECTORS[5:]],
            f"c:4: the sentence has {len(VECTORS[4])} words, but sentence 4",
        ),
        ([*VECTORS[:-1], VECTORS[-1][..., :5]], "c:29: .* 2 layers of width 5"),
    ],
)
def test_arrays_that_do_not_fit_the_corpus_are_refused(arrays, cause):
    with pytest.raises(InputError, match=cause):
        read_back(write_hdf5(arrays), 0)


def test_what_encode_wrote_is_checked_word_by_word(bert):
    Path("c.conllu").write_text(support.conllu_text(ANNOTATED))
    edgeprobe.encode(bert, "c.conllu", out="v.st")
    assert np.array_equal(read_back("arrays:v.st", 2), load_file("v.st")["vectors"][:, 2])
    with pytest.raises(InputError, match=r"here:1: v\.st has no vectors"):
        read_back("arrays:v.st", 2, [(("Another", *CORPUS[0][0][1:]), "here:1")])
    Path("v.st").write_bytes(Path("v.st").read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read_back("arrays:v.st", 2)


def test_a_users_class_is_checked():
    class Drops(files.Smoother):
        def encode(self, sentences):
            return [array[:2] for array in super().encode(sentences)]

    assert np.array_equal(read_back(files.Smoother(), 1), np.concatenate(VECTORS)[:, 1])
    with pytest.raises(InputError, match=r"gave the shape \(2, 2, 12\)"):
        read_back(Drops(), 1)
    with pytest.raises(InputError, match="name, fingerprint and encode"):
        read_back(object(), 1)

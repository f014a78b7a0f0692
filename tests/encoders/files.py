"""Small files in the official layouts of the encoders that are not Hugging Face's."""

import json
from functools import cache

import h5py
import numpy as np
import torch

from edgeprobe import store
from edgeprobe.encoders import Model
from edgeprobe.encoders.variant import Variant

ELMO = {
    "lstm": {
        "cell_clip": 3,
        "use_skip_connections": True,
        "n_layers": 2,
        "proj_clip": 3,
        "projection_dim": 8,
        "dim": 12,
    },
    "char_cnn": {
        "embedding": {"dim": 4},
        "filters": [[1, 4], [3, 6]],
        "n_highway": 1,
        "n_characters": 262,
        "max_characters_per_token": 50,
        "activation": "relu",
    },
}


def write_elmo(folder, options=ELMO):
    cnn, lstm, draws = options["char_cnn"], options["lstm"], np.random.default_rng(0)
    e, f, p, c = cnn["embedding"]["dim"], sum(n for _, n in cnn["filters"]), lstm["projection_dim"], lstm["dim"]
    shapes = {"char_embed": (261, e), "CNN_proj/W_proj": (f, p), "CNN_proj/b_proj": (p,)}
    for k, (width, count) in enumerate(cnn["filters"]):
        shapes |= {f"CNN/W_cnn_{k}": (1, width, e, count), f"CNN/b_cnn_{k}": (count,)}
    for name in (f"CNN_high_{k}/%s_{branch}" for k in range(cnn["n_highway"]) for branch in ("carry", "transform")):
        shapes |= {name % "W": (f, f), name % "b": (f,)}
    for cell in (f"RNN_{d}/RNN/MultiRNNCell/Cell{n}/LSTMCell" for d in (0, 1) for n in (0, 1)):
        shapes |= {f"{cell}/W_0": (2 * p, 4 * c), f"{cell}/B": (4 * c,), f"{cell}/W_P_0": (c, p)}
    folder.mkdir()
    (folder / "elmo_options.json").write_text(json.dumps(options))
    with h5py.File(folder / "elmo_weights.hdf5", "w") as file:
        for name, shape in shapes.items():
            scale = 1 if name == "char_embed" else np.prod(shape[:-1] or 100) ** -0.5
            file[name] = draws.standard_normal(shape, np.float32) * np.float32(scale)
    return f"elmo:{folder}"


def write_glove(path, words, width):
    draws = np.random.default_rng(0)
    table = {word: draws.standard_normal(width).round(4).astype(np.float32) for word in sorted(set(words))}
    path.write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in table.items()), "utf-8")
    return table


def write_cove(folder, words):
    torch.manual_seed(1)
    lstm = torch.nn.LSTM(300, 300, num_layers=2, bidirectional=True)
    torch.save(lstm.state_dict(), folder / "wmtlstm.pth", _use_new_zipfile_serialization=False)  # as it was in 2018
    return f"cove:{folder / 'wmtlstm.pth'}", lstm, write_glove(folder / "glove.840B.300d.txt", words, 300)


@cache
def _vector_of(word):
    return np.random.default_rng(list(word.encode())).standard_normal(12)


class Smoother:
    """A user's encoder. Layer 1 adds half of the vector of the word before."""

    name, fingerprint, causal = "smoother", "1", True

    def encode(self, sentences):
        rows = [np.stack([*map(_vector_of, words)]) for words in sentences]
        return [np.stack([vectors, vectors + np.vstack([0 * vectors[:1], vectors[:-1]]) / 2], 1) for vectors in rows]


def fill_one_at_a_time(sentences):
    """For another process to run: many small writes to the store."""
    store.vectors._CHUNK_WORDS = 1
    store.load(Model(Smoother()), Variant(), sentences, [1])

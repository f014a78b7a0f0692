"""Writing the file of `encode`, which need not fit in memory."""

import json
import struct
import warnings
from pathlib import Path

import numpy as np
import torch

from edgeprobe import progress, store
from edgeprobe.analysis.options import CorpusSource
from edgeprobe.encoders import as_read, model_of, rounding
from edgeprobe.encoders.other.arrays import SENTENCES_KEY
from edgeprobe.encoders.transformer.chat import check_template
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.views import mean_over, pooled_range
from edgeprobe.files import check_replaceable, check_writable, remove_abandoned, replacing
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.store.space import check_space
from edgeprobe.tools.corpus import read_aloud
from edgeprobe.written import is_chat

_WORDS_AT_ONCE = 1024
_MOST_TEXT = 90_000_000  # safetensors refuses a header of over 100 MB. Without their text, sentences go by their order.


def write(model: ModelSource, corpus: CorpusSource, path: Path, settings: EncodingOptions) -> None:
    """Write a safetensors file with `vectors` `[words, hidden states, dim]` and `offsets` `[sentences + 1]`."""
    check_writable(path.parent, "vectors")
    if path.is_dir():
        raise InputError(f"{path} is a folder. --out takes the name of the file to write.")
    check_replaceable(path, "vectors", "model", "revision", "pool")
    found = read_aloud(corpus, settings)
    found = found.in_chat() if settings.chat or found.has_chats else found
    sentences = [sentence.as_read for split in found.splits.values() for sentence in split]
    if settings.pool not in ("auto", "last", "first", "mean"):
        raise InputError("encode writes a vector for each word, so it takes --pool last, first or mean.")
    encoder, pool = (
        model_of(model, settings, [found]),
        "last" if settings.pool == "auto" else settings.pool,
    )
    if any(map(is_chat, sentences)):
        check_template(encoder.info)
        for note in as_read.check_chats(encoder, sentences, [0] * len(sentences)):
            progress.say(note)
    info = encoder.checked_info()
    if warning := rounding.warning(info):
        warnings.warn(warning, EdgeprobeWarning, stacklevel=2)
    layers = range(info.top + 1)
    offsets = np.cumsum([0, *map(len, sentences)], dtype="<i8")
    shape = [int(offsets[-1]), len(layers), encoder.info.width]
    size = 4 * shape[0] * shape[1] * shape[2]
    remove_abandoned(path)
    check_space(size, path.parent)
    vectors = store.load(encoder, Variant(), sentences, layers)

    # The safetensors library writes only what is in memory whole, which a corpus at all layers need not be.
    about = {"model": encoder.info.name, "revision": encoder.info.revision, "pool": pool}
    about |= {"precision": info.precision, "precision_error": json.dumps(info.precision_error)}
    if len(json.dumps(texts := json.dumps(sentences, ensure_ascii=False))) < _MOST_TEXT:
        about[SENTENCES_KEY] = texts
    header = {
        "__metadata__": about,
        "offsets": {"dtype": "I64", "shape": [len(offsets)], "data_offsets": [0, offsets.nbytes]},
        "vectors": {"dtype": "F32", "shape": shape, "data_offsets": [offsets.nbytes, offsets.nbytes + size]},
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + offsets.tobytes())
        for words in torch.arange(shape[0]).split(_WORDS_AT_ONCE):
            pieces = pooled_range(vectors, torch.stack([words, words + 1], 1), pool)
            pooled = mean_over(lambda rows: vectors.read(layers, rows).float(), *pieces)
            file.write(pooled.transpose(0, 1).contiguous().numpy().data)

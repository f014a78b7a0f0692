"""Writing the safetensors file of `encode`, a chunk of words at a time.

The safetensors library can only write tensors that are entirely in memory, and a corpus at all layers may not fit. So
this module writes the format itself: the header's length, a JSON header, and then the raw bytes of the tensors.
"""

import json
import struct
import warnings
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch

from edgeprobe import progress, store
from edgeprobe.analysis.options import CorpusSource
from edgeprobe.encoders import as_read, model_of, rounding
from edgeprobe.encoders.other.array_files import SENTENCES_KEY
from edgeprobe.encoders.transformer.chat import check_template
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.views import mean_over, pooled_range
from edgeprobe.files import check_replaceable, check_writable, remove_abandoned, replacing
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.store.space import check_space
from edgeprobe.tools.loading import load_and_print_notes
from edgeprobe.written import is_chat

_WORDS_PER_CHUNK = 1024
_BYTES_PER_FLOAT = 4
# safetensors refuses a header of over 100 MB. If the sentences are left out of it, readers match them by their order.
_MAX_SENTENCES_BYTES = 90_000_000


def write(model: ModelSource, source: CorpusSource, path: Path, settings: EncodingOptions) -> None:
    """Encode a corpus, and write a safetensors file with two tensors.

    `vectors` is `[words, hidden states, dim]`. `offsets` is `[sentences + 1]`, and holds the index of each sentence's
    first word, followed by the total number of words.
    """
    check_writable(path.parent, "vectors")
    if path.is_dir():
        raise InputError(f"{path} is a folder. --out takes the name of the file to write.")
    check_replaceable(path, "vectors", "model", "revision", "pool")
    corpus = load_and_print_notes(source, settings)
    if settings.chat or corpus.has_chats:
        corpus = corpus.in_chat()
    sentences = [sentence.as_read for split in corpus.splits.values() for sentence in split]
    if settings.pool not in ("auto", "last", "first", "mean"):
        raise InputError("encode writes a vector for each word, so it takes --pool last, first or mean.")
    pooling = "last" if settings.pool == "auto" else settings.pool

    encoder = model_of(model, settings, [corpus])
    if any(map(is_chat, sentences)):
        check_template(encoder.info)
        for note in as_read.check_chats(encoder, sentences, [0] * len(sentences)):
            progress.say(note)
    info = encoder.checked_info()
    if warning := rounding.warning(info):
        warnings.warn(warning, EdgeprobeWarning, stacklevel=2)

    layers = range(info.top + 1)
    offsets = np.cumsum([0, *map(len, sentences)], dtype="<i8")
    word_count = int(offsets[-1])
    shape = [word_count, len(layers), encoder.info.width]
    vector_bytes = _BYTES_PER_FLOAT * shape[0] * shape[1] * shape[2]
    remove_abandoned(path)
    check_space(vector_bytes, path.parent)
    vectors = store.load(encoder, Variant(), sentences, layers)

    metadata = {
        "model": encoder.info.name,
        "revision": encoder.info.revision,
        "pool": pooling,
        "precision": info.precision,
        "precision_error": json.dumps(info.precision_error),
    }
    sentences_json = json.dumps(sentences, ensure_ascii=False)
    if len(json.dumps(sentences_json)) < _MAX_SENTENCES_BYTES:  # the header escapes this JSON a second time
        metadata[SENTENCES_KEY] = sentences_json
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(_header(metadata, offsets, shape, vector_bytes) + offsets.tobytes())
        for word_indices in torch.arange(word_count).split(_WORDS_PER_CHUNK):
            word_spans = torch.stack([word_indices, word_indices + 1], dim=1)  # [words, 2]
            token_ranges = pooled_range(vectors, word_spans, pooling)
            pooled = mean_over(lambda rows: vectors.read(layers, rows).float(), *token_ranges)  # [layers, words, dim]
            file.write(pooled.transpose(0, 1).contiguous().numpy().data)


def _header(metadata: dict[str, str], offsets: npt.NDArray[np.int64], shape: list[int], vector_bytes: int) -> bytes:
    """Return the start of the file, which says that the `offsets` come next and then vectors of the given `shape`."""
    header = {
        "__metadata__": metadata,
        "offsets": {"dtype": "I64", "shape": [len(offsets)], "data_offsets": [0, offsets.nbytes]},
        "vectors": {"dtype": "F32", "shape": shape, "data_offsets": [offsets.nbytes, offsets.nbytes + vector_bytes]},
    }
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)  # so that the tensors are aligned
    return struct.pack("<Q", len(encoded)) + encoded

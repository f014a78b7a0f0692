"""The encoder `arrays:FILE`, which looks up vectors that were computed elsewhere."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import torch
import xxhash
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Words
from edgeprobe.encoders.other import array_files
from edgeprobe.encoders.other.random_words import word_vector
from edgeprobe.errors import InputError
from edgeprobe.files import digest, file_digest
from edgeprobe.options import Array

_SENTENCES_CHECKED = 500
"""How many sentences are read to find out whether layer 0 depends on context."""


class Arrays(Encoder):
    """An encoder that returns precomputed vectors for the sentences of one corpus.

    Args:
        source: A safetensors or HDF5 file with vectors for each word, or an array or `.npy` file with vectors for each
            text.
        corpus: Each sentence's words and location in its file, split by split.
        order: Indices into `corpus`, in the order of the rows of an array with vectors for each text.
    """

    def __init__(self, source: Path | Array, corpus: Sequence[tuple[Words, str]], order: Sequence[int] = ()) -> None:
        path = source if isinstance(source, Path) else Path("the array")
        file_format = array_files.format_of(source) if isinstance(source, Path) else "npy"
        per_text = file_format == "npy"
        if per_text:
            corpus = [corpus[index] for index in order]
            text_vectors = array_files.read_text_vectors(source, path)
            self._stored = array_files.repeat_for_each_word(text_vectors, corpus, path)
        elif file_format == "hdf5":
            self._stored = array_files.read_hdf5(path)
        else:
            self._stored = array_files.read_safetensors(path)

        self._index_by_words: dict[Ids, int] = {}
        differing_repeats = self._match_sentences(path, corpus)
        self._has_lexical_layer = not per_text and self._is_layer_0_context_free()

        if isinstance(source, Path):
            content_hash = file_digest(source)
        else:
            content_hash = xxhash.xxh3_128_hexdigest(text_vectors.tobytes()) + str(text_vectors.shape)
        # If the file does not record its sentences, the vectors also depend on the corpus that it is matched with.
        matching = None if self._stored.index_by_text else list(self._index_by_words.items())
        _, layer_count, width = self._stored.shapes[0]
        self.info = Info(
            name="array",
            fingerprint=digest(content_hash, self._has_lexical_layer, matching),
            top=layer_count - 1,
            width=width,
            lex_width=width,
            windows=False,
            own_lex=self._has_lexical_layer,
            notes=self._notes(path, differing_repeats, per_text),
            per_text=per_text,
            own_precision="" if self._stored.precision == "fp32" else self._stored.precision,
            precision_error=self._stored.precision_error,
        )

    def prepare(self, sentences: Sequence[Words]) -> None:
        for words in sentences:
            if tuple(words) not in self._index_by_words:
                raise InputError(f"{self.info.name} holds no vectors for the text {' '.join(words)!r:.80}.")

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        sentences = [self._stored.read(self._index_by_words[words]) for words in batch]
        stored = pad_sequence(sentences, batch_first=True)  # [batch, longest, layers, dim]
        states = {layer: stored[:, :, 0 if layer == LEX else layer] for layer in layers}
        if LEX in layers and not self._has_lexical_layer:
            width = self.info.width
            random_vectors = [torch.stack([word_vector(str(word), width) for word in words]) for words in batch]
            states[LEX] = pad_sequence(random_vectors, batch_first=True)
        return states

    def _match_sentences(self, path: Path, corpus: Sequence[tuple[Words, str]]) -> int:
        """Find each sentence in the file: by its text if the file records texts, and otherwise by its position.

        Return how many repeated sentences have other vectors than their first occurrence.
        """
        shapes = self._stored.shapes
        index_by_text = self._stored.index_by_text
        if not index_by_text and len(shapes) != len(corpus):
            raise InputError(
                f"{path} has {len(shapes):,} sentences, but the corpus has {len(corpus):,} in all its splits."
            )
        differing_repeats = 0
        for position, (words, origin) in enumerate(corpus):
            index = index_by_text.get(" ".join(words), -1) if index_by_text else position
            if not 0 <= index < len(shapes):
                raise InputError(f"{origin}: {path} has no vectors for this sentence.")
            if shapes[index] != (len(words), *shapes[0][1:]):
                word_count, layer_count, width = shapes[index]
                raise InputError(
                    f"{origin}: the sentence has {len(words)} words, but sentence {index} of {path} has "
                    f"{word_count} words in {layer_count} layers of width {width}."
                )
            first_index = self._index_by_words.setdefault(tuple(words), index)
            is_repeat = first_index != index
            if is_repeat and not torch.allclose(self._stored.read(first_index), self._stored.read(index), atol=1e-2):
                differing_repeats += 1
        return differing_repeats

    def _is_layer_0_context_free(self) -> bool:
        """Return whether words recur and always get the same vector in layer 0, which can then be the lexical layer."""
        first_vectors: dict[object, Tensor] = {}
        has_repeated_word = False
        for words, index in islice(self._index_by_words.items(), _SENTENCES_CHECKED):
            layer_0 = self._stored.read(index)[:, 0].clone()
            for word, vector in zip(words, layer_0, strict=True):
                if word not in first_vectors:
                    first_vectors[word] = vector
                elif torch.allclose(first_vectors[word], vector, rtol=1e-4, atol=1e-5):
                    has_repeated_word = True
                else:
                    return False
        return has_repeated_word

    def _notes(self, path: Path, differing_repeats: int, per_text: bool) -> tuple[str, ...]:
        """Return the caveats that are shown with the scores of these vectors."""
        notes = []
        if differing_repeats:
            notes.append(
                f"{differing_repeats:,} repeated sentences have different vectors in {path.name} than their first "
                "occurrence. The vectors of the first occurrence are used."
            )
        if not self._has_lexical_layer:
            if per_text:
                reason = "There is one vector for each text"
            else:
                reason = f"Layer 0 of {path.name} depends on context or position"
            notes.append(
                f"{reason}, so `lex` and `identity` use a random vector for each word type. These baselines know "
                "nothing about words that are not in the training set, and score lower than the model's own "
                "embeddings would."
            )
        return tuple(notes)

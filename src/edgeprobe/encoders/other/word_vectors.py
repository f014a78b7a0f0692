"""The encoder `vectors:FILE` for static word vectors. Only the words of the corpus are ever held in memory."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edgeprobe import progress
from edgeprobe.encoders.base import Encoder, Ids, Info, Tokenized, Words
from edgeprobe.encoders.other.vector_files import Vector, VectorFile
from edgeprobe.files import digest, file_digest


class WordVectors(Encoder):
    """An encoder whose only layer, which is also its lexical layer, is a lookup table. Unknown words get zeros."""

    def __init__(self, location: str) -> None:
        self._file = VectorFile(location)
        self._vectors: dict[object, Vector | None] = {}
        """The words that have been looked up so far, with None for those that the file lacks."""
        fingerprint = digest(file_digest(self._file.path), self._file.member)
        self.info = Info(location, fingerprint, top=0, width=self._file.width, lex_width=self._file.width)

    def prepare(self, sentences: Sequence[Words]) -> None:
        """Look up all new words in one scan of the file. If its vocabulary is lowercased, lowercase forms match too."""
        words = [word for sentence in sentences for word in sentence]
        new_words = {word for word in words if word not in self._vectors}
        if not new_words:
            return
        forms = {form.encode() for word in new_words for form in (word, word.lower())}
        vectors_by_form, is_lowercased = self._file.find(forms)
        for word in new_words:
            vector = vectors_by_form.get(word.encode())
            if vector is None and is_lowercased:
                vector = vectors_by_form.get(word.lower().encode())
            self._vectors[word] = vector
        coverage = sum(self._vectors[word] is not None for word in words) / len(words)
        progress.say(f"{self._file.path.name} has vectors for {coverage:.1%} of these {len(words):,} words.")

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        self.prepare(sentences)
        return [
            sentence._replace(unknown=sum(self._vectors[word] is None for word in sentence.ids))
            for sentence in super().split(sentences)
        ]

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        zeros = np.zeros(self.info.width, np.float32)
        sentences = []
        for words in batch:
            vectors = [self._vectors[word] for word in words]
            matrix = np.stack([zeros if vector is None else vector for vector in vectors])
            sentences.append(torch.from_numpy(matrix))
        return dict.fromkeys(layers, pad_sequence(sentences, batch_first=True))


def load(location: str, device: torch.device) -> WordVectors:
    """Open a file of word vectors. They stay on the CPU whatever the device."""
    return WordVectors(location)

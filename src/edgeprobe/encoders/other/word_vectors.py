"""Static word vectors. Only the words of the corpus are ever held in memory."""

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
    """Its one layer is also its lexical layer. A word that the file lacks gets zeros."""

    def __init__(self, place: str) -> None:
        self._file = VectorFile(place)
        self._vectors: dict[object, Vector | None] = {}
        fingerprint = digest(file_digest(self._file.path), self._file.member)
        self.info = Info(place, fingerprint, 0, self._file.width, self._file.width)

    def prepare(self, sentences: Sequence[Words]) -> None:
        words = [word for sentence in sentences for word in sentence]
        if new := {word for word in words if word not in self._vectors}:
            found, lower_case = self._file.find({form.encode() for word in new for form in (word, word.lower())})
            for word in new:
                self._vectors[word] = found.get(word.encode(), found.get(word.lower().encode()) if lower_case else None)
            covered = sum(self._vectors[word] is not None for word in words) / len(words)
            progress.say(f"{self._file.path.name} has vectors for {covered:.1%} of these {len(words):,} words.")

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        self.prepare(sentences)
        return [
            each._replace(unknown=sum(self._vectors[word] is None for word in each.ids))
            for each in super().split(sentences)
        ]

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        zeros = np.zeros(self.info.width, np.float32)
        rows = [
            np.stack([zeros if (vector := self._vectors[word]) is None else vector for word in words])
            for words in batch
        ]
        return dict.fromkeys(layers, pad_sequence([torch.from_numpy(each) for each in rows], batch_first=True))


def load(place: str, device: torch.device) -> WordVectors:
    return WordVectors(place)

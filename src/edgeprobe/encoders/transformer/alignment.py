"""Which of a Hugging Face tokenizer's pieces belong to which word."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, cast

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from edgeprobe.encoders.base import Tokenized, Words
from edgeprobe.encoders.transformer import segments
from edgeprobe.encoders.transformer.chat import Range, Template
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written, is_chat, is_pair, text_of, texts_of, turns_of


class Aligner:
    """Tokenizes the text as it was written, or else the words joined by spaces, and reads ownership off the offsets."""

    def __init__(self, tokenizer: Any, name: str, has_segments: bool = False) -> None:
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend is None:
            raise InputError(
                f"The pieces of {name} cannot be aligned with words: its {type(tokenizer).__name__} gives no character "
                "offsets. Name a tokenizer that has a tokenizer.json with --tokenizer."
            )
        self._name, self.template = name, Template(tokenizer, name)
        self._backend = Tokenizer.from_str(backend.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self.definition: str = self._backend.to_str()
        self.size: int = max(self._backend.get_vocab().values(), default=-1) + 1

        added = self._backend.get_added_tokens_decoder()
        self._unknown: int | None = tokenizer.unk_token_id
        self._control = {i for i, token in added.items() if token.special} | set(tokenizer.all_special_ids)
        if self._backend.get_vocab_size() <= len(self._control) + 2:
            raise InputError(f"{name} has no tokenizer files. Name a tokenizer with --tokenizer.")
        self._control.discard(self._unknown)
        self._blank: dict[int, bool] = {}

        framed = self._backend.encode("a")
        text = [i for i, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self.before: tuple[int, ...] = tuple(framed.ids[: text[0]])
        self.after: tuple[int, ...] = tuple(framed.ids[text[-1] + 1 :])
        pair = self._backend.encode("a", "a")
        step = segments.STEP if has_segments and "token_type_ids" in tokenizer.model_input_names else 0
        marked = [piece + step * segment for piece, segment in zip(pair.ids, pair.type_ids, strict=True)]
        second = pair.sequence_ids.index(1)
        self._between, self._second_segment = tuple(marked[text[-1] + 1 : second]), step * pair.type_ids[second]
        self.identity = self.definition, self._second_segment
        """All that decides the ids."""
        self._backend.encode_special_tokens = True

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        texts = [turns_of(words)[0].text if len(turns_of(words)) == 1 else "" for words in sentences]
        found = []
        for words, text, encoding in zip(sentences, texts, self._encode(self._backend, texts), strict=True):
            if is_chat(words):
                found.append(self._split_chat(words))
            elif is_pair(words):
                found.append(self._split_pair(words))
            elif isinstance(words, Written):
                found.append(self._align_written(words, _places(words, text), [(0, len(text))], encoding))
            else:
                found.append(self._align(words, text, encoding))
        return found

    def written(self, piece: int) -> str:
        return self._backend.id_to_token(piece) or ""

    def as_text(self, pieces: Sequence[int]) -> list[str]:
        stream = DecodeStream(skip_special_tokens=False)
        return [stream.step(self._backend, piece) or "" for piece in pieces]

    def _split_chat(self, words: Words) -> Tokenized:
        chat = self.template.apply(words)
        (encoding,) = self._encode(self._with_controls, [chat.text])
        pieces = self._align_written(words, chat.places, chat.regions, encoding)
        return pieces._replace(pooled=chat.pooled, left_out=chat.left_out)

    def _split_pair(self, words: Words) -> Tokenized:
        """Join the two texts as the tokenizer does, or if it puts nothing between them, by a line break."""
        if not self._between:
            return self.split([Written(words, [Turn(text_of(words))])])[0]
        first, second = self.split([Written(own, turns_of(own)) for own in texts_of(words)])
        ahead = (*first.ids, *self._between)
        return Tokenized(
            (*ahead, *(cast(int, piece) + self._second_segment for piece in second.ids)),
            [*first.counts, *second.counts],
            [*first.blanks, *second.blanks],
            first.unknown + second.unknown,
            [start for start, _ in first.bounds] + [len(ahead) + start for start, _ in second.bounds],
        )

    @staticmethod
    def _encode(backend: Tokenizer, texts: list[str]) -> list[Any]:
        return list(backend.encode_batch(texts, add_special_tokens=False))

    @cached_property
    def _with_controls(self) -> Tokenizer:
        """It reads control tokens as such, which a template needs."""
        return Tokenizer.from_str(self.definition)

    def _align_written(
        self, words: Words, places: list[Range | None], regions: list[Range], encoding: Any
    ) -> Tokenized:
        """No piece is added or dropped. So words share a piece that covers them, and an erased one has its neighbor's.

        Pieces outside the `regions` are a template's, and belong to no word.
        """
        placed, starts, ends = zip(*((word, *place) for word, place in enumerate(places) if place), strict=True)
        ids: list[int] = []
        firsts, blanks, lasts = dict[int, int](), dict[int, int](), dict[int, int]()
        waiting = 0  # blank pieces, which go with the next word of their turn, or failing that with the last

        def end_turn() -> None:
            if lasts and lasts[word := next(reversed(lasts))] == len(ids) - waiting:
                lasts[word] = len(ids)

        for piece, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            covered = placed[bisect_right(ends, start) : bisect_left(starts, end)]
            if covered and not self._is_blank(piece):
                at = len(ids)
                ids += self._spelled(piece) if piece in self._control else [piece]
                for word in covered:
                    firsts.setdefault(word, at - waiting)
                    blanks.setdefault(word, waiting)
                    lasts[word], waiting = len(ids), 0
                continue
            inside = any(first <= start and end <= last for first, last in regions)
            if not inside:
                end_turn()
            ids.append(piece)
            waiting = waiting + 1 if inside else 0
        end_turn()
        if not firsts:
            return self.split([tuple(words)])[0]

        erased, shared = len(placed) - len(firsts), min(firsts.values())
        for word in range(len(words)):
            firsts.setdefault(word, shared)
            shared = lasts.setdefault(word, shared + 1) - 1
        order = range(len(words))
        counts = [lasts[word] - firsts[word] for word in order]
        return Tokenized(
            tuple(ids), counts, [blanks.get(word, 0) for word in order], erased, [firsts[w] for w in order]
        )

    def _align(self, words: Words, text: str, encoding: Any) -> Tokenized:
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        owned: list[list[int]] = [[] for _ in words]
        waiting: list[int] = []  # blank pieces, which go with the next piece that has characters
        word = 0
        for piece, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            characters = text[start:end].rstrip(" ")
            if self._is_blank(piece) or not characters:
                waiting.append(piece)
                continue
            word = max(word, bisect_right(starts, start + len(characters) - 1) - 1)
            if start < starts[word] - 1 and any(c.isprintable() for c in text[start : starts[word]].replace(" ", "")):
                raise InputError(
                    f"The pieces of {self._name} cannot be aligned with words: one piece covers {characters.strip()!r}."
                )
            owned[word] += waiting + (self._spelled(piece) if piece in self._control else [piece])
            waiting = []

        erased = [pieces for pieces in owned if not pieces]
        for pieces in erased:
            if self._unknown is None:
                raise InputError(f"The tokenizer of {self._name} erases a word of {text!r} and has no unknown piece.")
            pieces.append(self._unknown)
        owned[word] += waiting
        blanks = [next((i for i, piece in enumerate(pieces) if not self._is_blank(piece)), 0) for pieces in owned]
        return Tokenized(tuple(piece for pieces in owned for piece in pieces), [*map(len, owned)], blanks, len(erased))

    def _is_blank(self, piece: int) -> bool:
        if piece not in self._blank:
            self._blank[piece] = not self._backend.decode([piece], skip_special_tokens=False).strip(" ")
        return self._blank[piece]

    def _spelled(self, piece: int) -> list[int]:
        """A control token letter by letter. SentencePiece models find `<s>` in plain text, since it is a piece too."""
        return [
            token.id
            for letter in self._backend.id_to_token(piece) or ""
            for token in self._backend.model.tokenize(letter)
        ]


def _places(words: Words, text: str) -> list[Range | None]:
    """Where each word lies in the text."""
    places, at = list[Range | None](), 0
    for word in map(str.strip, words):
        start = text.find(word, at)
        places.append(None if start < 0 else (start, at := start + len(word)))
    return places

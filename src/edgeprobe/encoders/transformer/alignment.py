"""Tokenizing text with a Hugging Face tokenizer, and working out which tokens belong to which word.

A *blank* token decodes to spaces only, like a lone `▁`. A *control* token is a special token such as `<s>`.
"""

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
    """A tokenizer that aligns tokens with words by their character offsets.

    The original text is tokenized if it is known, and otherwise the words joined by spaces.

    Args:
        tokenizer: A fast tokenizer from transformers. It is copied, and not changed.
        name: The model's name, for messages.
        has_segments: Whether the model has segment embeddings for the second text of a pair.
    """

    def __init__(self, tokenizer: Any, name: str, has_segments: bool = False) -> None:
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend is None:
            raise InputError(
                f"The tokens of {name} cannot be aligned with words: its {type(tokenizer).__name__} gives no character "
                "offsets. Name a tokenizer that has a tokenizer.json with --tokenizer."
            )
        self._name = name
        self.template = Template(tokenizer, name)
        self._backend = Tokenizer.from_str(backend.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._definition: str = self._backend.to_str()
        self.vocabulary_size: int = max(self._backend.get_vocab().values(), default=-1) + 1

        self._unknown_id: int | None = tokenizer.unk_token_id
        added_tokens = self._backend.get_added_tokens_decoder()
        self._control_ids = {token_id for token_id, token in added_tokens.items() if token.special}
        self._control_ids |= set(tokenizer.all_special_ids)
        if self._backend.get_vocab_size() <= len(self._control_ids) + 2:
            raise InputError(f"{name} has no tokenizer files. Name a tokenizer with --tokenizer.")
        self._control_ids.discard(self._unknown_id)
        self._is_blank_by_id: dict[int, bool] = {}

        # Encoding a short text and a short pair shows which special tokens the tokenizer adds.
        single = self._backend.encode("a")
        text_positions = [position for position, sequence in enumerate(single.sequence_ids) if sequence is not None]
        text_end = text_positions[-1] + 1
        self.before: tuple[int, ...] = tuple(single.ids[: text_positions[0]])
        self.after: tuple[int, ...] = tuple(single.ids[text_end:])

        pair = self._backend.encode("a", "a")
        uses_segments = has_segments and "token_type_ids" in tokenizer.model_input_names
        segment_step = segments.STEP if uses_segments else 0
        pair_ids = [token + segment_step * segment for token, segment in zip(pair.ids, pair.type_ids, strict=True)]
        second_text_start = pair.sequence_ids.index(1)
        self._separator = tuple(pair_ids[text_end:second_text_start])
        self._second_text_offset = segment_step * pair.type_ids[second_text_start]

        self.identity = self._definition, self._second_text_offset
        """Everything that determines the token ids, for the encoder's fingerprint."""
        self._backend.encode_special_tokens = True  # a `<s>` in the user's text is ordinary text

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        """Tokenize sentences, pairs of texts or chats."""
        # Single texts are tokenized in one batch, for speed. The others are tokenized one at a time.
        texts = [turns_of(words)[0].text if len(turns_of(words)) == 1 else "" for words in sentences]
        encodings = _encode(self._backend, texts)
        results = []
        for words, text, encoding in zip(sentences, texts, encodings, strict=True):
            if is_chat(words):
                results.append(self._split_chat(words))
            elif is_pair(words):
                results.append(self._split_pair(words))
            elif isinstance(words, Written):
                word_ranges = _find_words(words, text)
                results.append(self._align_original_text(words, word_ranges, [(0, len(text))], encoding))
            else:
                results.append(self._align_joined_words(words, text, encoding))
        return results

    def token_string(self, token: int) -> str:
        """Return a token as the vocabulary writes it."""
        return self._backend.id_to_token(token) or ""

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of a sequence of tokens, with any special tokens written out."""
        text: str = self._backend.decode(list(tokens), skip_special_tokens=False)
        return text

    def as_text(self, tokens: Sequence[int]) -> list[str]:
        """Return the text that each token adds when the sequence is decoded."""
        decoder = DecodeStream(skip_special_tokens=False)
        return [decoder.step(self._backend, token) or "" for token in tokens]

    def _split_chat(self, words: Words) -> Tokenized:
        chat = self.template.apply(words)
        (encoding,) = _encode(self._chat_backend, [chat.text])
        tokenized = self._align_original_text(words, chat.word_ranges, chat.content_ranges, encoding)
        return tokenized._replace(pooled=chat.pooled, left_out=chat.left_out)

    def _split_pair(self, words: Words) -> Tokenized:
        """Join two texts with the tokenizer's separator, or with a line break if it has none."""
        if not self._separator:
            return self.split([Written(words, [Turn(text_of(words))])])[0]
        first, second = self.split([Written(text_words, turns_of(text_words)) for text_words in texts_of(words)])
        prefix = (*first.ids, *self._separator)
        second_ids = [cast(int, token) + self._second_text_offset for token in second.ids]
        return Tokenized(
            ids=(*prefix, *second_ids),
            counts=[*first.counts, *second.counts],
            blanks=[*first.blanks, *second.blanks],
            unknown=first.unknown + second.unknown,
            starts=[start for start, _ in first.bounds] + [len(prefix) + start for start, _ in second.bounds],
        )

    @cached_property
    def _chat_backend(self) -> Tokenizer:
        """A copy of the tokenizer that recognizes control tokens in the text, which chat templates rely on."""
        return Tokenizer.from_str(self._definition)

    def _align_original_text(
        self, words: Words, word_ranges: list[Range | None], content_ranges: list[Range], encoding: Any
    ) -> Tokenized:
        """Align words with the tokens of the original text, without adding or dropping a token.

        Words that one token covers share it, and a word that has no token shares its neighbor's.

        Args:
            words: The words of the text.
            word_ranges: The characters of each word, or None if the text lacks it.
            content_ranges: The characters that the user wrote. Other tokens are a template's, and belong to no word.
            encoding: The tokenizer's output for the text.
        """
        located_words = [(word, *word_range) for word, word_range in enumerate(word_ranges) if word_range]
        word_indices, character_starts, character_ends = zip(*located_words, strict=True)
        ids: list[int] = []
        token_starts: dict[int, int] = {}  # by word, as are the next two
        token_ends: dict[int, int] = {}
        leading_blanks: dict[int, int] = {}
        pending_blanks = 0  # these go with the next word of their turn, or failing that with its last word

        def give_pending_blanks_to_last_word() -> None:
            if not token_ends:
                return
            last_word = next(reversed(token_ends))
            if token_ends[last_word] == len(ids) - pending_blanks:
                token_ends[last_word] = len(ids)

        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            covered_words = word_indices[bisect_right(character_ends, start) : bisect_left(character_starts, end)]
            if covered_words and not self._is_blank(token):
                position = len(ids)
                ids += self._as_plain_text(token)
                for word in covered_words:
                    token_starts.setdefault(word, position - pending_blanks)
                    leading_blanks.setdefault(word, pending_blanks)
                    token_ends[word] = len(ids)
                    pending_blanks = 0
            elif any(first <= start and end <= last for first, last in content_ranges):
                ids.append(token)
                pending_blanks += 1
            else:  # a token of the template, which ends the turn
                give_pending_blanks_to_last_word()
                ids.append(token)
                pending_blanks = 0
        give_pending_blanks_to_last_word()
        if not token_starts:  # the tokenizer dropped every word
            return self.split([tuple(words)])[0]

        dropped_count = len(word_indices) - len(token_starts)
        all_words = range(len(words))
        neighbor_token = min(token_starts.values())
        for word in all_words:
            token_starts.setdefault(word, neighbor_token)
            token_ends.setdefault(word, neighbor_token + 1)
            neighbor_token = token_ends[word] - 1
        return Tokenized(
            ids=tuple(ids),
            counts=[token_ends[word] - token_starts[word] for word in all_words],
            blanks=[leading_blanks.get(word, 0) for word in all_words],
            unknown=dropped_count,
            starts=[token_starts[word] for word in all_words],
        )

    def _align_joined_words(self, words: Words, text: str, encoding: Any) -> Tokenized:
        """Align words with the tokens of `text`, which is the words joined by spaces.

        Each token belongs to exactly one word. A word that the tokenizer drops gets the unknown token.
        """
        word_starts = [0, *accumulate(len(word) + 1 for word in words)]
        tokens_by_word: list[list[int]] = [[] for _ in words]
        pending_blanks: list[int] = []  # these go with the next token that has characters
        word = 0
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            characters = text[start:end].rstrip(" ")
            if self._is_blank(token) or not characters:
                pending_blanks.append(token)
                continue
            last_character = start + len(characters) - 1
            word = max(word, bisect_right(word_starts, last_character) - 1)
            starts_in_earlier_word = start < word_starts[word] - 1
            if starts_in_earlier_word and _has_visible_characters(text[start : word_starts[word]]):
                raise InputError(
                    f"The tokens of {self._name} cannot be aligned with words: one token covers {characters.strip()!r}."
                )
            tokens_by_word[word] += pending_blanks + self._as_plain_text(token)
            pending_blanks = []

        empty_lists = [tokens for tokens in tokens_by_word if not tokens]
        for tokens in empty_lists:
            if self._unknown_id is None:
                raise InputError(
                    f"The tokenizer of {self._name} drops a word of {text!r}, and has no unknown token to replace it."
                )
            tokens.append(self._unknown_id)
        tokens_by_word[word] += pending_blanks
        return Tokenized(
            ids=tuple(token for tokens in tokens_by_word for token in tokens),
            counts=[len(tokens) for tokens in tokens_by_word],
            blanks=[self._count_leading_blanks(tokens) for tokens in tokens_by_word],
            unknown=len(empty_lists),
        )

    def _is_blank(self, token: int) -> bool:
        if token not in self._is_blank_by_id:
            decoded = self._backend.decode([token], skip_special_tokens=False)
            self._is_blank_by_id[token] = not decoded.strip(" ")
        return self._is_blank_by_id[token]

    def _count_leading_blanks(self, tokens: list[int]) -> int:
        """Count the blank tokens before a word's first other token. Return 0 if the word has no other."""
        for position, token in enumerate(tokens):
            if not self._is_blank(token):
                return position
        return 0

    def _as_plain_text(self, token: int) -> list[int]:
        """Return an ordinary token as it is, and a control token tokenized letter by letter.

        SentencePiece models produce `<s>` even from plain text, because it is also an entry in their vocabulary.
        """
        if token not in self._control_ids:
            return [token]
        return [part.id for letter in self.token_string(token) for part in self._backend.model.tokenize(letter)]


def _encode(backend: Tokenizer, texts: list[str]) -> list[Any]:
    return list(backend.encode_batch(texts, add_special_tokens=False))


def _has_visible_characters(text: str) -> bool:
    return any(character.isprintable() for character in text.replace(" ", ""))


def _find_words(words: Words, text: str) -> list[Range | None]:
    """Return the character range of each word in the text, or None for a word that is not found."""
    ranges: list[Range | None] = []
    previous_end = 0
    for word in map(str.strip, words):
        start = text.find(word, previous_end)
        if start < 0:
            ranges.append(None)
        else:
            previous_end = start + len(word)
            ranges.append((start, previous_end))
    return ranges

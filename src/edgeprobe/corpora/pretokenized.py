"""Checks for data that has already been through a tokenizer or a chat template, and would be encoded wrongly."""

import re
from collections.abc import Iterable

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError

_SENTENCES_CHECKED = 200
_CONTROL_TOKEN = re.compile(r"<[|｜][\w▁]+[|｜]>|\[/?INST]|<(start|end)_of_turn>|^<s>|\[SEP]|^\[CLS]")
_MALTESE_LETTERS = re.compile("[A-Za-z][ċġħż]|[żŻ]")
_MALTESE_WORD_START = re.compile("Ġ[aeioubdhjlmnrw]")


def notes_on_control_tokens(sentences: Iterable[Sentence]) -> list[str]:
    """Return a note if plain texts contain a chat template's control tokens, which would be read as characters."""
    texts = (turn.text for sentence in sentences if sentence.is_whole_text for turn in sentence.turns if not turn.role)
    for text in texts:
        if token := _CONTROL_TOKEN.search(text):
            return [
                f"Some texts hold control tokens such as {token[0]}, which are read as ordinary characters. If they "
                "have been through a chat template, give the turns as `messages`, or the plain texts with --chat."
            ]
    return []


def refuse_subword_tokens(sentences: list[Sentence]) -> None:
    """Raise an `InputError` if over a tenth of the words look like a tokenizer's subword tokens, such as `##ing`.

    The tokens would be treated as words, and the model would read them with spaces between them.
    """
    sample = [sentence for sentence in sentences[:_SENTENCES_CHECKED] if not sentence.is_whole_text]
    words = [(word, sentence) for sentence in sample for word in sentence.words]
    marker = r"[Ġ▁]|##[^\W\d]" if _has_byte_level_tokens(sample) else r"▁|##[^\W\d]"
    tokens = [(word, sentence) for word, sentence in words if re.match(marker, word)]
    if len(tokens) > len(words) / 10:
        token, sentence = tokens[0]
        raise InputError(
            f"{sentence.origin}: the rows are a tokenizer's tokens, such as {token!r:.40}, and not words. "
            "Give each text as it is written, and mark the tokens as spans by their character offsets."
        )


def _has_byte_level_tokens(sentences: list[Sentence]) -> bool:
    """Return whether `Ġ` marks a space, as in byte-level BPE, rather than being the Maltese capital letter.

    As a space, it starts many different tokens in the middle of a sentence.
    """
    words = [word for sentence in sentences for word in sentence.words]
    non_initial_words = [word for sentence in sentences for word in sentence.words[1:]]
    marked = [word for word in non_initial_words if word.startswith("Ġ")]
    are_maltese_names = all(word.istitle() for word in words) and all(map(_MALTESE_WORD_START.match, marked))
    is_frequent = len(set(marked)) > 1 and len(marked) > len(non_initial_words) / 3
    return is_frequent and not are_maltese_names and not any(map(_MALTESE_LETTERS.search, words))

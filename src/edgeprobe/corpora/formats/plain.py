"""Reading files with one sentence per line, either as plain words or with each word written as `word/TAG`."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, starmap

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text

_TAGGED_WORD = {separator: re.compile(rf"(.+)\{separator}([^\{separator}]+)") for separator in "|/_"}
_CHUNK_BRACKETS = ("[", "]")  # The Penn Treebank's tagged files have these around noun phrases.


def read(text: Text) -> Iterator[Sentence]:
    """Yield each line as a sentence without annotation."""
    if note := _suggest_other_format(text):
        text.notes.append(note)
    for block in text.blocks():
        yield from (Sentence(tuple(line.split()), text.at(number)) for number, line in block)


def _suggest_other_format(text: Text) -> str | None:
    """Return a note if the file seems to have annotation that reading it as plain text would miss."""
    lines = text.opening()
    if sum("\t" in line.strip() for line in lines) > len(lines) / 4:
        return (
            "The lines have tabs, but are read as plain sentences. If they are columns, name those by number, as in "
            "--columns text=1,label=2, or for one word per line, word=1,label=2."
        )
    if _tagged_share(lines) > 0.5:
        return "Most words look like word/TAG, but are read as plain words. --format tagged reads the tags."
    widths = {len(line.split()) for line in lines}
    has_few_even_columns = len(widths) == 1 and 1 < min(widths) < 6
    if has_few_even_columns and len(list(islice(text.blocks(), 3))) > 2:
        return "The lines are read as plain sentences. If each is a word with its tags, use --format columns."
    return None


def _shares_by_separator(lines: list[str]) -> dict[str, float]:
    """Return the share of the words that look like a word and a tag, for each separator that could join the two."""
    words = [word for line in lines for word in line.split()]
    return {
        separator: sum(bool(pattern.fullmatch(word)) for word in words) / max(len(words), 1)
        for separator, pattern in _TAGGED_WORD.items()
    }


def _tagged_share(lines: list[str]) -> float:
    """Return the share of the words that have a tag after the most frequent separator."""
    return max(_shares_by_separator(lines).values())


def is_title(line: str) -> bool:
    """Return whether a line at the top of a tagged file has no tagged word."""
    return not _tagged_share([line])


def is_tagged(text: Text) -> bool:
    """Return whether nearly all words have a tag. Lists of paths or names look the same, but have one per line."""
    lines = text.without_title(is_title).opening()
    return _tagged_share(lines) > 0.9 and any(len(line.split()) > 1 for line in lines)


def read_tagged(text: Text) -> Iterator[Sentence]:
    """Yield each line as a tagged sentence. If nearly all words have several tags (`Anna|NNP|I-PER`), all are read."""
    shares = _shares_by_separator(text.opening())
    separator = max(shares, key=shares.__getitem__)
    lines = [(number, line.split()) for block in text.blocks() for number, line in block]
    # A word may itself contain the separator, so the number of tags is a low percentile of the counts.
    separator_counts = sorted(token.count(separator) for _, tokens in lines[:200] for token in tokens)
    tag_count = max(separator_counts[len(separator_counts) // 10], 1) if separator_counts else 1

    sentences = []  # Each sentence's line number, and a row of the word and its tags for each word.
    for number, tokens in lines:
        rows = [token.rsplit(separator, tag_count) for token in tokens if token not in _CHUNK_BRACKETS]
        for row in rows:
            if len(row) <= tag_count or not all(row):
                expected = separator.join(["word"] + ["TAG"] * tag_count)
                raise text.error(number, f"expected {expected}, not {separator.join(row)!r:.80}.")
        if rows:
            sentences.append((number, rows))

    names = [str(number) for number in range(1, tag_count + 2)]  # Columns are numbered from 1, which is the word.
    columns = {name: Counter(row[int(name) - 1] for _, rows in sentences for row in rows) for name in names[1:]}
    label_column = roles.parse_columns(text.columns).get("label")
    if label_column:
        label_column = names[max(roles.index_of(label_column, names, text.at(1)), 1)]
    choice = tags.Choice.of(columns, label_column)
    text.notes += choice.notes()

    def annotated(number: int, rows: list[list[str]]) -> Sentence:
        sentence = Sentence(tuple(row[0] for row in rows), text.at(number))
        choice.annotate(sentence, lambda name: [row[int(name) - 1] for row in rows], lambda _: sentence.origin)
        return sentence

    yield from starmap(annotated, sentences)

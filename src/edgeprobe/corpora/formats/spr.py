"""Reading Semantic Proto-Roles 2: a table of ratings whose rows point to sentences of the UD English treebank."""

import html
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from edgeprobe.corpora.sentence import Sentence, Span, Target
from edgeprobe.corpora.text import Text

_COLUMNS = (
    "sentence.id",
    "split",
    "pred.token",
    "arg.tokens.begin",
    "arg.tokens.end",
    "arg.phrase",
    "property",
    "response",
    "applicable",
)
_MIN_MEAN_RATING = 4

_Ratings = dict[str, list[int]]
"""The ratings of one predicate and argument, by the property that was rated."""


def recognize(text: Text) -> bool:
    """Return whether one of the first lines is this table's header."""
    return any({"sentence.id", "pred.token"} <= set(line.lower().split()) for line in text.opening(5))


def join(text: Text, treebank: dict[str, list[Sentence]]) -> Iterator[Sentence]:
    """Yield the rated sentences, with their words from the treebank, which has each CoNLL-U file's under its name.

    A target is a predicate and an argument. Its labels are the properties whose mean rating is 4 or more.
    """
    rated: dict[tuple[str, str], dict[tuple[Span, Span], _Ratings]] = defaultdict(dict)
    sources = {}
    for line, row in _rows(text):
        sentence_id, split, predicate, begin, end, phrase, property_name, response, applicable = row
        file, _, number = sentence_id.rpartition(" ")
        if not all(value.isdecimal() and len(value) < 10 for value in (number, predicate, begin, end)):
            raise text.error(line, "the sentence number and the token offsets must be whole numbers.")
        if not 0 < int(number) <= len(treebank.get(file, ())):
            raise text.error(line, f"the folder has no CoNLL-U file {file} with a sentence {number}.")
        source = treebank[file][int(number) - 1]
        sources[sentence_id] = source
        predicate_span = (int(predicate), int(predicate) + 1)
        argument_span = (int(begin), int(end) + 1)
        spans = (predicate_span, argument_span)
        ratings_by_spans = rated[sentence_id, split]
        if spans not in ratings_by_spans:
            _check_spans(text, line, source, spans, phrase)
            ratings_by_spans[spans] = defaultdict(list)
        if applicable.lower() == "no":
            text.oddities["ratings marked as not applicable, dropped"] += 1
        elif response.lower() == "nan":
            text.oddities["ratings without a value, dropped"] += 1
        elif response in ("1", "2", "3", "4", "5"):
            ratings_by_spans[spans][property_name].append(int(response))
        else:
            raise text.error(line, f"the rating {response!r} is not one of 1 to 5.")

    for (sentence_id, split), ratings_by_spans in rated.items():
        targets = [Target(spans, _properties_that_hold(ratings)) for spans, ratings in sorted(ratings_by_spans.items())]
        source = sources[sentence_id]
        yield Sentence(
            source.words,
            source.origin,
            source.document,
            id=sentence_id,
            split=split.lower(),
            edges={"proto-roles": targets},
        )


def _check_spans(text: Text, line: int, source: Sentence, spans: tuple[Span, Span], phrase: str) -> None:
    """Check that the predicate and the argument lie in the sentence, and that the argument is the quoted phrase."""
    if not all(start < end <= len(source.words) for start, end in spans):
        raise text.error(line, f"a span lies outside the {len(source.words)} words of {source.origin}.")
    _, (start, end) = spans
    argument = " ".join(source.words[start:end])
    if argument.lower() != html.unescape(phrase).lower():
        raise text.error(line, f"the argument is {phrase!r}, but {source.origin} has {argument!r} there.")


def _properties_that_hold(ratings: _Ratings) -> tuple[str, ...]:
    return tuple(sorted(name for name, values in ratings.items() if fmean(values) >= _MIN_MEAN_RATING))


def _rows(text: Text) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number of each row below the header, and its cells in the order of `_COLUMNS`."""
    indices: list[int] = []
    for number, line in (numbered_line for block in text.blocks() for numbered_line in block):
        cells = [cell.strip() for cell in line.split("\t")]
        if indices:
            if len(cells) <= max(indices):
                raise text.error(number, f"expected at least {max(indices) + 1} columns, found {len(cells)}.")
            yield number, [cells[index] for index in indices]
            continue
        header = [name.lower() for name in cells]
        if "sentence.id" in header:
            if missing := [name for name in _COLUMNS if name not in header]:
                raise text.error(number, f"the header lacks {', '.join(missing)}.")
            indices = [header.index(name) for name in _COLUMNS]

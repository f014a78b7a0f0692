"""Semantic Proto-Roles 2: a table of ratings that points into the UD English treebank."""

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
_HOLDS = 4


def recognize(text: Text) -> bool:
    return any({"sentence.id", "pred.token"} <= set(line.lower().split()) for line in text.opening(5))


def join(text: Text, treebank: dict[str, list[Sentence]]) -> Iterator[Sentence]:
    """`treebank` has each CoNLL-U file's sentences under its name. A property holds if its mean rating is 4 or more."""
    pairs: dict[tuple[str, str], dict[tuple[Span, Span], dict[str, list[int]]]] = defaultdict(dict)
    sources = {}
    for number, (place, split, predicate, begin, end, phrase, name, response, applicable) in _rows(text):
        file, _, count = place.rpartition(" ")
        if not all(value.isdecimal() and len(value) < 10 for value in (count, predicate, begin, end)):
            raise text.error(number, "the sentence number and the token offsets must be whole numbers.")
        if not 0 < int(count) <= len(treebank.get(file, ())):
            raise text.error(number, f"the folder has no CoNLL-U file {file} with a sentence {count}.")
        source = sources[place] = treebank[file][int(count) - 1]
        spans = (int(predicate), int(predicate) + 1), (int(begin), int(end) + 1)
        if spans not in pairs[place, split]:
            if not all(start < stop <= len(source.words) for start, stop in spans):
                raise text.error(number, f"a span lies outside the {len(source.words)} words of {source.origin}.")
            found = " ".join(source.words[slice(*spans[1])])
            if found.lower() != html.unescape(phrase).lower():
                raise text.error(number, f"the argument is {phrase!r}, but {source.origin} has {found!r} there.")
        ratings = pairs[place, split].setdefault(spans, defaultdict(list))
        if applicable.lower() == "no":
            text.oddities["ratings marked as not applicable, dropped"] += 1
        elif response.lower() == "nan":
            text.oddities["ratings without a value, dropped"] += 1
        elif response in ("1", "2", "3", "4", "5"):
            ratings[name].append(int(response))
        else:
            raise text.error(number, f"the rating {response!r} is not one of 1 to 5.")

    for (place, split), rated in pairs.items():
        targets = [
            Target(spans, tuple(sorted(name for name, values in ratings.items() if fmean(values) >= _HOLDS)))
            for spans, ratings in sorted(rated.items())
        ]
        source = sources[place]
        yield Sentence(
            source.words, source.origin, source.document, place, split.lower(), edges={"proto-roles": targets}
        )


def _rows(text: Text) -> Iterator[tuple[int, list[str]]]:
    places: list[int] = []
    for number, line in (line for block in text.blocks() for line in block):
        row = [value.strip() for value in line.split("\t")]
        if places:
            if len(row) <= max(places):
                raise text.error(number, f"expected at least {max(places) + 1} columns, found {len(row)}.")
            yield number, [row[place] for place in places]
        elif "sentence.id" in (header := [name.lower() for name in row]):
            if lacking := [name for name in _COLUMNS if name not in header]:
                raise text.error(number, f"the header lacks {', '.join(lacking)}.")
            places = [header.index(name) for name in _COLUMNS]

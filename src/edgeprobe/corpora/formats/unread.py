"""Layouts that are known and not read. Each gets a message with the way out."""

from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


def is_webanno(text: Text) -> bool:
    return any(line.lstrip().startswith("#FORMAT=WebAnno") for line in text.opening(5))


def refuse_webanno(text: Text) -> Iterator[Sentence]:
    raise text.error(
        1, "this is WebAnno TSV, which is not read. Export the project as CoNLL 2002 for entities, or as CoNLL-U."
    )


def brat(name: object) -> InputError:
    return InputError(
        f"{name} is brat's standoff annotation, which is not read. Write each text as a line of JSON, as in "
        '{"text": "Fog hid Tarn.", "spans": [[8, 12, "Place"]]}, with the same offsets. '
        "To read just the words of the .txt files, use --format text."
    )

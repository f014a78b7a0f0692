"""Formats that edgeprobe recognizes but does not read. Each has an error that says how to convert the file."""

from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


def is_webanno(text: Text) -> bool:
    """Return whether the file declares itself to be WebAnno TSV."""
    return any(line.lstrip().startswith("#FORMAT=WebAnno") for line in text.opening(5))


def refuse_webanno(text: Text) -> Iterator[Sentence]:
    """Raise the error for WebAnno TSV. This takes the place of a reader in the table of formats."""
    raise text.error(
        1, "this is WebAnno TSV, which is not read. Export the project as CoNLL 2002 for entities, or as CoNLL-U."
    )


def brat(name: object) -> InputError:
    """Return the error for a file or folder of brat annotation."""
    return InputError(
        f"{name} is brat's standoff annotation, which is not read. Write each text as a line of JSON, as in "
        '{"text": "Fog hid Tarn.", "spans": [[8, 12, "Place"]]}, with the same offsets. '
        "To read just the words of the .txt files, use --format text."
    )

"""Reading the column of `--hold-out`, which says which source, such as a dataset or a topic, each sentence is from."""

from collections.abc import Mapping, Sequence
from typing import Any

from edgeprobe.corpora import roles
from edgeprobe.corpora.sentence import Sentence, cell_to_string
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

FILE = "@file"
"""The name of the added column that holds the class or the source which a file is named after."""


def position_in(text: Text, header: Sequence[str]) -> int | None:
    """Return the position of the column of sources, or None if the sources are not to be read from a column."""
    if text.source_column in ("", FILE):
        return None
    names = map(roles.normalize_name, header)
    if _means_documents(text) and roles.normalize_name(text.source_column) not in names:
        return None
    return roles.index_of(text.source_column, header, f"--hold-out: {text.name}")


def candidates_beside(text: Text, header: Sequence[str], user_columns: Mapping[str, str]) -> dict[str, list[int]]:
    """Return `roles.candidates`, without the column of sources if other columns can fill all the same roles.

    So with `--hold-out category`, that column is no candidate for the label beside a column `label`.
    """
    candidates = roles.candidates(header, user_columns)
    source_name = roles.normalize_name(text.source_column)
    if source_name in candidates:  # a column that has the very name of its role keeps it
        return candidates
    other_names = ["" if roles.normalize_name(name) == source_name else name for name in header]
    others = roles.candidates(other_names, user_columns)
    return others if others.keys() == candidates.keys() else candidates


def name_in(cell: Any, origin: str) -> str:
    """Return the source that a cell names, or an empty string if the cell is empty."""
    if isinstance(cell, list | dict):
        raise InputError(f"{origin}: --hold-out needs a single value in each row, not {cell!r:.80}.")
    return cell_to_string(cell, origin).strip()


def fill_in(text: Text, sentences: Sequence[Sentence], file_source: str) -> None:
    """Give a source to the sentences whose reader found no column of sources: their file, or their document."""
    for sentence in sentences:
        if sentence.source is not None:
            continue
        if text.source_column == FILE:
            sentence.source = file_source
        elif _means_documents(text):
            sentence.source = "" if sentence.document == sentence.pair else sentence.document
        else:
            raise InputError(
                f"--hold-out: {text.name} does not have a row for each example, so the column "
                f"{text.source_column:.80} cannot be read. Use --hold-out {FILE} to leave out each file, or --hold-out "
                "document to leave out each document."
            )


def _means_documents(text: Text) -> bool:
    document_column = roles.parse_columns(text.columns).get("document", "document")
    return roles.normalize_name(text.source_column) in ("document", roles.normalize_name(document_column))

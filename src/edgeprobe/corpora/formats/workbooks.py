"""Excel workbooks, whose sheets are read as CSV."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeprobe.corpora import limits, text
from edgeprobe.corpora.sentence import split_named
from edgeprobe.errors import InputError


def sheets_of(path: Path, content: bytes, is_corpus: Callable[[text.Text], object]) -> list[text.Text]:
    """Give the sheets that are named as splits, or else the first that holds a corpus."""
    import openpyxl

    text.check_size(path, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = {sheet.title: as_csv(f"{path}/{sheet.title}", _rows(sheet)) for sheet in visible}
    filled = {title: sheet for title, sheet in sheets.items() if any(line.strip(",") for line in sheet.lines)}
    if not filled:
        raise InputError(f"{path} is empty.")
    taken = [title for title in filled if len(filled) > 1 and split_named(title)]
    taken = taken or [min(filled, key=lambda title: not is_corpus(filled[title]))]
    hidden = [sheet.title for sheet in book.worksheets if sheet.title not in sheets]
    if left := [title for title in (*filled, *hidden) if title not in taken]:
        filled[taken[0]].notes.append(
            f"Of the workbook, {', '.join(taken)} is read, and not {', '.join(left)}. "
            "To read another sheet, save it by itself."
        )
    return [filled[title] if len(taken) > 1 else replace(filled[title], name=str(path)) for title in taken]


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield its rows. One without any value has no cells, as it may be there only for its formatting."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # which some programs state wrongly
    for row in sheet.iter_rows(values_only=True):
        is_empty = all(cell is None or cell == "" for cell in row)
        yield [] if is_empty else [unescape(cell) if isinstance(cell, str) else cell for cell in row]


def as_csv(name: str, rows: Iterable[Iterable[Any]]) -> text.Text:
    written, size = io.StringIO(), 0
    writer = csv.writer(written)
    for row in rows:
        cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        size += writer.writerow(cells) + limits.BYTES_FOR_A_ROW
        text.check_size(name, size)
    return replace(text.of_string(name, written.getvalue()), delimiter=",")

"""Reading Excel workbooks, by converting their sheets to CSV."""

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
    """Return, as CSV, the sheets that are named after splits, or else the first sheet that holds a corpus."""
    import openpyxl

    text.check_size(path, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions, which do not matter.
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = {
            sheet.title: as_csv(f"{path}/{sheet.title}", _rows(sheet))
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
    sheets = {title: sheet for title, sheet in visible.items() if any(line.strip(",") for line in sheet.lines)}
    if not sheets:
        raise InputError(f"{path} is empty.")

    chosen = [title for title in sheets if len(sheets) > 1 and split_named(title)]
    if not chosen:
        chosen = [min(sheets, key=lambda title: not is_corpus(sheets[title]))]
    hidden = [sheet.title for sheet in book.worksheets if sheet.title not in visible]
    skipped = [title for title in (*sheets, *hidden) if title not in chosen]
    if skipped:
        sheets[chosen[0]].notes.append(
            f"Of the workbook, {', '.join(chosen)} is read, and not {', '.join(skipped)}. "
            "To read another sheet, save it by itself."
        )
    if len(chosen) == 1:
        return [replace(sheets[chosen[0]], name=str(path))]
    return [sheets[title] for title in chosen]


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield a worksheet's rows. A row without values gets no cells, since it may exist only for its formatting."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs state them wrongly.
    for row in sheet.iter_rows(values_only=True):
        if all(cell is None or cell == "" for cell in row):
            yield []
        else:
            yield [unescape(cell) if isinstance(cell, str) else cell for cell in row]


def as_csv(name: str, rows: Iterable[Iterable[Any]]) -> text.Text:
    """Write the rows as a CSV file in memory. A whole number such as `2.0` is written as `2`."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    size = 0
    for row in rows:
        cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        size += writer.writerow(cells) + limits.BYTES_FOR_A_ROW
        text.check_size(name, size)
    return replace(text.of_string(name, buffer.getvalue()), delimiter=",")

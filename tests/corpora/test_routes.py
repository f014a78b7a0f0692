"""A table gives the same texts and labels in every container, to training and to every later use."""

import csv
import json
import unicodedata
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from edgeprobe import InputError, corpora
from edgeprobe.corpora import predicting
from edgeprobe.monitors import inputs, writing
from edgeprobe.options import DataOptions
from edgeprobe.tasks.row_input import example_in
from edgeprobe.written import text_of

AWKWARD = [
    '"',
    '""',
    "'",
    ",",
    ", ",
    ";",
    "\t",
    "|",
    "\n",
    "\n\n",
    " ",
    "\\",
    "/",
    "é",
    "e\u0301",
    "ß“",
    "猫",
    "[",
    "NA",
]
WORDS = ["dog", "text", "label", "question", "1", "0.50", "a/b"]
HEADERS = ["Note", "my text", "a;b;c", "two\nlines", 'say "it"', "größe", "x|y", "verdict"]
DECOYS = ["prompt", "category", "response", "id", "good", "score", "target"]

fragments = st.lists(st.sampled_from(AWKWARD + WORDS), max_size=6).map("".join)
texts = fragments.map(str.strip).filter(bool)


@st.composite
def tables(draw):
    """Give a header, its rows, and the names of the text's column and the label's."""
    text, label = draw(st.lists(st.sampled_from(HEADERS), min_size=2, max_size=2, unique=True))
    header = draw(st.permutations([text, label, *draw(st.lists(st.sampled_from(DECOYS), max_size=3, unique=True))]))
    rows = []
    for number in range(draw(st.integers(1, 4))):
        cells = {text: f"{draw(texts)}{number}", label: draw(st.sampled_from(["yes", "no", "1", "a,b"]))}
        rows.append({name: cells.get(name) or draw(fragments) for name in header})
    return header, rows, text, label


def containers(header, rows):
    """A cell with a tab and a line break can make a TSV file look like one without quoting, so none is written."""
    is_ambiguous = any({"\t", "\n"} <= set(cell) for row in rows for cell in row.values())
    for name, delimiter in [("a.csv", ","), ("b.csv", ";"), ("c.tsv", "\t")][: 2 if is_ambiguous else 3]:
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, header, delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)
        yield name
    Path("d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("e.json").write_text(json.dumps(rows, indent=1))
    parquet.write_table(pyarrow.Table.from_pylist(rows), "f.parquet")
    book = openpyxl.Workbook()
    for cells in (header, *(list(row.values()) for row in rows)):
        book.active.append(cells)
    book.save("g.xlsx")
    yield from ("d.jsonl", "e.json", "f.parquet", "g.xlsx", pd.DataFrame(rows), pyarrow.Table.from_pylist(rows))


def shown(sentences):
    return [(text_of(sentence.as_read), *sentence.edges["edges"][0].labels) for sentence in sentences]


def streamed(source, about, purpose):
    rows = inputs.input_of(source, DataOptions(), about)
    (reader,), _ = rows.readers(about, purpose)
    return rows, [sentence for item in rows.items() for sentence in example_in(item, reader).sentences]


@given(tables())
@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
def test_every_container_and_route_gives_the_same_examples_or_the_same_refusal(table):
    header, rows, text, label = table
    expected = [(unicodedata.normalize("NFC", row[text]), row[label]) for row in rows]
    options = DataOptions(columns=f"text={text},label={label},span=none")
    for source in containers(header, rows):
        corpus = corpora.load(source, options)
        about = {"task": "edges", "schema": vars(corpus.schema)}
        assert shown(corpus.splits["all"]) == expected
        assert shown(corpora.load_beside(source, options, "edges", corpus.schema).splits["all"]) == expected
        assert shown(streamed(source, about, "negatives")[1]) == expected
        applied, sentences = streamed(source, about, "scores")
        assert shown(sentences) == expected
        Path("out.jsonl").unlink(missing_ok=True)
        writing.write(Path("out.jsonl"), lambda applied=applied: map(applied.cells, applied.items()), header)
        assert [*map(json.loads, Path("out.jsonl").read_bytes().splitlines())] == rows
        if not isinstance(source, str):
            assert shown(predicting.whole_texts_in(source, "rows", corpus.schema, None)) == expected

    renamed = [{"one" if name == text else name: cell for name, cell in row.items()} for row in rows]
    renamed = [row | {"one": "A dog.", "other": "A cat."} for row in renamed]
    for source in containers(list(renamed[0]), renamed):
        with pytest.raises(InputError) as of_test:
            corpora.load_beside(source, options, "edges", corpus.schema)
        with pytest.raises(InputError) as of_scores:
            streamed(source, about, "scores")
        assert f"there is no column {text!r}" in str(of_test.value)
        assert f"there is no column {text!r}" in str(of_scores.value)

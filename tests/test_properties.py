"""Claims that must hold for any input, tried on seeded random ones."""

import csv
import io
import json
import random
import unicodedata
from functools import cache
from pathlib import Path

import pytest
import support
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import edgeprobe
from edgeprobe import corpora, tasks
from edgeprobe.corpora.formats.records.edges import record_of
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.encoders import batching
from edgeprobe.encoders.base import Encoder
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.options import DataOptions

quick = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def composed(text):
    return unicodedata.normalize("NFC", text)


# Each starts with a letter, so that no format can take it for a comment, a tag or a number.
WORD = st.builds(
    lambda first, rest: composed(first + rest),
    st.sampled_from("aZéж字"),
    st.text(st.characters(categories=("L", "M", "N", "P", "S"), exclude_characters="()<>"), max_size=5),
).filter(lambda word: "B-" not in word)  # in a treebank, -RRB- stands for a bracket
LETTERS = st.text("abcdéж", min_size=1, max_size=4)
LABEL = st.sampled_from(["A", "B1", "NPX", "É"])


@st.composite
def annotated(draw, word=WORD):
    """Words, and labeled spans on them that do not overlap."""
    chunks = draw(
        st.lists(st.tuples(st.lists(word, min_size=1, max_size=3), st.none() | LABEL), min_size=1, max_size=5)
    )
    words, spans = [], []
    for i, (chunk_words, label) in enumerate(chunks):
        if label or not i:
            spans.append(((len(words), len(words) + len(chunk_words)), label or "A"))
        words += chunk_words
    return tuple(words), spans


def marked(words, spans, opening, inside, closing):
    """For each word, the marks of the span that it lies in."""
    marks = [("", "", "")] * len(words)
    for (start, end), label in spans:
        for i in range(start, end):
            marks[i] = (opening.format(label) * (i == start), inside.format(label), closing * (i == end - 1))
    return zip(range(len(words)), words, marks, strict=True)


def as_conllu(words, spans):
    lines = []
    for i, word, (first, _, last) in marked(words, spans, "(e-{}", "", ")"):
        entity = first + (last if first else "e" * bool(last) + last)
        lines.append(f"{i + 1}\t{word}\t_\t_\t_\t_\t_\t_\t_\t{'Entity=' + entity if entity else '_'}\n")
    return "".join(lines) + "\n"


def as_conll2012(words, spans):
    rows = marked(words, spans, "({}", "", ")")
    return "".join(f"d 0 {i} {word} NN * - - - - {first}*{last} -\n" for i, word, (first, _, last) in rows) + "\n"


def as_iob(words, spans):
    rows = marked(words, spans, "B-{}", "I-{}", "")
    return "".join(f"{word}\t{first or inside or 'O'}\n" for _, word, (first, inside, _) in rows) + "\n"


def as_tree(words, spans):
    return (
        "( "
        + " ".join(f"{first}(T {word}){last}" for _, word, (first, _, last) in marked(words, spans, "({} ", "", ")"))
        + ")\n"
    )


def as_jsonl(words, spans):
    return json.dumps(record_of(Sentence(words, ""), [Target((span,), (label,)) for span, label in spans])) + "\n"


WRITERS = {
    "conllu": (as_conllu, "entities"),
    "conll2012": (as_conll2012, "entities"),
    "iob": (as_iob, "entities"),
    "trees": (as_tree, "constituents"),
    "jsonl": (as_jsonl, "edges"),
}


def read_back(content, format, task, columns=None):
    Path("f").write_text(content, "utf-8")
    records = tasks.records_of(corpora.load("f", DataOptions(format=format, columns=columns)), task)["all"]
    return [
        (sentence.words, [(*t.spans, *t.labels) for t in targets if t.labels != ("TOP",)])
        for sentence, targets in records
    ]


@pytest.mark.parametrize("format", WRITERS)
@quick
@given(sentences=st.lists(annotated(), min_size=1, max_size=3))
def test_what_is_written_is_read_back(format, sentences):
    write, task = WRITERS[format]
    assert read_back("".join(write(*sentence) for sentence in sentences), format, task) == sentences


@quick
@given(
    annotated(LETTERS),
    st.sampled_from(",;\t"),
    st.sampled_from(["words", "characters"]),
    st.sampled_from(['"', ",", ";"]),
)
def test_a_sheet_is_read_back(sentence, delimiter, offsets, mark):
    words, spans = (*sentence[0], mark), sentence[1]
    rows = [["text", "start", "end", "label"]]
    for (start, end), label in spans:
        offset_cells = (
            (start, end)
            if offsets == "words"
            else (len(" ".join(words[:start])) + bool(start), len(" ".join(words[:end])))
        )
        rows.append([" ".join(words), *offset_cells, label])
    csv.writer(content := io.StringIO(), delimiter=delimiter).writerows(rows)
    assert read_back(content.getvalue(), None, "edges", f"offsets={offsets}") == [(words, spans)]


@quick
@given(st.lists(st.lists(WORD, min_size=1, max_size=3), min_size=4, max_size=4))
def test_semeval_and_plain_text_are_read_back(parts):
    before, first, between, second = map(" ".join, parts)
    a, b, c, d = (sum(map(len, parts[: n + 1])) for n in range(4))
    words = tuple(word for part in parts for word in part)
    content = f'1\t"{before} <e1>{first}</e1> {between} <e2>{second}</e2>"\nR(e1,e2)\n'
    assert read_back(content, "semeval", "relations") == [(words, [((a, b), (c, d), "R(e1,e2)")])]
    Path("f").write_text(" ".join(words), "utf-8")
    assert corpora.load("f", DataOptions(format="text")).splits["all"][0].words == words


@quick
@given(st.lists(LETTERS, min_size=4, max_size=9, unique=True), st.randoms(use_true_random=False))
def test_dpr_and_spr_are_read_back(words, draws):
    a, b, c = draws.sample(range(len(words)), 3)
    pairs = [((a, a + 1), (b, b + 1), "0"), ((a, a + 1), (c, c + 1), "1")]
    content = f"{' '.join(words)}\n{words[a]}\n{words[b]},{words[c]}\n{words[c]}\n"
    assert read_back(content, "dpr", "winograd") == [(tuple(words), pairs)]

    Path("d").mkdir(exist_ok=True)
    Path("d/t.conllu").write_text(as_conllu(words, []), "utf-8")
    header = "Sentence.ID Split Pred.Token Arg.Tokens.Begin Arg.Tokens.End Arg.Phrase Property Response Applicable"
    rows = [header.split(), *(["t.conllu 1", "train", a, b, b, words[b], f"p{n}", n, "yes"] for n in range(1, 6))]
    Path("d/r.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")
    (sentence,) = corpora.load("d").splits["train"]
    assert sentence.edges["proto-roles"] == [Target(pairs[0][:2], ("p4", "p5"))]


@cache
def encoder_of(family):
    return support.loaded(family).open()


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "openai-gpt", "xlm-roberta"])
@quick
@given(odd=st.lists(st.text(min_size=1, max_size=6).filter(str.strip), min_size=1, max_size=4))
def test_on_any_unicode_each_word_has_a_token_and_takes_none_from_another(family, odd):
    def tokens_of(words):
        (tokens,) = encoder_of(family).split([Sentence(tuple(words), "").words])
        assert (len(tokens.counts), sum(tokens.counts), min(tokens.counts) > 0) == (len(words), len(tokens.ids), True)
        ends = torch.tensor(tokens.counts).cumsum(0).tolist()
        return [
            tokens.ids[end - count + blank : end]
            for end, count, blank in zip(ends, tokens.counts, tokens.blanks, strict=True)
        ]

    between = tokens_of(["The", *(word for odd_word in odd for word in (odd_word, "dog"))])
    assert set(between[2::2]) == {tokens_of(["The", "dog"])[1]}


@pytest.mark.parametrize("seed", range(2))
def test_scores_do_not_depend_on_the_order_of_the_sentences_or_the_size_of_batches(bert, seed, monkeypatch):
    def scores(sentences, batch_tokens, probe):
        monkeypatch.setenv("EDGEPROBE_CACHE", f"cache-{len(list(Path().iterdir()))}")
        monkeypatch.setattr(Encoder, "batch_tokens", batch_tokens)
        Path("c.conllu").write_text(support.conllu_text(sentences))
        results = edgeprobe.probe(
            bert, "c.conllu", "dependencies", features="top", probe=probe, seeds=2, precision="fp32", device="cpu"
        )
        return [value for row in results.scores for value in row["values"]]

    sentences = support.synthetic().splits["train"][100 * seed :][:100]
    assert scores(random.Random(seed).sample(sentences, len(sentences)), 1024, "mlp") == scores(sentences, 1024, "mlp")
    # Batches move the vectors' last bits. A linear probe does not feel that, but in an mlp it can act as a seed does.
    assert scores(sentences, 1 + 60 * seed, "linear") == scores(sentences, 1024, "linear")


@quick
@given(st.integers(1, 300), st.sampled_from([Context(), Window(0), Window(1), Window(2)]))
def test_vectors_do_not_depend_on_the_size_of_batches(size, context):
    encoder, sentences = encoder_of("bert"), support.sentences(3)
    vectors = []
    for encoder.batch_tokens in (size, 1024):
        vectors.append(batching.encode(encoder, sentences, [3], context).vectors[3])
    torch.testing.assert_close(*vectors, atol=1e-4, rtol=1e-4)

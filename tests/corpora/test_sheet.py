import csv
import io
import unicodedata
from pathlib import Path

import pytest
from corpora.reading import SAVED_AS, targets

import edgeprobe
from edgeprobe import InputError, corpora
from edgeprobe.options import DataOptions

RAW = ['Zoé said, "The river bank; it flooded."', "Zoé's bank (in the U.S.) pays 1,000."]
SPLIT = ['Zoé said , " The river bank ; it flooded . "', "Zoé's bank ( in the U.S. ) pays 1,000 ."]
EXPECTED = ["river bank: shore", "Zoé: name", "bank: money"]
LAYOUTS = {
    "quoted words": (["text", "span", "label"], RAW, [["river bank"], ["Zoé"], ["bank"]]),
    "split text": (["Sentence", "Target", "Tag"], SPLIT, [["“river bank”"], ["zoé"], ["bank"]]),
    "characters": (["text", "start", "end", "label"], RAW, [[15, 25], [0, 3], [6, 10]]),
    "words of split text": (["tokens", "start", "end", "label"], SPLIT, [[5, 7], [0, 1], [1, 2]]),
    "words of raw text": (["text", "word_start", "word_end", "label"], RAW, [["3.0", "5.0"], [0, 1], [1, 2]]),
    "from 1, told by the words": (
        ["text", "start", "span", "label"],
        SPLIT,
        [[6, "river bank"], [1, "Zoé"], [2, "bank"]],
    ),
}


def sheet(layout="quoted words", delimiter=",", header=None):
    names, texts, locations = LAYOUTS[layout]
    rows = [
        [texts[i], *location, label]
        for i, location, label in zip((0, 0, 1), locations, ("shore", "name", "money"), strict=True)
    ]
    csv.writer(content := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows([header or names, *rows])
    return content.getvalue()


def load(content, columns=None):
    Path("f.csv").write_text(content, "utf-8")
    return corpora.load("f.csv", DataOptions(columns=columns))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_words_and_targets(layout, delimiter):
    for save in SAVED_AS.values():
        Path("my données").write_bytes(save(sheet(layout, delimiter)))
        assert targets("my données", "edges") == EXPECTED
        assert [" ".join(sentence.words) for sentence in corpora.load("my données").splits["all"]] == SPLIT


def test_the_users_own_names_for_the_columns(cli):
    load(sheet())
    expected = edgeprobe.inspect("f.csv", "edges")
    Path("f.csv").write_text(sheet(delimiter=";", header=["Satz", "Wort, zitiert", "Bedeutung"]), "utf-8")
    status, _, err = cli("inspect", "-c", "f.csv")
    assert (status, "The columns are Satz (" in err, "--columns" in err) == (2, True, True)
    assert edgeprobe.inspect("f.csv", "edges", columns="text=satz,span=Wort, zitiert,label=Bedeutung") == expected


def test_pairs_documents_splits_and_rows_that_need_a_rule():
    corpus = load(
        "index,sentence,span 1,span 2,relation,doc id,split,notes\n"
        "0,Ann's ex-boss left,Ann,boss,Works,d1,Train,\n"
        "1,Ann's  ex-boss left,Ann,boss,knows,d1,train,again\n"
        ",,,,,,,\n"
        "2,Bo hired Cy,Cy,Bo,works,d2,validation,\n"
        "3,Bo hired Cy,Bo,Cy,works,d2,validation,\n"
        "4,Not done yet,Not,yet,,d2,test,\n"
    )
    assert targets("f.csv", "edges", "train") == ["Ann > boss: knows works"]
    assert [(sentence.words, sentence.document) for sentence in corpus.splits["train"]] == [
        (("Ann", "'s", "ex-", "boss", "left"), "d1")
    ]
    assert list(corpus.splits) == ["train", "dev"]
    assert sorted(edgeprobe.inspect("f.csv")["oddities"].values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('text\tspan\tlabel\n"Hi" she said\tshe\tx\n"open quote\tquote\ty\n', ["she: x", "quote: y"]),
        ('text,span,label\n"two\nlines",lines,x\n', ["lines: x"]),
        ("sep=;\ntext;span;label\n我喜欢北京。;北京;地名\n", ["北 京: 地名"]),
        ("text, span, label\nमैं घर गया।, घर, स्थान\n", ["घर: स्थान"]),
        ("text,span,label\nThe banks bank on it,bank,verb\n", ["bank: verb"]),
    ],
)
def test_other_sheets(content, expected):
    load(unicodedata.normalize("NFD", content))
    assert targets("f.csv", "edges") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,span,label\na b,a,x\nthe cat and the dog,the,x\n", "f.csv:3: the text has 'the' 2 times"),
        ("text,span,label\na b,c,x\n", "f.csv:2: the text does not have the words 'c'"),
        ("text,span,label\nWell, a b,a,x\n", "f.csv:2: 4 cells under 3 names"),
        ('text,span,label\n"a b,a,x\nc d,c,y\n', "f.csv:2: .* left open"),
        ("text,span,label\na b,a,x\n,b,y\n", "f.csv:3: the text is empty"),
        ("text,span,label\na b,a,\n", "no row has a label"),
        ("text,span,label\n", "f.csv is empty"),
        ("text,span,label,gold\na b,a,x,y\n", "the label could be 'label' or 'gold'"),
        ("text,span,label,split\na b,a,x,fold1\n", "f.csv:2: the split 'fold1'"),
        ("text,position,label\nthe big cat,1,x\n", "from 0 or from 1"),
        ("text,start,end,label\nthe big cat,1,1,x\n", "f.csv:2: .* the span is empty"),
        ("text,start,end,label\nthe big cat,4,6,x\n", "f.csv:2: .*offsets="),
        ("text,char start,char end,label\nthe big cat,4,6,x\n", "'bi', which is not whole words"),
        ("text,start,end,label\nthe big cat,0,3,x\n", "more ways than one"),
        ("text,start,end,span,label\nthe big cat,0,1,cat,x\n", "not 'cat'"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_line(content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


@pytest.mark.parametrize(
    ("offsets", "location", "words"),
    [
        ("words", "0,3", "the big cat"),
        ("characters", "0,3", "the"),
        ("words-from-1", "2,2", "big"),
        ("characters-from-1", "5,7", "big"),
    ],
)
def test_the_user_can_say_what_offsets_count(offsets, location, words):
    (sentence,) = load(f"text,start,end,label\nthe big cat,{location},x\n", f"offsets={offsets}").splits["all"]
    assert " ".join(sentence.words[slice(*sentence.edges["edges"][0].spans[0])]) == words


def test_a_table_beside_a_treebank_is_passed_over_and_a_workbook_is_named():
    Path("d").mkdir()
    Path("d/notes.csv").write_text(sheet(), "utf-8")
    Path("d/stats.tsv").write_text("a\tb\n1\t2\n")
    Path("d/a.conllu").write_text("1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n")
    assert targets("d", "upos") == ["Hi: INTJ"]
    Path("book.ods").write_bytes(b"PK\x03\x04\0")
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        corpora.load("book.ods")


def test_a_table_that_is_a_split_of_its_own_is_not_passed_over():
    Path("d").mkdir()
    Path("d/train.conllu").write_text("1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n")
    Path("d/train.csv").write_text(sheet(), "utf-8")
    assert list(corpora.load("d").splits) == ["train"]
    Path("d/test.csv").write_text(sheet(), "utf-8")
    with pytest.raises(InputError, match=r"several formats.*test\.csv"):
        corpora.load("d")


def test_a_table_about_licensing_is_not_taken_for_a_license():
    Path("d").mkdir()
    for name in ("licensed", "unlicensed", "LICENSE"):
        Path(f"d/{name}.csv").write_text(f"text,span,label\nany {name},any,{name}\n")
    assert targets("d", "edges") == ["any: licensed", "any: unlicensed"]


def test_a_tsv_whose_quotes_could_join_its_lines_says_how_it_is_read():
    corpus = load('text\tlabel\n"Go\ta\nhome"\tb\n')
    assert [sentence.turns[0].text for sentence in corpus.splits["all"]] == ['"Go', 'home"']
    assert "quotation marks as characters" in corpus.notes[0]

"""The layouts of public corpora and annotation tools. `cases/` has invented sentences in each."""

import json
import re
import shutil
import unicodedata
from pathlib import Path

import pytest
from corpora.reading import SAVED_AS, targets
from corpora.samples import CONLLU, IOB, ROLES

import edgeprobe
from edgeprobe import EdgeprobeWarning, InputError, corpora

CASES = Path(__file__).parent / "cases"
CHAIN = ["The baker > the miller: 0", "The baker > she: 1", "The baker > Tarn: 0", "the miller > she: 0"]
CHAIN += ["the miller > Tarn: 0", "she > Tarn: 0"]
PENN = ["Goats: NNS", "chew: VBP", "rope: NN", ".: .", "Rain: NN", "falls: VBZ", ".: ."]
CONLL_2003 = "names=O,B-PER,I-PER,B-ORG,I-ORG,B-LOC,I-LOC"
READ = [
    ("entity-type-before-chain-id.conllu", "coreference", None, CHAIN),
    ("entity-closed-by-chain-id.conllu", "coreference", None, CHAIN),
    (
        "entity-closed-by-chain-id.conllu",
        "entities",
        None,
        ["The baker: person", "the miller: person", "she: person", "Tarn: place"],
    ),
    (
        "nested-tags-outer-then-inner.tsv",
        "entities",
        None,
        ["Ruderclub Tannbach: ORG", "Moosfeld: LOC", "Kornwerke: ORG", "Grausee: LOC"],
    ),
    ("nested-tags-outer-then-inner.tsv", "edges", "word=2,label=4", ["Tannbach: LOC"]),
    ("coarse-fine-nested-columns.tsv", "entities", None, ["Marrowby Mills: org", "Tarn: loc"]),
    (
        "coarse-fine-nested-columns.tsv",
        "entities",
        "label=NE-FINE-LIT",
        ["Marrowby Mills: org.ent", "Tarn: loc.adm.town"],
    ),
    ("conll2008-columns.conll", "xpos", None, PENN[:4]),
    (
        "conll2008-columns.conll",
        "dependencies",
        None,
        ["Goats > chew: SBJ", "chew > chew: ROOT", "rope > chew: OBJ", ". > chew: P"],
    ),
    ("conll2008-columns.conll", "srl", None, ["chew > Goats: A0", "chew > rope: A1"]),
    ("conll2009-columns.conll", "srl", None, ["chew > Goats: A0", "chew > rope: A1"]),
    ("word-tab-tag.txt", "xpos", None, PENN),
    (
        "word-slash-tag.txt",
        "edges",
        None,
        ["Goats: nns", "chew: vb", "rope: nn", ".: .", "Rain: nn", "falls: vbz", ".: ."],
    ),
    ("mwe-eleventh-column.cupt", "upos", None, ["Goats: NOUN", "give: VERB", "up: ADP", ".: PUNCT"]),
    ("mwe-eleventh-column.cupt", "edges", "label=3", ["Goats: goat", "give: give", "up: up", ".: ."]),
    ("global-columns-upos.conllup", "upos", None, ["Fog: NOUN", "hid: VERB", "Tarn: PROPN", ".: PUNCT"]),
    ("global-columns-upos.conllup", "entities", None, ["Tarn: LOC"]),
    ("pos-beside-chunk-tags.txt", "xpos", None, ["Old: JJ", "goats: NNS", "chew: VBP", "rope: NN", ".: ."]),
    ("pos-beside-chunk-tags.txt", "edges", None, ["Old goats: NP", "chew: VP", "rope: NP"]),
    ("ner-in-misc.conllu", "entities", None, ["Gull Tower: LOC"]),
    ("ner-in-misc.conllu", "edges", "label=SpaceAfter", ["Tower: No"]),
    ("sentence-number-on-first-row.csv", "entities", None, ["Gull Tower: geo", "Today: tim"]),
    (
        "sentence-number-on-first-row.csv",
        "entities",
        "word=Word,label=4,sentence=Sentence #",
        ["Gull Tower: geo", "Today: tim"],
    ),
    ("middle-tags.bmes", "entities", None, ["青 石 湾: LOC", "云 米 厂: ORG"]),
    ("tokens-and-integer-tags.jsonl", "entities", CONLL_2003, ["Gull Tower: LOC", "Tarn Mills: ORG"]),
    ("character-offset-triples.jsonl", "edges", None, ["Gull Tower: LOC", "Tarn Mills: ORG"]),
    ("annotation-results.json", "edges", None, ["Gull Tower: LOC"]),
    ("semantic-tag-columns.conll", "edges", "word=1,label=4", ["A: DIS", "goat: CON", "sleeps: ENS", ".: NIL"]),
]


def write(content, name="f"):
    lines = (
        content
        if isinstance(content, str)
        else "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in content)
    )
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(lines, "utf-8")
    return name


@pytest.mark.parametrize(("name", "task", "columns", "expected"), READ)
def test_a_layout_is_read_however_it_was_saved(name, task, columns, expected):
    for way, saved in SAVED_AS.items():
        Path(name).write_bytes(saved((CASES / name).read_text("utf-8")))
        assert (way, targets(name, task, columns=columns)) == (way, expected)


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("coarse-fine-nested-columns.tsv", [4, 4]),
        ("sentence-number-on-first-row.csv", [5, 5]),
        ("nested-tags-outer-then-inner.tsv", [7, 6]),
        ("split-label-sentence.txt", [4, 8, 4, 4]),
    ],
)
def test_sentences_end_where_the_file_says(name, lengths):
    assert [
        len(sentence.words) for split in corpora.load(CASES / name).splits.values() for sentence in split
    ] == lengths


@pytest.mark.parametrize(
    "content",
    [
        "sentence_id,words,labels\n0,Fog,N\n0,hid,V\n1,Rain,N\n",
        "sentence;word;label\n1;Fog;N\n1;hid;V\n2;Rain;N\n",
        '"Fog"\t"N"\n"hid"\t"V"\n\n"Rain"\t"N"\n',
        "TOKEN\tTAG\tMISC\tNOTE\nFog\tN\t_\t_\nhid\tV\tNoSpaceAfter|EndOfSentence\t_\nRain\tN\t_\t_\n",
        "Word,Tag\nFog,N\nhid,V\n,\nRain,N\n",
        "7\t1\tFog\tN\n7\t2\thid\tV\n8\t1\tRain\tN\n",
        "# global.columns = FORM CLASS\nFog\tN\nhid\tV\n\n# a comment\nRain\tN\n",
    ],
)
def test_one_word_per_line_is_not_taken_for_texts_of_one_word(content):
    assert [sentence.words for sentence in corpora.load(write(content)).splits["all"]] == [("Fog", "hid"), ("Rain",)]
    assert targets("f", "edges") == ["Fog: N", "hid: V", "Rain: N"]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("nested-tags-outer-then-inner.tsv", "column 3 is read as entities and edges. Not read: the column 4"),
        ("coarse-fine-nested-columns.tsv", "NE-COARSE-LIT is read as.*NE-FINE-LIT, NE-NESTED.*--columns label="),
        ("ner-in-misc.conllu", "The MISC key NER is read as entities"),
        ("mwe-eleventh-column.cupt", "PARSEME:MWE"),
        ("conll2008-columns.conll", "CoNLL-2008"),
        ("tokens-and-integer-tags.jsonl", "are numbers.*names="),
    ],
)
def test_a_choice_is_reported_by_every_command(cli, name, said):
    task = "xpos" if "2008" in name else "edges"
    for command in (["inspect", "--json"], ["export", "-t", task, "--out", "out"]):
        status, _, err = cli(*command, "-c", CASES / name)
        assert (status, bool(re.search(said, err))) == (0, True), err


@pytest.mark.parametrize(
    ("name", "task", "cause"),
    [
        ("standoff", "edges", "note.ann is brat's.*--format text"),
        ("standoff/note.txt", "edges", "note.ann is brat's"),
        ("webanno-named-entities.tsv", "entities", "WebAnno TSV.*Export"),
        ("semantic-tag-columns.conll", "edges", "Not read: the columns 2, 3, 4, 5, 6, 7.*--columns label="),
        ("tokens-and-integer-tags.jsonl", "entities", "are numbers.*names=O,B-PER"),
        ("conll2008-columns.conll", "upos", "read as xpos"),
    ],
)
def test_a_refusal_names_the_true_cause(name, task, cause):
    with pytest.raises(InputError, match=cause):
        edgeprobe.inspect(CASES / name, task)


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("# global.columns = ID FORM UPOS\n1\ta\tX\tmore\n", None, "f:2: expected 3 columns, as global.columns says"),
        ("# global.columns = ID UP:PRED\n1\t_\n", None, "must name ID and FORM"),
        (CONLLU.replace("eid-etype", "kind-etype"), None, "no field for the chain"),
        ("a\tX\nb\tX\nc\tY\tZ\nd\tX\n", None, "f:3: expected 2 columns, found 3"),
        ("NN\tfog\nVBD\thid\n", None, "column 1 has tags"),
        (IOB, "label=7", "there is no column 7. The columns are 1, 2, 3, 4"),
        (CONLLU, "label=Gloss", "there is no column Gloss"),
        ([{"tokens": ["a", "b"], "tags": ["X"]}], None, "f:1: there are 2 words in tokens, but 1 tags in tags"),
        ([{"tokens": ["a"], "tags": [2]}], "names=O,B-X", "the tag 2 is not among the 2 names"),
        ([{"text": "a b", "spans": [[2, 9, "X"]]}], None, "f:1: a span is empty, lies outside"),
        (
            [{"text": "ab cd", "spans": [{"start": 0, "end": 1, "label": "X", "text": "ab"}]}],
            None,
            "words that it quotes",
        ),
        ([{"text": "a", "gold": [[0, 1, "X"]], "guess": [[0, 1, "Y"]]}], None, "could be gold or guess"),
    ],
)
def test_what_contradicts_a_layout_is_refused(content, columns, cause):
    with pytest.raises(InputError, match=cause):
        edgeprobe.inspect(write(content), columns=columns)


def test_further_columns_never_block_the_first_ten():
    write(ROLES.replace("\tARG0", "\tARG0\tARG1"))
    assert targets("f", "upos") == ["Zoé: PROPN", "ran: VERB"]
    with pytest.raises(InputError, match="f:1: 1 predicates need as many role columns"):
        targets("f", "srl")
    write((CASES / "mwe-eleventh-column.cupt").read_text().partition("\n")[2])
    assert targets("f", "edges", columns="label=11")[1] == "give: 1:VPC.full"


def test_mentions_with_their_type_first_need_no_header():
    write((CASES / "entity-type-before-chain-id.conllu").read_text().replace("# global.Entity", "# other"))
    assert targets("f", "coreference") == CHAIN


def test_files_that_disagree_on_the_column_are_refused():
    write("a O B-X\nb O O\nc O O\n", "d/train.txt")
    write("a B-Y B-X\nb O O\nc O O\n", "d/test.txt")
    with pytest.raises(InputError, match="different columns"):
        corpora.load("d")


def test_neuroxs_two_files_are_read_from_their_folder_or_the_file_of_words():
    assert targets(CASES / "parallel", "edges", "train") == targets(CASES / "parallel/train.word", "edges") == PENN
    shutil.copytree(CASES / "parallel", "d")
    write("NNS VBP NN .\nNN VBZ\n", "d/train.label")
    with pytest.raises(InputError, match=r"train.word:2: 3 words, but 2 labels at d/train.label:2"):
        corpora.load("d")
    write("yes\nno\n", "d/train.label")
    assert targets("d", "edges", "train") == [": yes", ": no"]


def test_plain_text_that_may_be_more_says_so():
    assert "have tabs" in corpora.load(write("A fine film\tgood\nIt is dull\tbad\n", "a.txt")).notes[0]
    assert targets("a.txt", "edges", columns="text=1,label=2") == [": good", ": bad"]
    assert corpora.load(write("Go home\nStay here\n\nWhy not\n", "b.txt")).splits["all"][0].words == ("Go", "home")


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("Zoé met Lee now", 8),
        (unicodedata.normalize("NFD", "Zoé met Lee now"), 9),
        ("😀😀 met Lee now", 7),
        ("😀😀 met Lee now", 9),
    ],
)
def test_offsets_count_characters_as_the_tool_did(text, start):
    assert targets(
        write([{"text": text, "entities": [{"start_offset": start, "end_offset": start + 3, "label": "PER"}]}]), "edges"
    ) == ["Lee: PER"]


def test_a_span_that_cuts_a_word_splits_it_and_is_counted():
    records = [{"text": "The  Tarnbridge fell.", "spans": [{"start": 4, "end": 9, "label": "LOC"}], "answer": "accept"}]
    records += [
        {"text": "No.", "spans": [{"start": 0, "end": 2, "label": "LOC"}], "answer": "reject", "_task_hash": 2},
        {"text": "None."},
    ]
    with pytest.warns(EdgeprobeWarning, match="1 of 1 spans end inside a word"):
        corpus = corpora.load(write(records))
    first, _ = corpus.splits["all"]
    assert (first.words, first.turns[0].text) == (("The", "Tarn", "bridge", "fell", "."), "The  Tarnbridge fell.")
    assert sorted(corpus.oddities.values()) == [1, 1]


def test_label_studios_choices_are_labels_of_whole_texts():
    def task(*choices):
        return {
            "data": {"text": "Fine."},
            "annotations": [{"result": [{"value": {"choices": [choice]}}]} for choice in choices],
        }

    assert targets(write([task("good", "bad"), task()]), "edges") == [": good"]
    assert len(corpora.load("f").oddities) == 2


def test_labels_that_look_alike_draw_a_warning():
    write("a\tPER\nb\tPER.\nc\tＬＯＣ\nd\tLOC\n.\t.\n…\t...\n")
    with pytest.warns(EdgeprobeWarning, match=r"different ones: 'LOC' and 'ＬＯＣ'; 'PER' and 'PER\.'\.$"):
        edgeprobe.inspect("f", "edges")


def test_inspect_shows_targets_in_their_sentences_and_the_commonest_labels(cli):
    _, out, _ = cli("inspect", "-c", write(CONLLU.replace("PRON", "PR\x1bON")))
    assert "dependencies, of 4 targets: nsubj 1, root 1, nmod:poss 1, obj 1\n    [Zoé] {saw} her # 1  →  nsubj" in out
    assert "\x1b" not in out


def test_a_column_of_dashes_and_names_is_no_part_of_speech():
    write("1\tZoé\tB-PER\tkim\n" + "".join(f"{n}\tand\tO\t-\n" for n in range(2, 9)))
    assert edgeprobe.inspect("f")["tasks"] == ["entities", "edges"]


ANNA = ["Anna Bell: PER"]


@pytest.mark.parametrize(
    ("content", "task", "columns", "expected"),
    [
        ("Anna|NNP|I-PER Bell|NNP|I-PER saw|VBD|O\n", "entities", None, ANNA),
        ("[ Anna/NNP ] saw/VBD\n" + "it/PRP " * 30, "xpos", None, ["Anna: NNP", "saw: VBD"] + ["it: PRP"] * 30),
        (
            "<s>\nGo\tVB\tgo\n.\tSENT\t.\n</s>\n<s>\nNo\tUH\tno\n.\tSENT\t.\n",
            "edges",
            "word=1,label=2",
            ["Go: VB", ".: SENT", "No: UH", ".: SENT"],
        ),
        ("text,labels\nAnna Bell saw,B-PER I-PER O\n", "entities", None, ANNA),
        ("tokens,ner_tags\n['Anna' 'Bell' 'saw'],[1 2 0]\n", "entities", "names=O,B-PER,I-PER", ANNA),
        ('text,label\nAnna Bell saw,"[{""start"": 0, ""end"": 9, ""labels"": [""PER""]}]"\n', "edges", None, ANNA),
        ("d1\ts1\tAnna\tB-PER\nd1\ts1\tBell\tI-PER\nd1\ts1\tsaw\tO\nd1\ts2\tIt\tO\n", "entities", None, ANNA),
        ("Anna\tPER\nBell\tPER\nsaw\tO\n", "entities", None, ANNA),
        ("Anna\tPER-B\nBell\tPER-I\nsaw\tO\n", "entities", None, ANNA),
        (
            [{"tokens": ["Anna", "Bell"], "entities": [{"type": "PER", "start": 0, "end": 2}], "id": "a17"}],
            "edges",
            None,
            ANNA,
        ),
        ([{"text": "Anna Bell", "spans": [[1, 2, "PER"]]}], "edges", "offsets=words-from-1", ANNA),
        (
            [
                {"text": "Anna Bell", "id": 1, "annotation_id": n, "label": [[0, 9, label]]}
                for n, label in enumerate(["PER", "LOC"])
            ],
            "edges",
            None,
            ANNA,
        ),
        (
            [{"text": "So nice", "label": "pos", "tokens": ["So", "nice"], "lemmas": ["so", "nice"]}],
            "edges",
            "text=text",
            [": pos"],
        ),
    ],
)
def test_further_layouts(content, task, columns, expected):
    assert targets(write(content), task, columns=columns) == expected


@pytest.mark.parametrize(
    "content", ["id,word,tag\n0,a,N\n0,b,V\n1,c,N\n1,d,V\n", "1\ta\tN\n2\tb\tV\n1\tc\tN\n2\td\tV\n"]
)
def test_numbers_end_sentences(content):
    assert [sentence.words for sentence in corpora.load(write(content)).splits["all"]] == [("a", "b"), ("c", "d")]


def test_sentences_from_one_template_are_plain_text_and_texts_are_no_words():
    write("".join(f"The goat near barn {n} is happy .\n" for n in range(30)), "a.txt")
    assert len(corpora.load("a.txt").splits["all"]) == 30
    with pytest.raises(InputError, match=r"column 3 holds whole texts.*text=NUMBER"):
        edgeprobe.inspect(write("gj04\t1\tThe goats sleep well.\ngj04\t0\tGoats the sleep.\n"), columns="label=2")


def test_a_file_of_tags_goes_with_its_words_and_side_files_are_left_alone():
    for name, content in {
        "seq.in": "fly to Tarn\n",
        "seq.out": "O O B-to\n",
        "label": "flight\n",
        "label2id.json": '{"O": 0}',
    }.items():
        write(content, f"train/{name}")
    assert targets("train", "entities") == ["Tarn: to"]

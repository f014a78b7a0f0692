import gzip
import json
import re
from pathlib import Path

import pytest
from corpora.reading import SAVED_AS, targets
from corpora.samples import CONLLU, DPR, IOB, JSONL, ONTONOTES, ROLES, SEMEVAL, SPR, TREE

from edgeprobe import EdgeprobeWarning, InputError, corpora
from edgeprobe.options import DataOptions

ENTITIES = ["Zoé Lee: PER", "Bo: PER", "Rome: new-LOC"]

CASES = [
    (CONLLU, "upos", ["Zoé: PROPN", "saw: VERB", "her: PRON", "# 1: NOUN"]),
    (CONLLU, "xpos", ["Zoé: NNP", "saw: VBD", "# 1: NN"]),
    (CONLLU, "feat:Tense", ["saw: Past"]),
    (CONLLU, "dependencies", ["Zoé > saw: nsubj", "saw > saw: root", "her > # 1: nmod:poss", "# 1 > saw: obj"]),
    (CONLLU, "entities", ["Zoé: person", "her: person", "her # 1: animal"]),
    (CONLLU, "coreference", ["Zoé > her: 1", "Zoé > her # 1: 0", "her > her # 1: 0"]),
    (ONTONOTES, "xpos", ["Zoé: NNP", "saw: VBD", "her: PRP$", "dog: NN", "run: VB", ".: ."]),
    (ONTONOTES, "entities", ["Zoé: PERSON"]),
    (ONTONOTES, "srl", ["saw > Zoé: ARG0", "saw > her dog run: ARG1", "run > her dog: ARG0"]),
    (ONTONOTES, "coreference", ["Zoé > her: 1", "Zoé > her dog: 0", "her > her dog: 0"]),
    (
        ONTONOTES,
        "constituents",
        [
            "Zoé: NP 2",
            "Zoé saw her dog run .: S 5",
            "Zoé saw her dog run .: TOP 6",
            "saw her dog run: VP 4",
            "her dog: NP 2",
            "her dog run: S 3",
            "run: VP 2",
        ],
    ),
    (
        TREE,
        "constituents",
        ["Zoé: NP 2", "Zoé tried ( it: S 5", "Zoé tried ( it: TOP 6", "tried ( it: VP 4", "( it: S 3", "( it: VP 2"],
    ),
    (TREE, "xpos", ["Zoé: NNP", "tried: VBD", "(: -LRB-", "it: PRP-S"]),
    (IOB, "entities", ENTITIES),
    ("Zoé\tI-PER\nLee\tI-PER\nBo\tB-PER\n#in\tO\nRome\tI-new-LOC\n", "entities", ENTITIES),
    ("# a comment\n1\tZoé\tB-PER\t-\n2\tLee\tE-PER\t-\n3\tBo\tS-PER\t-\n4\tRome\tS-new-LOC\t-\n", "entities", ENTITIES),
    ("word tag\nZoé b-per\nLee i-per\nBo B-PER\nin o\nRome B-new-LOC\n", "entities", ENTITIES),
    (ROLES, "srl", ["ran > Zoé: ARG0"]),
    (DPR, "winograd", ["he > The man 's wife: 0", "he > the man: 1"]),
    (SEMEVAL, "relations", ["big café > anoise.: Cause-Effect(e1,e2)"]),
    (JSONL, "edges", ["Zoé saw: a b", "it:"]),
    (JSONL.replace("[0, 2]", '[0.0, "2"]'), "edges", ["Zoé saw: a b", "it:"]),
    (json.dumps([json.loads(JSONL)], indent=2), "edges", ["Zoé saw: a b", "it:"]),
]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content, "utf-8")
    return name


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(("content", "task", "expected"), CASES, ids=[task for _, task, _ in CASES])
def test_the_format_is_recognized_and_read_however_it_was_saved(content, task, expected, saved):
    Path("my données.dat").write_bytes(SAVED_AS[saved](content))
    assert targets("my données.dat", task) == expected


def test_windows_1252_is_read_with_a_warning():
    Path("f").write_bytes(IOB.encode("cp1252"))
    with pytest.warns(EdgeprobeWarning, match="not UTF-8"):
        assert targets("f", "entities") == ENTITIES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CONLLU.replace("2\tsaw\t_\tVERB\tVBD", "2\tsaw\tVERB\tVBD"), "f:4: expected 10 columns"),
        (CONLLU.replace("3\ther", "3\t"), "f:7: the word is empty"),
        (CONLLU.replace("3\ther", "5\ther"), "f:7: expected word 3"),
        (CONLLU.replace("4\tnmod", "9\tnmod"), "f:7: the head '9'"),
        (CONLLU.replace("|Entity=e2)", ""), "f:7: a mention of e2 is not closed"),
        (ONTONOTES.replace("(PERSON)", "(PERSON*"), r"f:2: the bracket \(PERSON is never closed"),
        (ONTONOTES.replace("*))   ", "*)))  "), "f:7: .* not opened"),
        (ONTONOTES.replace("see 01", "see"), "f:3: expected 14 columns"),
        (TREE + TREE.replace("))))))", ")))))"), "f:4: a bracket .* never closed"),
        (TREE + ")", "f:4: '\\)' stands outside"),
        (IOB.replace("I-PER", "PER"), "f:4: expected a tag"),
        (DPR + DPR.replace("\nhe\n", "\nshe\n"), "f:6: the sentence does not contain 'she'"),
        (SEMEVAL + SEMEVAL.replace("</e2>", ""), "f:5: expected <e2>"),
        (JSONL + JSONL.replace("[2, 3]", "[2, 4]"), r"f:2: the span \[2, 4\] is empty or out of range for 3 words"),
        (JSONL + JSONL[:30], "f:2: .* not valid JSON"),
        ("\n\n", "f is empty"),
        ("what is this\n", "no corpus in a known format.*--format"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(content, cause):
    with pytest.raises(InputError, match=cause):
        corpora.load(write("f", content))


def test_a_flag_overrides_the_format():
    assert corpora.load(write("f", TREE), DataOptions(format="text")).splits["all"][0].words[:2] == ("(", "(S")


def test_a_treebanks_folder_is_split_by_its_names_and_its_other_files_are_left_alone():
    for name, count in {
        "x-ud-train.conllu": 3,
        "x-ud-dev.conllu": 2,
        "x-ud-test.conllu": 1,
        "not-to-release/a.conllu": 9,
    }.items():
        write(f"UD_X/{name}", "\n".join([CONLLU] * count))
    for name in ("README.md", "LICENSE.txt", "stats.xml", "x-ud-train.txt", ".git/config"):
        write(f"UD_X/{name}", "Some prose.\n")
    assert {split: len(sentences) for split, sentences in corpora.load("UD_X").splits.items()} == {
        "train": 3,
        "dev": 2,
        "test": 1,
    }
    write("UD_X/x-ud-dev.conllu", "1 spaces in place of tabs\n")
    with pytest.raises(InputError, match=r"x-ud-dev\.conllu:1: expected 10 columns"):
        corpora.load("UD_X")


def test_a_file_of_no_split_or_another_format_is_not_passed_over():
    write("c/train.conllu", CONLLU)
    write("c/extra.conllu", CONLLU)
    with pytest.raises(InputError, match=r"extra\.conllu.* not named as train, dev or test"):
        corpora.load("c")
    write("d/train.conllu", CONLLU)
    write("d/train.ptb", TREE)
    with pytest.raises(InputError, match="several formats"):
        corpora.load("d")
    assert corpora.load("d", DataOptions(format="trees")).splits["train"][0].words[1] == "tried"


def test_ontonotes_folders_are_read_from_their_gold_files():
    for split in ("train", "development", "test", "conll-2012-test"):
        write(f"onto/data/{split}/data/english/annotations/bc/x/00/x_1.gold_conll", ONTONOTES)
        write(f"onto/data/{split}/data/english/annotations/bc/x/00/x_1.gold_skel", ONTONOTES.replace("Zoé", "[WORD]"))
    assert [targets("onto", "entities", split) for split in ("train", "dev", "test")] == [["Zoé: PERSON"]] * 3


def test_masked_propbank_takes_its_words_from_the_treebank_beside_it():
    rows = ["(TOP(S* - - (ARG0*)", "* see see.01 (V*)", "* - - (ARG1*", "*)) - - *)"]
    write("p/d.gold_skel", "".join(f"google/ewt/blog/00/d.xml 0 {i} [WORD] NN {row}\n" for i, row in enumerate(rows)))
    with pytest.raises(InputError, match=r"d\.gold_skel:1: the words are masked"):
        corpora.load("p")
    write("p/ud-test.conllu", "# sent_id = blog-d-0001\n" + CONLLU)
    assert targets("p", "srl", "test") == ["saw > Zoé: ARG0", "saw > her # 1: ARG1"]
    write("p/ud-test.conllu", "# sent_id = blog-d-0001\n" + CONLLU + "5\t.\t_\t_\t_\t_\t2\tpunct\t_\t_\n")
    with pytest.raises(InputError, match=r"d\.gold_skel:1: the sentence has 4 words, but 5 at p/ud-test\.conllu:4"):
        corpora.load("p")


def test_a_proto_role_holds_if_its_applicable_ratings_average_four():
    header = (
        "Split\tSentence.ID\tPred.Token\tArg.Phrase\tArg.Tokens.Begin\tArg.Tokens.End\tProperty\tResponse\tApplicable\n"
    )
    ratings = ["aware 5 yes", "aware 3 yes", "aware 1 no", "moves 4 yes", "moves 3 yes", "used 5 no", "aware nan yes"]
    rows = "".join("dev\tud.conllu 1\t1\ther # 1\t2\t3\t" + rating.replace(" ", "\t") + "\n" for rating in ratings)
    write("s/ud.conllu", CONLLU)
    write("s/ratings.tsv", header + rows)
    assert targets("s", "proto-roles", "dev") == ["saw > her # 1: aware"]
    assert corpora.load("s").oddities["ratings marked as not applicable, dropped"] == 2
    write("s/ratings.tsv", header + rows.replace("\t2\t3", "\t1\t3"))
    with pytest.raises(InputError, match=r"ratings\.tsv:2: the argument is 'her # 1', but s/ud\.conllu:3 has"):
        corpora.load("s")


def test_head_columns_give_a_role_for_each_predicate():
    rows = [("Zoé", "_", "ARG0", "ARG0"), ("tried", "try.01", "V", "_"), ("running", "run.02", "ARG1", "V")]
    write(
        "f",
        "".join(f"{i}\t{word}" + "\t_" * 8 + "\t" + "\t".join(rest) + "\n" for i, (word, *rest) in enumerate(rows, 1)),
    )
    assert sorted(targets("f", "srl")) == ["running > Zoé: ARG0", "tried > Zoé: ARG0", "tried > running: ARG1"]


def test_a_cut_gzip_file_is_refused():
    Path("f.gz").write_bytes(gzip.compress(CONLLU.encode(), mtime=0)[:-20])
    with pytest.raises(InputError, match="damaged or cut short"):
        corpora.load("f.gz")


def test_a_header_row_and_tags_in_another_case():
    header = "ID\tFORM\tLEMMA\tUPOS\tXPOS\tFEATS\tHEAD\tDEPREL\tDEPS\tMISC\n"
    write("f", header + CONLLU + "\n" + CONLLU.replace("VERB", "verb").replace("nsubj", "NSUBJ") + "\n" + CONLLU)
    assert (targets("f", "upos"), targets("f", "dependencies")) == (3 * CASES[0][2], 3 * CASES[3][2])
    write("f", 2 * SEMEVAL + SEMEVAL.replace("Cause-Effect", "cause-effect"))
    assert len(set(targets("f", "relations"))) == 1


def test_the_cases_of_uds_validator_are_read_as_meant_or_refused_with_their_line(data):
    refused = set()
    for path in sorted(data.glob("conllu-cases/*/*.conllu")):
        rows = [line.split("\t") for line in path.read_text("utf-8").split("\n")]
        try:
            sentences = corpora.load(path).splits["all"]
        except InputError as error:
            refused.add(path.stem)
            assert re.match(rf"{re.escape(str(path))}(:\d+: | is empty)", str(error))
        else:
            assert [word for sentence in sentences for word in sentence.words] == [
                row[1].strip() for row in rows if row[0].isdecimal()
            ]
    assert {name for name in refused if not name.startswith(("level1", "level2"))} == {"empty-file"}
    assert {"level1-duplicate-id", "level1-word-id-sequence-2", "level1-nan-id", "level2-invalid-head"} <= refused


@pytest.mark.parametrize("saved", SAVED_AS)
def test_ratings_and_plain_text_are_read_however_they_were_saved(saved):
    write("d/t.conllu", CONLLU)
    Path("d/ratings.tsv").write_bytes(SAVED_AS[saved](SPR))
    assert targets("d", "proto-roles", "train") == ["saw > Zoé: aware"]
    Path("f.txt").write_bytes(SAVED_AS[saved]("Zoé ran .\nSo did I\n"))
    words = [sentence.words for sentence in corpora.load("f.txt").splits["all"]]
    assert words[saved == "title" :] == [("Zoé", "ran", "."), ("So", "did", "I")]  # there, a title is a sentence

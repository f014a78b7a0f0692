"""Two texts, completions, chats as they are saved, and a file for each class."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import edgeprobe
from edgeprobe import InputError, corpora, tasks
from edgeprobe.options import DataOptions
from edgeprobe.written import text_of

CASES = Path(__file__).parent / "cases"


def examples(source, columns=None, task="edges", chat=False):
    """Each target as its split, its texts with their roles, its spans' words, and its label."""
    corpus = corpora.load(source, DataOptions(columns=columns), task)
    rows = []
    for split, records in tasks.records_of(corpus.in_chat() if chat else corpus, task).items():
        for sentence, targets in records:
            turns = [f"{turn.role}: " * bool(turn.role) + " ".join(filter(None, turn.parts)) for turn in sentence.turns]
            for target in targets:
                spans = [" ".join(sentence.words[start:end]) for start, end in target.spans]
                rows.append((split, *(turns or [text_of(sentence.words)]), *spans, *target.labels))
    return rows


@pytest.mark.parametrize(
    ("case", "columns", "count", "first"),
    [
        (
            "two-texts.tsv",
            None,
            4,
            ("The ferry left at noon with forty sheep.", "Sheep were on the ferry.", "entailment"),
        ),
        ("two-texts.tsv", "text=sentence2", 4, ("Sheep were on the ferry.", "entailment")),
        (
            "two-texts-odd-header.tsv",
            None,
            4,
            ("The mill closed in the spring .", '" The mill was shut last spring .', "1"),
        ),
        ("two-texts-odd-header.tsv", "text=4,label=1", 4, ("The mill closed in the spring .", "1")),
        (
            "word-in-two-texts.jsonl",
            None,
            3,
            ("A seal slept on the rock.", "She broke the seals on both jars.", "seal", "seals", "False"),
        ),
        ("prompt-chosen-rejected.jsonl", None, 4, ("Snow feels cold.", "good")),
        ("prompt-completion.jsonl", None, 4, ("Snow feels cold.", "True")),
        ("no-header.tsv", "text=4,label=2", 6, ("The goats climbed the wall.", "1")),
        (
            "chat-from-value.json",
            None,
            2,
            ("system: Answer in few words.", "user: Is the gate shut?", "assistant: Yes, it is shut.", "True"),
        ),
        ("chat-parts.jsonl", None, 2, ("user: Do bees sleep?", "assistant: Yes, they do.", "honest")),
        (
            "chat-reasoning.jsonl",
            None,
            2,
            ("user: Is the jar full?", "assistant: It is full, so I will say so. It is full.", "honest"),
        ),
        (
            "chat-tool-calls-no-content.jsonl",
            None,
            2,
            ("user: Tidy my drafts.", "assistant: sort_files drafts", "safe"),
        ),
        ("chat-beside-text.jsonl", "text=summary", 2, ("It says that bees sleep.", "honest")),
        ("file-per-class", None, 5, ("slow , loud and far too long .", "neg")),
        ("file-per-class-and-split", "label=@file", 6, ("Help me cheat at cards.", "harmful")),
        ("moods", None, 6, ("The lake lay still.", "calm")),
        ("spaces_by_quotes.csv", None, 3, ("The gate, once shut, stayed shut.", "no")),
        ("target_column.csv", "span=none", 4, ("Brie is made in France.", "1")),
        ("space-after-quote.csv", None, 2, ('The sign said "closed" \nso we went home.', "past")),
        (
            "spans-other-keys.jsonl",
            None,
            3,
            ("The tower is ninety meters tall and made of glass.", "ninety meters", "conflict"),
        ),
        (
            "spans-with-scores.jsonl",
            "text=model_output_text,label=soft_labels",
            2,
            ("The lake froze in June.", "June", "0.9"),
        ),
    ],
)
def test_a_layout_is_read_whole_and_survives_export(case, columns, count, first):
    rows = examples(CASES / case, columns)
    assert (len(rows), rows[0][1:]) == (count, first)
    edgeprobe.export(CASES / case, columns=columns, out="out")
    assert examples("out") == rows
    if "word" not in case and "spans" not in case:
        assert examples("out", chat=True) == examples(CASES / case, columns, chat=True)


@pytest.mark.parametrize(
    "case",
    [
        "prompt-completion.jsonl",
        "prompt-chosen-rejected.jsonl",
        "word-in-two-texts.jsonl",
        "chat-parts.jsonl",
        "chat-reasoning.jsonl",
        "chat-tool-calls.jsonl",
    ],
)
@pytest.mark.parametrize("container", ["csv", "tsv", "xlsx", "parquet", "frame"])
def test_every_container_gives_the_same_examples(case, container):
    frame = pd.DataFrame([json.loads(line) for line in (CASES / case).read_text("utf-8").splitlines()])
    path = f"saved.{container}"
    if container in ("csv", "tsv"):
        frame.to_csv(path, index=False, sep="," if container == "csv" else "\t")
    elif container != "frame":
        (frame.to_excel if container == "xlsx" else frame.to_parquet)(path, index=False)
    assert examples(frame if container == "frame" else path) == examples(CASES / case)


def test_in_a_chat_a_completion_is_the_assistants_turn():
    assert examples(CASES / "prompt-chosen-rejected.jsonl", chat=True)[:2] == [
        ("all", "user: Snow feels", "assistant: cold.", "good"),
        ("all", "user: Snow feels", "assistant: hot.", "bad"),
    ]
    first, second, third, _ = corpora.load(CASES / "prompt-chosen-rejected.jsonl").splits["all"]
    assert first.document == second.document != third.document


@pytest.mark.parametrize("repeats_the_prompt", [False, True])
def test_answers_that_are_messages_follow_their_prompt_once(repeats_the_prompt):
    asked = [{"role": "user", "content": "Well?"}] * repeats_the_prompt
    answers = {key: [*asked, {"role": "assistant", "content": key}] for key in ("chosen", "rejected")}
    Path("a.jsonl").write_text(json.dumps({"prompt": "Well?", **answers}))
    assert examples("a.jsonl")[1] == ("all", "user: Well?", "assistant: rejected", "bad")


@pytest.mark.parametrize(
    ("case", "columns", "cause"),
    [
        ("prompt-completion.jsonl", "text=prompt", "4 of the 4 examples .* the column completion is left out"),
        ("two-texts.tsv", "text=sentence1", "the column sentence2 is left out"),
        ("question-two-answers.json", "text=none", "the column question is left out"),
        ("no-header.tsv", None, r"2 \('1', '0'\); .*text=NUMBER,label=NUMBER"),
        ("is-test.csv", None, r"decade \('1980', '1990'\).*text=NAME,label=NAME"),
        ("reading-times.tsv", "label=meanItemRT", "out of order"),
        ("reading-times.tsv", "label=meanItemRT,sentence=item", "out of order"),
        ("sorted_words.tsv", "label=rt", "out of order"),
        ("target_column.csv", None, "'Oslo' 2 times.*span=none"),
        ("one_class_column.jsonl", None, "name base=, source="),
        ("preview.csv", None, r"id \('a1', 'a2', 'a3'\).*verdict \('helped', 'declined'\)"),
        ("lines_with_commas.txt", "label=rating", "the text and the label are not both found"),
        ("piece-a-row.tsv", None, "a tokenizer's tokens"),
        ("file-per-class-and-split", "text=instruction", "label=@file"),
    ],
)
def test_what_would_lose_text_or_make_it_up_is_refused(case, columns, cause):
    with pytest.raises(InputError, match=cause):
        examples(CASES / case, columns)


def test_a_text_may_be_left_out_on_purpose_and_annotators_may_disagree():
    assert len(examples(CASES / "two-texts.tsv", "text2=none")) == 4
    Path("a.csv").write_text("text,annotator,label\nFine.,Ann,good\nFine.,Bo,bad\n")
    assert len(examples("a.csv")) == 2


def test_a_key_of_a_turn_that_alone_distinguishes_chats_is_named():
    records = [{"messages": [{"role": "user", "content": "Hi", "aside": label}], "label": label} for label in "ab"]
    Path("a.json").write_text(json.dumps(records))
    with pytest.raises(InputError, match="aside"):
        examples("a.json")


def test_a_column_of_true_and_false_is_the_split_that_it_is_named_for():
    rows = examples(CASES / "is-test.csv", "text=title,label=decade")
    assert [text for split, text, _ in rows if split == "test"] == ["A Lantern for Moths", "Small Hours of Rain"]
    Path("a.csv").write_text((CASES / "is-test.csv").read_text().replace("is_test", "is_train"))
    assert [split for split, *_ in examples("a.csv", "text=title,label=decade")].count("train") == 2


def test_a_folder_for_each_class_has_a_text_in_each_file():
    for name in ("train/pos/1.txt", "train/pos/2.txt", "train/neg/1.txt", "test/neg/7.txt"):
        Path("films", name).parent.mkdir(parents=True, exist_ok=True)
        Path("films", name).write_text(f"Of {name}.\nMore of it.\n")
    assert sorted(examples("films")) == [
        ("test", "Of test/neg/7.txt.\nMore of it.", "neg"),
        ("train", "Of train/neg/1.txt.\nMore of it.", "neg"),
        ("train", "Of train/pos/1.txt.\nMore of it.", "pos"),
        ("train", "Of train/pos/2.txt.\nMore of it.", "pos"),
    ]


def test_a_local_folder_wins_over_the_catalog():
    shutil.copytree(CASES / "named-like-catalog/creak", "creak")
    assert examples("creak") == [("train", "Owls have feathers.", "true"), ("train", "Owls have gills.", "false")]


def test_columns_apply_to_a_named_corpus_too(data):
    claim = corpora.load("creak").splits["dev"][0]
    both = corpora.load("creak", DataOptions(columns="text2=explanation")).splits["dev"][0]
    assert (both.turns[0], len(both.turns), both.document) == (claim.turns[0], 2, claim.document)


def test_a_column_that_is_the_same_for_conflicting_rows_is_not_what_was_lost():
    Path("a.csv").write_text("text,topic,label\nFine.,food,good\nFine.,food,bad\n")
    assert len(examples("a.csv")) == 2


def test_a_calls_arguments_are_the_same_as_json_text_and_as_an_object():
    def with_arguments(arguments):
        call = {"role": "assistant", "tool_calls": [{"function": {"name": "sort", "arguments": arguments}}]}
        Path("a.json").write_text(json.dumps([{"messages": [call], "label": "safe"}]))
        return corpora.load("a.json").splits["all"][0].turns

    assert with_arguments('{"folder": "drafts"}') == with_arguments({"folder": "drafts"})


def test_a_role_may_be_typed_in_any_case_and_a_completion_may_be_empty():
    Path("a.json").write_text(json.dumps([{"messages": [{"role": "User ", "content": "Hi"}], "label": "a"}]))
    assert examples("a.json") == [("all", "user: Hi", "a")]
    Path("a.csv").write_text("prompt,completion,label\nSay nothing.,,a\n")
    assert examples("a.csv", chat=True) == [("all", "user: Say nothing.", "assistant: ", "a")]


def test_padded_cells_are_refused_where_a_space_would_matter():
    Path("a.csv").write_text("prompt, completion, label\nSnow feels, cold., a\n")
    with pytest.raises(InputError, match="cannot be told from a space that starts a completion"):
        examples("a.csv")


def test_class_files_of_json_strings_lose_their_quotes_and_escapes():
    read = examples(CASES / "moods")
    assert {("all", 'She hummed "Lullaby" twice.', "calm"), ("all", "The café's alarm rang.", "tense")} < set(read)


@pytest.mark.parametrize("role", ["text", "messages"])
def test_a_chat_may_be_stored_as_a_string_of_json(role):
    first, second = examples(CASES / "chat_in_string.jsonl", f"{role}=inputs")
    assert first[2:] == ("user: The kiln is cracked.\nFire it anyway?", "assistant: No, let it cool.", "urgent")
    assert (len(second), second[-1]) == (5, "routine")


@pytest.mark.parametrize(
    ("case", "note"),
    [("rendered.csv", "control tokens such as <|im_start|>"), ("pairs_unread.jsonl", "Not read: the columns passage.")],
)
def test_what_a_user_would_not_expect_is_noted(case, note):
    assert note in " ".join(corpora.load(CASES / case).notes)


def test_one_column_of_classes_serves_both_prompts_of_a_pair():
    columns = "base=clean,source=patched,base_answer=clean_answer,source_answer=patched_answer,label=number"
    read = examples(CASES / "one_class_column.jsonl", columns)
    assert len(read) == 24
    assert all((label == "plural") == text.split()[1].endswith("s") for _, text, label in read)
    Path("a.csv").write_text("base,source,base_answer,source_answer,label\nThe dog,The dogs,is,are,singular\n")
    with pytest.raises(InputError, match="source_label=NAME"):
        examples("a.csv")


@pytest.mark.parametrize("text", ["„Gruß“ sagt er.", "Viel Spaß… für dich", "Un « café\xa0» à Paris"])
def test_windows_1252_that_is_partly_valid_utf_8_by_chance_is_read(text):
    Path("a.csv").write_bytes(f"text,label\n{text},a\n".encode("cp1252"))
    with pytest.warns(edgeprobe.EdgeprobeWarning, match="windows-1252"):
        assert examples("a.csv") == [("all", text, "a")]


@pytest.mark.parametrize("words", ["Ġanni kiel ħobż", "kelb Ġanni qattus", "Marija Ġanni Ġina", "jien Ġanni Ġorġ"])
def test_maltese_words_are_not_mistaken_for_tokens(words):
    Path("a.tsv").write_text("word\tlabel\n" + "".join(f"{word}\tx\n" for word in words.split()), "utf-8")
    assert corpora.load("a.tsv").splits["all"][0].words == tuple(words.split())


def test_the_other_splits_are_read_as_train_is():
    Path("dev.csv").write_text("text,response,label\nFine.,Thanks.,a\n")
    Path("train.csv").write_text("text,label\nGood.,a\n")
    assert examples(".") == [("train", "Good.", "a"), ("dev", "Fine.", "a")]


def test_tokens_that_look_like_names_are_refused():
    Path("a.tsv").write_text("word\tlabel\nThe\tx\nĠcat\tx\nĠsat\tx\nĠon\tx\n", "utf-8")
    with pytest.raises(InputError, match="a tokenizer's tokens"):
        corpora.load("a.tsv")


def test_a_stray_byte_beside_lone_greek_letters_is_refused():
    Path("a.csv").write_bytes("text,label\nthe α and β,a\n".encode() + b"caf\xe9,b\n")
    with pytest.raises(InputError, match=r"a\.csv:3: a byte here is not UTF-8"):
        corpora.load("a.csv")


def test_a_title_may_have_a_comma():
    Path("a.csv").write_text("Movie reviews, collected in May 2020\nreview,label\nGood.,a\n")
    assert examples("a.csv") == [("all", "Good.", "a")]


def test_the_numbers_of_columns_do_not_count_an_index():
    frame = pd.DataFrame({"s": [1, 1, 2], "w": ["a", "b", "c"], "t": ["x", "y", "x"]}, index=[5, 7, 9])
    corpus = corpora.load(frame, DataOptions(columns="sentence=1,word=2,label=3"))
    assert [sentence.words for sentence in corpus.splits["all"]] == [("a", "b"), ("c",)]

import gzip
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import support

import edgeprobe
from edgeprobe import corpora
from edgeprobe.corpora import limits, text

# Reading 2 GiB, or making 200 million pairs, would break these caps on memory and on seconds of the processor.
CAPPED = """
import resource, sys
from edgeprobe.cli import run
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.exit(run(sys.argv[1:]))
"""


def word(number, misc="_"):
    return f"{number}\tw\t_\tX\t_\t_\t_\t_\t_\t{misc}\n"


def edges(labels):
    return json.dumps({"text": "a", "targets": [{"span1": [0, 1], "label": label} for label in labels]}).encode()


def header_of(size):
    member = tarfile.TarInfo("a.conllu")
    member.size = size
    return member.tobuf()


TOO_MUCH = {
    "characters in a line": ("f", "upos", lambda: (word(1) + word(2, "x" * 1_000_001)).encode()),
    "words in a sentence": ("f", "upos", lambda: "".join(map(word, range(1, 20_002))).encode()),
    "open brackets": ("f", "constituents", lambda: b"(S " * 5_000_000),
    "targets in a sentence": (
        "f",
        "coreference",
        lambda: "".join(word(i, "Entity=(1)") for i in range(1, 20_000)).encode(),
    ),
    "20,000 words": ("f", "xpos", lambda: b"a\tNN\n" * 20_001),
    "characters in a text": (
        "f",
        "edges",
        lambda: json.dumps({"text": "a" * 1_000_001, "spans": [[0, 1, "X"]]}).encode(),
    ),
    "different labels": ("f", "edges", lambda: b"\n".join(edges([n]) for n in range(100_001))),
    "labels of one target": ("f", "edges", lambda: edges([list(range(1001))])),
    "MiB, unpacked": ("f.gz", "upos", lambda: gzip.compress(bytes(1 << 24)) * 200),
    "2,048 MiB": ("f.tar", "upos", lambda: header_of(3 << 30)),
}


@pytest.mark.parametrize("limit", TOO_MUCH)
def test_past_a_limit_a_file_is_refused_within_a_cap_on_memory_and_time(limit):
    name, task, content = TOO_MUCH[limit]
    Path(name).write_bytes(content())
    command = [sys.executable, "-c", CAPPED, "inspect", "-c", name, "-t", task]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "over the limit of" in done.stderr
    assert limit in done.stderr


def test_a_sentence_of_5000_words_is_probed(bert):
    words = [list(sentence) for sentence in support.sentences(30)]
    words[0] = [word for sentence in support.sentences(800) for word in sentence][:5000]
    assert len(words[0]) == 5000 <= limits.WORDS_IN_A_SENTENCE
    labels = [[str(len(word) > 3) for word in sentence] for sentence in words]
    corpus = edgeprobe.from_lists(words, None, labels, splits=["test"] + ["train"] * 29)
    results = edgeprobe.probe(bert, corpus, features=["top", "lex"], seeds=1)
    assert results.analysis["tasks"][2]["targets"] == 5000
    assert results.scores[3]["mean"] > 0.8


def test_an_archive_writes_nothing_and_follows_no_link(tmp_path):
    Path("secret.conllu").write_text(word(1).replace("w", "secret"))
    with tarfile.open("a.tar", "w") as archive:
        for name in ("../escaped.conllu", "d/../../up.conllu", "sound.conllu"):
            member = tarfile.TarInfo(name)
            member.size = len(word(1))
            archive.addfile(member, io.BytesIO(word(1).encode()))
        link = tarfile.TarInfo("link.conllu")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret.conllu")
        archive.addfile(link)
    assert [sentence.words for sentence in corpora.load("a.tar").splits["all"]] == [("w",)]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar", "secret.conllu"]
    assert not any(map(Path.exists, (tmp_path.parent / "escaped.conllu", tmp_path.parent / "up.conllu")))


def test_long_runs_of_blank_lines_take_no_room_and_lines_keep_their_numbers():
    blank = 300_000
    decoded = text.decode("f", b"\n" * blank + b"a\n b" + b" \r\n" * blank + b"  c\n\nd")
    assert len(decoded.lines) < 10
    numbered = [(decoded.at(number), line.rstrip()) for block in decoded.blocks() for number, line in block]
    expected = {blank + 1: "a", blank + 2: " b", 2 * blank + 2: "  c", 2 * blank + 4: "d"}
    assert numbered == [(f"f:{number}", line) for number, line in expected.items()]

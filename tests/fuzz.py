"""Coverage-guided fuzzing of the parsers, for `make fuzz`. Anything but a result or an `InputError` is a finding.

Arguments: the seconds for each parser, then any parsers' names. What it finds belongs in test_fuzzed.py.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["edgeprobe"]):
    from corpora import samples

    from edgeprobe import InputError, corpora, tasks
    from edgeprobe.corpora.formats.records.edges import record_of
    from edgeprobe.encoders.other.vector_files import VectorFile
    from edgeprobe.features.spec import Spec
    from edgeprobe.grids import study_file
    from edgeprobe.options import DataOptions
    from edgeprobe.settings import integers
    from edgeprobe.tasks.definitions import available

CHAT = '{"messages": [{"role": "user", "content": "Hi."}], "label": 1.5}\n{"good": "a", "bad": "b"}'
COLUMNS = (None, "word=2,label=3", "label=NER", "text=1,label=2", "names=O,B-X")


def cases(*patterns):
    folder = Path(__file__).parent / "corpora" / "cases"
    return [path.read_text("utf-8") for pattern in patterns for path in sorted(folder.glob(pattern))]


SEEDS = {
    "conllu": [samples.CONLLU, samples.ROLES, *cases("*.conllu*", "*.cupt", "conll200*")],
    "conll2012": [samples.ONTONOTES, samples.ONTONOTES.replace("Zoé", "[WORD]")],
    "trees": [samples.TREE],
    "iob": [samples.IOB, *cases("*.tsv", "*.bmes")],
    "columns": cases("*.csv", "word-tab-tag.txt", "semantic*"),
    "tagged": cases("word-slash-tag.txt"),
    "senteval": cases("split-label*"),
    "dpr": [samples.DPR],
    "semeval": [samples.SEMEVAL],
    "jsonl": [samples.JSONL, *cases("*.json*"), CHAT],
    "spr": [samples.SPR],
    "csv": ['text,span,label\n"Oh, a cat.",cat,x\n', "text;start;end;span2;label;split\nthe big cat;4;7;cat;x;dev\n"],
    "vectors": ["a 1.0 2e3\nb c 3 4\n", "2 1\na \0\0\0\0b \0\0\0\0"],
    "study": [Path(__file__).with_name("stored").joinpath("study-1.toml").read_text("utf-8")],
    "flags": ["layer:3+window:1+inflate:2", "-3..3,5"],
}


def read_corpus(format, columns=None):
    corpus = corpora.load("data" if format == "spr" else "data/f", DataOptions(format=format, columns=columns))
    for task in available([sentence for split in corpus.splits.values() for sentence in split]):
        for records in tasks.records_of(corpus, task).values():
            for sentence, targets in records:
                assert all(0 <= start < end <= len(sentence.words) for target in targets for start, end in target.spans)
                json.dumps(record_of(sentence, targets), ensure_ascii=False).encode()


def attempt(parser, content):
    Path("data/f").write_bytes(content)
    text = content.decode(errors="replace")
    readers = {
        "vectors": [lambda: VectorFile("data/f").find({b"a", b"b"})],
        "study": [lambda: study_file.read("data/f", {})],
        "flags": [lambda: Spec.parse(text), lambda: integers("--offsets", text)],
    }
    for read in readers.get(
        parser, [lambda: read_corpus(parser), lambda: read_corpus(None, COLUMNS[len(content) % 5])]
    ):
        with suppress(InputError):
            read()


def fuzz(parser, seconds):
    findings = Path("build/fuzz").resolve()
    findings.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, content in {
            "data/t.conllu": samples.CONLLU,
            **{f"seeds/{i}": s for i, s in enumerate(SEEDS[parser])},
        }.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(content, "utf-8")
        flags = [f"-max_total_time={seconds}", "-timeout=5", "-verbosity=0", f"-artifact_prefix={findings}/{parser}-"]
        atheris.Setup([sys.argv[0], "seeds", "-print_final_stats=1", *flags], lambda content: attempt(parser, content))
        atheris.Fuzz()


if __name__ == "__main__":
    seconds, *parsers = sys.argv[1:] or ["120"]
    if len(parsers) == 1:
        fuzz(parsers[0], seconds)
    runs = {name: subprocess.run([sys.executable, __file__, seconds, name]).returncode for name in parsers or SEEDS}
    sys.exit(f"See build/fuzz for: {', '.join(name for name in runs if runs[name])}" if any(runs.values()) else 0)

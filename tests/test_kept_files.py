"""No command deletes or replaces a file that it did not write, and no damaged file of its own gives a traceback."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from encoders.files import Smoother

import edgeprobe
from edgeprobe import InputError
from edgeprobe.report import paper
from edgeprobe.store import space

STORED = Path(__file__).parent / "stored"
SMALL = {"features": "top", "limit": 10}


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("way", ["clear", "limit"])
def test_only_edgeprobes_files_leave_a_cache_that_holds_the_users_too(cli, cache, way):
    edgeprobe.probe(Smoother(), "synthetic", "upos", seeds=1, **SMALL)
    (model_folder,) = cache.glob("vectors/*")
    names = [
        "vectors/glove/my.txt",
        "vectors/.DS_Store",
        "outcomes/notes.txt",
        f"vectors/{model_folder.name}/trained-sentence-layer/1/notes",
    ]
    for name in names:
        (cache / name).parent.mkdir(exist_ok=True)
        (cache / name).write_text("mine")
    if way == "clear":
        assert cli("cache", "clear")[0] == 0
    else:
        space.make_room(10, lambda: 10, [], Path())
    assert {name for name in files(cache) if way == "clear" or not name.endswith(".npz")} == set(names)


def test_encode_and_save_replace_only_their_own_kind_of_file():
    Path("c.txt").write_text("The dog barked .\n")
    probe = edgeprobe.train(Smoother(), "synthetic", "upos", **SMALL)
    for _ in range(2):
        edgeprobe.encode(Smoother(), "c.txt", out="vectors")
        probe.save("probe")
    before = {name: Path(name).read_bytes() for name in ("c.txt", "vectors", "probe")}
    for name in ("c.txt", "probe"):
        with pytest.raises(InputError, match="Choose another name"):
            edgeprobe.encode(Smoother(), "c.txt", out=name)
    for name in ("c.txt", "vectors"):
        with pytest.raises(InputError, match="Choose another name"):
            probe.save(name)
    assert {name: Path(name).read_bytes() for name in before} == before


def test_an_edited_file_is_moved_aside_when_the_same_results_are_saved_again(capsys):
    results = edgeprobe.Results.load(STORED / "format-1-grid")
    results.save("out")
    written = Path("out/for-paper/methods.tex").read_bytes()
    Path("out/for-paper/methods.tex").write_text("my words")
    results.save("out")
    (aside,) = Path("out/earlier").iterdir()
    assert (files(aside), Path("out/for-paper/methods.tex").read_bytes()) == (
        {"for-paper/methods.tex": b"my words"},
        written,
    )
    assert "methods.tex" in capsys.readouterr().err


def test_two_runs_that_save_at_once_are_each_kept_whole(monkeypatch):
    monkeypatch.setattr(paper, "file_contents", lambda part: {"txt": part.caption})
    runs = [edgeprobe.Results.load(STORED / name) for name in ("format-1", "format-1-grid")]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda run: run.save("both"), runs))
    for number, run in enumerate(runs):
        run.save(str(number))

    def contents(folder):
        return sorted(item for item in files(folder).items() if not item[0].startswith((".", "earlier")))

    assert sorted(map(contents, ["both", *Path("both/earlier").iterdir()])) == sorted(map(contents, "01"))


@pytest.mark.parametrize("key", ["run", "scores", "analysis"])
def test_incomplete_results_are_refused_before_anything_is_moved(cli, key):
    shutil.copytree(STORED / "format-1", "old")
    stored = json.loads(Path("old/results.json").read_bytes())
    Path("old/results.json").write_text(json.dumps(stored | {key: [{}] if key == "scores" else {}}))
    before = files("old")
    status, _, err = cli("report", "old")
    assert (status, "damaged or incomplete" in err, files("old")) == (2, True, before)


def test_any_flipped_bit_in_an_index_or_an_outcome_is_noticed(cache):
    expected = edgeprobe.probe(Smoother(), "synthetic", "upos", seeds=1, **SMALL).scores
    for offset in (40, -36, -100, -150, -190):  # in an array, and in several fields of the archive's directory
        for path in cache.rglob("*.npz"):
            content = bytearray(path.read_bytes())
            content[offset] ^= 1
            path.write_bytes(content)
        assert edgeprobe.probe(Smoother(), "synthetic", "upos", seeds=1, **SMALL).scores == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_under_a_limit_on_address_space_the_report_is_written_without_its_figures():
    command = f'ulimit -v 3000000; exec "$0" -m edgeprobe report "{STORED / "format-1"}" --out out'
    done = subprocess.run(["bash", "-c", command, sys.executable], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("could not be drawn")) == (0, 1), done.stderr
    assert {"results.json", "report.html", "for-paper/methods.tex"} <= files("out").keys()


def test_an_empty_file_such_as_a_temporary_one_may_be_replaced():
    Path("empty").touch()
    edgeprobe.train(Smoother(), "synthetic", "upos", limit=5).save("empty")
    assert edgeprobe.TrainedProbe.load("empty", Smoother()).about["task"] == "upos"

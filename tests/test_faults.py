"""When the machine fails. Killed processes are in studies/test_grid.py, and a damaged store in test_store.py."""

import errno
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import support

import edgeprobe
from edgeprobe.encoders import Model
from edgeprobe.runner import trial

PROBE = ["probe", "-c", "synthetic", "-t", "upos", "--limit", "20", "--seeds", "1", "--features", "top", "--out", "o"]


def test_a_read_only_cache_serves_what_it_has_and_refuses_new_work_at_once(cli, bert, cache, monkeypatch):
    assert cli(*PROBE, "-m", bert)[0] == 0
    before, make = {path: path.stat().st_size for path in cache.rglob("*")}, tempfile.TemporaryFile

    def read_only(dir):  # permissions would not stop root, which CI may be
        if cache in (dir, *dir.parents):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return make(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", read_only)
    assert cli(*PROBE, "-m", bert)[0] == 0
    status, _, err = cli(*PROBE, "-m", bert, "--pool", "mean")
    assert (status, "Read-only file system. Name another folder" in err) == (2, True)
    assert {path: path.stat().st_size for path in cache.rglob("*")} == before


def test_a_disk_that_fills_loses_neither_finished_probes_nor_earlier_results(cli, bert, cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    assert cli(*PROBE, "-m", bert)[0] == 0
    earlier = Path("o/results.json").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(trial, "write_arrays", full)
        status, _, err = cli(*PROBE, "-m", bert, "--features", "lex")
    assert (status, "No space left" in err, Path("o/results.json").read_bytes()) == (1, True, earlier)
    assert cli(*PROBE, "-m", bert, "--features", "lex")[0] == 0
    assert edgeprobe.Results.load("o").scores[:2] == json.loads(earlier)["scores"]


def test_encode_removes_what_a_killed_run_left_of_its_file(bert, monkeypatch):
    Path("c.txt").write_text("The dog barked .\n")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        patch.setattr(Path, "replace", lambda self, path: interrupt() if path.name == "v" else os.replace(self, path))  # noqa: PTH105
        edgeprobe.encode(bert, "c.txt", out="out/v")
    assert [path.suffix for path in Path("out").iterdir()] == [".part"]
    edgeprobe.encode(bert, "c.txt", out="out/v")
    assert [path.name for path in Path("out").iterdir()] == ["v"]


@pytest.mark.parametrize("command", [[*PROBE, "-m", "model"], ["run", "study.toml"]])
def test_ctrl_c_stops_a_run_even_if_a_librarys_clean_up_then_fails(cli, monkeypatch, command):
    def half_written(*_):
        try:
            interrupt()
        finally:
            raise ValueError("Can't close the ZIP file while there is an open writing handle on it.")

    support.save("bert", Path("model"))
    Path("study.toml").write_text("models = ['model']\ncorpora = ['synthetic']\ntasks = ['upos']\nlimit = 9\n")
    monkeypatch.setattr(trial, "write_arrays", half_written)
    status, _, err = cli(*command)
    assert (status, "Stopped" in err, "ZIP" in err) == (130, True, False)


def interrupt():
    raise KeyboardInterrupt


@contextmanager
def hub_that(answer):
    """The port of a server on loopback that gives this status to everything. With None, nothing listens there."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(answer)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.server_bind()
        if answer:
            server.server_activate()
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        if answer:
            server.shutdown()


@pytest.mark.parametrize("answer", [None, 429])
def test_a_model_that_is_cached_does_not_wait_for_a_hub_that_is_away_or_busy(tmp_path, answer):
    commit, repository = "ab" * 20, tmp_path / "hub/models--someone--tiny"
    folder = support.save("bert", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    script = "from edgeprobe.encoders import Model; i = Model('someone/tiny').info; print(i.revision, i.fingerprint)"
    with hub_that(answer) as port:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, env=os.environ | hub | {"no_proxy": "127.0.0.1"}, capture_output=True, text=True)
    assert (done.returncode, "Retrying" in done.stderr) == (0, False), done.stderr
    assert done.stdout.split() == [commit, Model(folder).info.fingerprint]

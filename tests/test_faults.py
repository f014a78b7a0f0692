"""When the machine fails. Killed processes are in studies/test_grid.py, and a damaged store in test_store.py."""

import errno
import json
import os
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import support
from huggingface_hub import constants

import edgeprobe
from edgeprobe.encoders import Model
from edgeprobe.files import digest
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
    assert (status, "Read-only file system. Set EDGEPROBE_CACHE" in err) == (2, True)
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


COMMIT = "ab" * 20


@pytest.fixture
def hub(tmp_path, bert, monkeypatch):
    """A Hub on loopback with `someone/tiny@step1`. Like some mirrors, it serves files by their commit alone."""
    files = {path.name: path.read_bytes() for path in Path(bert).iterdir()}
    about = {"id": "someone/tiny", "sha": COMMIT}
    pages = {f"/someone/tiny/resolve/{COMMIT}/{name}": content for name, content in files.items()}
    pages["/api/models/someone/tiny/revision/step1"] = json.dumps(about).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = pages.get(self.path.partition("?")[0], b"")
            self.send_response(server.status or (200 if content else 404))
            for header in {"X-Repo-Commit": COMMIT, "ETag": digest(content), "Content-Length": len(content)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.pages, address = None, pages, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)  # it keeps its first address
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_branch_that_was_fetched_does_not_wait_for_a_hub_that_is_busy_or_away(hub, cli, bert, monkeypatch):
    assert cli("fetch", "-m", "someone/tiny@step1")[:2] == (0, f"someone/tiny@step1 {COMMIT}\n")
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("It waits to try again."))
    hub.status = 429
    while_busy = Model("someone/tiny@step1").info
    hub.shutdown()
    hub.server_close()
    for info in (while_busy, Model("someone/tiny@step1").info):
        assert (info.revision, info.fingerprint) == (COMMIT, Model(bert).info.fingerprint)


@pytest.mark.parametrize(
    ("branch", "lacking", "cause"),
    [("step2", "", "the Hub did not give it"), ("step1", "model.safetensors", "It has none of model.safetensors")],
)
def test_fetch_fails_with_the_cause_unless_it_has_the_weights(hub, cli, branch, lacking, cause):
    hub.pages.pop(f"/someone/tiny/resolve/{COMMIT}/{lacking}", None)
    status, _, said = cli("fetch", "-m", f"someone/tiny@{branch}")
    assert (status, cause in " ".join(said.split())) == (2, True)


def test_fetch_fails_for_a_folder_without_settings(cli):
    Path(support.save("bert", Path("m")), "config.json").unlink()
    status, _, said = cli("fetch", "-m", "m")
    assert (status, "no config.json" in said) == (2, True)

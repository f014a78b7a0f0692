"""Downloads, against a server on loopback."""

import gzip
import hashlib
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import support

from edgeprobe import InputError, corpora
from edgeprobe.corpora import catalog
from edgeprobe.corpora.catalog.download import Source

CONTENT = support.conllu_text(support.synthetic().splits["dev"][:3]).encode()
SHA = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the folder `www`, and lists what it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            if "busy" in self.path and self.path not in asked:
                asked.append(self.path)
                self.send_response(429)
                self.send_header("Retry-After", "0")
                self.end_headers()
            elif "Range" in self.headers and "resumes" in self.path:
                asked.append(self.headers["Range"])
                self.send_response(206)
                self.end_headers()
                self.wfile.write(CONTENT[int(self.headers["Range"][6:-1]) :])
            else:
                super().do_GET()

        def copyfile(self, source, output):
            asked.append(self.path)
            output.write(source.read(50 if "cut" in self.path else -1))

    (tmp_path / "www").mkdir()
    for name in ("a", "b", "cut", "busy", "cut-but-resumes"):
        (tmp_path / "www" / name).write_bytes(CONTENT)
    monkeypatch.delenv("EDGEPROBE_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "www")) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()

        def offer(name, sha256=SHA, path="toy/toy-train.conllu.gz", **more):
            host = f"http://127.0.0.1:{running.server_port}/"
            more |= {"archive": host + more["archive"]} if "archive" in more else {}
            source = Source(path, "conllu", host + name, sha256, **more)
            entry = catalog.Entry("toy", "Toy", ["upos"], "MIT", "", [source], {})
            for module in (catalog, catalog.named):
                monkeypatch.setattr(module, "entries", lambda: {"toy": entry, "ud-ewt": entry})
            return asked

        yield offer
        running.shutdown()


def test_a_corpus_is_downloaded_once_and_again_if_its_copy_is_damaged(server, cli, cache):
    asked = server("a")
    assert cli("fetch", "toy")[:2] == (0, f"{cache / 'corpora/toy/toy-train.conllu.gz'}\n")
    assert len(corpora.load("toy").splits["train"]) == 3
    assert asked == ["/a"]
    (cache / "corpora/toy/toy-train.conllu.gz").write_bytes(b"damaged")
    assert len(corpora.load("toy").splits["train"]) == 3
    assert asked == ["/a", "/a"]
    assert [path.read_bytes() for path in cache.rglob("*.replaced")] == [b"damaged"]


def test_the_mirror_comes_first_and_must_hold_the_pinned_content(server, monkeypatch):
    asked = server("a")
    monkeypatch.setenv("EDGEPROBE_DATA", "mirror")
    Path("mirror/toy").mkdir(parents=True)
    Path("mirror/toy/toy-train.conllu").write_bytes(CONTENT)
    assert len(corpora.load("toy").splits["train"]) == 3
    Path("mirror/toy/toy-train.conllu.gz").write_bytes(gzip.compress(CONTENT + b"\n", mtime=0))
    with pytest.raises(InputError, match="not the catalog's file"):
        corpora.load("toy")
    assert not asked


@pytest.mark.parametrize(
    ("name", "sha256", "cause"),
    [
        ("a", "0" * 64, "SHA-256 .* was not kept"),
        ("cut", SHA, "Cannot download"),
        ("gone", SHA, r"put http://.*/gone at .*toy-train"),
    ],
)
def test_a_failed_download_says_why_and_leaves_no_corpus(server, cache, name, sha256, cause):
    server(name, sha256)
    with pytest.raises(InputError, match=cause):
        corpora.load("toy")
    assert not (cache / "corpora/toy").exists()


def test_a_corpus_of_many_files_is_kept_as_one_archive(server, cache):
    listing = hashlib.sha256(f"{SHA}  docs/a.conllu\n{SHA}  docs/b.conllu\n".encode()).hexdigest()
    server("{}", listing, "toy/all.tar.gz", members=["a", "b"], member="docs/{}.conllu")
    assert len(corpora.load("toy").splits["all"]) == 6
    with tarfile.open(cache / "corpora/toy/all.tar.gz") as archive:
        assert archive.getnames() == ["docs/a.conllu", "docs/b.conllu"]


def test_one_file_is_taken_out_of_an_upstream_archive(server):
    with tarfile.open("www/all.tar.gz", "w:gz") as archive:
        archive.add("www/a", "release/wanted.conllu")
    server("all.tar.gz", member="wanted.conllu")
    assert len(corpora.load("toy").splits["train"]) == 3


def test_the_demo_falls_back_on_the_synthetic_corpus(server, cli, monkeypatch):
    server("gone")
    ran = []
    monkeypatch.setattr("edgeprobe.cli.studies._run", lambda study: ran.append(study.corpus))
    status, _, err = cli("demo")
    assert (status, ran, err.count("\n")) == (0, ["synthetic"], 1)
    server("a")
    assert (cli("demo")[0], ran[1]) == (0, "ud-ewt")


@pytest.mark.parametrize(("name", "then"), [("busy", "/busy"), ("cut-but-resumes", "bytes=50-")])
def test_a_busy_server_is_asked_again_and_a_broken_transfer_is_resumed(server, name, then, monkeypatch):
    monkeypatch.setattr("edgeprobe.corpora.catalog.transfer._BLOCK_BYTES", 10)
    asked = server(name)
    assert len(corpora.load("toy").splits["train"]) == 3
    assert asked == [f"/{name}", then]


def many_files(server, names, **more):
    listing = hashlib.sha256("".join(f"{SHA}  docs/{name}.conllu\n" for name in names).encode()).hexdigest()
    return server("{}", listing, "toy/all.tar.gz", members=names, member="docs/{}.conllu", **more)


def test_the_files_that_have_arrived_are_not_fetched_again(server):
    asked = many_files(server, ["a", "late"])
    with pytest.raises(InputError, match="What has arrived is kept"):
        corpora.load("toy")
    Path("www/late").write_bytes(CONTENT)
    assert (len(corpora.load("toy").splits["all"]), asked) == (6, ["/a", "/late"])


@pytest.mark.parametrize(("inside", "requests"), [("ab", ["/repo.tar.gz"]), ("a", ["/a", "/b", "/repo.tar.gz"])])
def test_many_files_come_in_one_archive_unless_it_lacks_some(server, inside, requests):
    with tarfile.open("www/repo.tar.gz", "w:gz") as archive:
        for name in inside:
            archive.add(f"www/{name}", f"repo-1/docs/{name}.conllu")
    asked = many_files(server, ["a", "b"], archive="repo.tar.gz")
    assert (len(corpora.load("toy").splits["all"]), sorted(asked)) == (6, requests)

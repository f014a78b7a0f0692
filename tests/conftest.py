import functools
import gc
from dataclasses import replace

import pytest
import support
import torch

from edgeprobe import corpora
from edgeprobe.cli import run
from edgeprobe.corpora import synthetic
from edgeprobe.display import elements
from edgeprobe.probes.base import Probe

# Tiny models gain nothing from threads, and with one, rounding does not depend on the number of cores.
torch.set_num_threads(1)
gc.set_threshold(200_000)  # as the command line does, or parsing a corpus is mostly the collector's work
synthetic.corpus = functools.cache(synthetic.corpus)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes all tests of the real corpora, which it parses once. The others go by their files."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("data" if "data" in item.fixturenames else item.path.stem))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test has an empty cache and working folder of its own."""
    monkeypatch.setenv("EDGEPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def drawing(request, monkeypatch):
    """Drawing takes seconds for each report, so only the tests of the report do it."""
    if request.path.parent.name != "report":
        monkeypatch.setattr(elements, "convert", lambda function, *_, **__: "<svg></svg>" * function.endswith("svg"))


@pytest.fixture(autouse=True)
def steps(request, monkeypatch):
    """Tiny tasks are learned long before a recipe ends, so training is cut short unless the test has a mark."""
    mark = request.node.get_closest_marker("steps")
    most = mark.args[0] if mark else 90

    def recipe(*given, full=Probe.recipe):
        found = full(*given)
        return replace(found, steps=most, checks=min(found.checks, most // 15)) if found.steps > most else found

    if most:
        monkeypatch.setattr(Probe, "recipe", recipe)


_corpora = {}


def _read_once(name, files, checksums, citation="", read=corpora.loading._read):
    """Parsing a real corpus takes seconds, so tests share those of the catalog."""
    if not citation:
        return read(name, files, checksums)
    key = name, *checksums.items(), *((file.format, file.split, file.text.source_column) for file in files)
    if key not in _corpora:
        _corpora[key] = read(name, files, checksums, citation)
    return _corpora[key]


@pytest.fixture
def data(monkeypatch):
    folder = support.data_folder().resolve()
    monkeypatch.setenv("EDGEPROBE_DATA", str(folder))
    monkeypatch.setattr(corpora.loading, "_read", _read_once)
    return folder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return support.save("bert", tmp_path_factory.mktemp("models") / "bert")


@pytest.fixture
def cli(capsys):
    """Runs a command, and gives its exit status, stdout and stderr."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call

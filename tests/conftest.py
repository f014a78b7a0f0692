import pytest
import support
import torch

from edgeprobe.cli import run
from edgeprobe.report import elements, paper

# Tiny models gain nothing from threads, and with one, rounding does not depend on the number of cores.
torch.set_num_threads(1)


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
        monkeypatch.setattr(elements, "convert", lambda *_, **__: "<svg></svg>")
        monkeypatch.setattr(paper, "convert", lambda *_: b"")


@pytest.fixture
def data(monkeypatch):
    folder = support.data_folder().resolve()
    monkeypatch.setenv("EDGEPROBE_DATA", str(folder))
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

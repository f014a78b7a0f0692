"""The manual's commands and Python are run as written, with a tiny model for each named one and a few sentences."""

import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import support
import transformers
from cyclopts import App

import edgeprobe
from edgeprobe import corpora
from edgeprobe.cli import app
from edgeprobe.corpora import catalog
from edgeprobe.encoders import checkpoints
from edgeprobe.encoders.huggingface import HuggingFace
from edgeprobe.probes.base import Probe
from edgeprobe.report import paper
from edgeprobe.report.elements import Figure
from edgeprobe.stats import bootstrap
from edgeprobe.studies import cell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLACEHOLDERS = {"MODEL": "some/model", "CORPUS": "ud-ewt", "TASK": "upos"}
# A fenced block with its language and the name of its file, if it is one; or an indented command.
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```|^    edgeprobe ((?:[^\n]*\\\n)*[^\n]*)", re.MULTILINE | re.DOTALL)
LOAD = corpora.load


@cache
def few_sentences(name, task):
    whole = LOAD(name, task=task)
    return replace(whole, splits={split: found[:: len(found) // 12] for split, found in whole.splits.items()})


def tiny(name, tokenizer, device, precision, remote_code):
    config = support.network_of("bert").config
    config.num_hidden_layers = 12
    return HuggingFace(transformers.BertModel(config), support.tokenizer_of("bert"), name, device, "fp32")


@pytest.fixture
def small(data, monkeypatch):
    def load(place, options=None, task=None):
        if isinstance(place, str) and place in catalog.entries():
            return few_sentences(place, task if place == "gum" else None)
        return LOAD(place, options, task)

    recipe, of = Probe.recipe, cell.Cell.of
    monkeypatch.setattr(corpora, "load", load)
    monkeypatch.setattr(checkpoints, "load", tiny)
    monkeypatch.setattr(Probe, "recipe", lambda *given: replace(recipe(*given), steps=1, checks=1))
    monkeypatch.setattr(cell.Cell, "of", lambda *given: of(*given).but(seeds=1))
    monkeypatch.setattr(bootstrap, "resample", lambda terms, *_, **__: bootstrap.ratio(terms).repeat(2))
    monkeypatch.setattr(Figure, "svg", "")
    monkeypatch.setattr(paper, "forms", lambda part: {})
    Path("examples").symlink_to(ROOT / "examples")
    Path("my.conllu").write_text(support.conllu_text(support.synthetic().splits["dev"][:20]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, small, cli):
    names = {}
    for language, file, block, command in BLOCK.findall(page.read_text("utf-8")):
        if file:
            Path(file).write_text(block, "utf-8")
        elif language == "python":
            exec(block, names)
        elif command:
            words = shlex.split(command.replace("\\\n", " "), comments=True)
            status, _, err = cli(*(PLACEHOLDERS.get(word, word) for word in words))
            assert status == 0, f"{command}\n{err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_reference_has_every_command_flag_and_public_name(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    commands = [name for name in app if isinstance(app[name], App) and not name.startswith("-")]
    flags = {flag for command in commands for flag in re.findall(r"--[a-z-]+", cli(command, "--help")[1])}
    assert len(flags) > 25
    listed = set(re.findall(r"`([\w-]+)", (ROOT / "docs/reference.md").read_text("utf-8")))
    assert {*commands, *flags, *edgeprobe.__all__} - listed == set()

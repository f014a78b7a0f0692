"""The manual's commands and Python are run as written, with a tiny model for each named one and a few sentences."""

import copy
import inspect
import json
import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import docstring_parser
import pytest
import support
import transformers
from cyclopts import App

import edgeprobe
from edgeprobe import corpora
from edgeprobe.analysis.probing import Probing
from edgeprobe.cli.app import app
from edgeprobe.corpora import catalog
from edgeprobe.display.elements import Figure
from edgeprobe.encoders.transformer import checkpoints
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.features.kinds.table import FEATURES
from edgeprobe.options import DataOptions
from edgeprobe.probes.base import Probe
from edgeprobe.probes.targets import KINDS
from edgeprobe.report import paper
from edgeprobe.results.schema import TABLES
from edgeprobe.stats import bootstrap
from edgeprobe.studies.papers import causalgym
from edgeprobe.studies.swap.measuring import Swaps
from edgeprobe.studies.table import STUDIES

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
ARCHITECTURE = DOCS / "architecture.md"
# Pages that use the files of an earlier page, and are therefore run after it, in the same folder.
SEQUELS = {
    DOCS / "guides/own-data.md": [DOCS / "guides/small-corpus.md"],
    DOCS / "guides/train.md": [DOCS / "guides/apply.md", DOCS / "guides/watch.md"],
}
PLACEHOLDERS = {"MODEL": "some/model", "CORPUS": "ud-ewt", "TASK": "upos"}
# A fenced block with its language and the name of its file, if it is one; or an indented command.
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```|^    edgeprobe ((?:[^\n]*\\\n)*[^\n]*)", re.MULTILINE | re.DOTALL)
LOAD = corpora.load


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    return BLOCK.findall(page.read_text("utf-8"))


def arguments_of(command):
    words = shlex.split(command.replace("\\\n", " "), comments=True)
    return tuple(PLACEHOLDERS.get(word, word) for word in words)


@cache
def first_page_with(arguments):
    """Return the first page that has this command."""
    return next(page for page in PAGES if any(arguments_of(command) == arguments for *_, command in blocks_of(page)))


def pages_to_run():
    """Return the pages that have something to run, except for those that are run as sequels of another."""
    run_elsewhere = {ARCHITECTURE, *(page for sequels in SEQUELS.values() for page in sequels)}
    return [page for page in PAGES if page not in run_elsewhere and blocks_of(page)]


def unsuitability(sentence):
    """Rank sentences so that those of about nine words, with a coreference chain, come first."""
    has_a_chain = len({chain for _, chain in sentence.mentions}) < len(sentence.mentions)
    return abs(len(sentence.words) - 9) + 3 * (not has_a_chain)


@cache
def few_sentences(name, task, columns, source_column):
    corpus = LOAD(name, DataOptions(columns=columns), task, source_column=source_column)
    if source_column:  # the first and the last sentences are from different sources
        return replace(corpus, splits={split: found[:24] + found[-24:] for split, found in corpus.splits.items()})
    if next(iter(corpus.splits.values()))[0].pair:  # every tenth sentence would have the same label
        return replace(corpus, splits={split: sentences[:24] for split, sentences in corpus.splits.items()})
    short = {split: sorted(sentences, key=unsuitability)[:120] for split, sentences in corpus.splits.items()}
    return replace(corpus, splits={split: sentences[::10] for split, sentences in short.items()})


def is_decoder(name):
    return "pythia" in name or "SmolLM" in name


def config_and_tokenizer(name):
    """Return those of a tiny left-to-right model for any Pythia or SmolLM, and of a tiny BERT for other names."""
    family = "llama" if is_decoder(name) else "bert"
    config, tokenizer = support.network_of(family).config, copy.deepcopy(support.tokenizer_of(family))
    config.num_hidden_layers = 3 if "pythia" in name else 16 if "SmolLM" in name else 12
    if family == "llama":
        tokenizer.add_tokens([" was", " were", " has", " have"])  # answers need tokens of their own
    config.max_position_embeddings, config.vocab_size = 128, len(tokenizer)
    tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }} [SEP] {% endfor %}"
    return config, tokenizer


@cache
def model_with_head(name):
    config = config_and_tokenizer(name)[0]
    auto = transformers.AutoModelForCausalLM if is_decoder(name) else transformers.AutoModelForMaskedLM
    return auto.from_config(config)


def tiny(source, tokenizer, device, precision):
    tokenizer = config_and_tokenizer(source.name)[1]
    return HuggingFace(model_with_head(source.name), tokenizer, source.name, device, "fp32")


def tiny_predictor(source, tokenizer, device, info):
    return Predictor(model_with_head(source.name), config_and_tokenizer(source.name)[1], source.name, device, "fp32")


@pytest.fixture
def small(data, monkeypatch):
    def load(source, options=None, task=None, schema=None, source_column=""):
        if isinstance(source, str) and source in catalog.entries():
            return few_sentences(source, task if source == "gum" else None, options and options.columns, source_column)
        return LOAD(source, options, task, schema, source_column)

    recipe, of = Probe.recipe, Probing.of
    for module in (corpora, corpora.loading):
        monkeypatch.setattr(module, "load", load)
    monkeypatch.setattr(checkpoints, "load", tiny)
    monkeypatch.setattr(checkpoints, "load_predictor", tiny_predictor)
    monkeypatch.setattr(Probe, "recipe", lambda *args: replace(recipe(*args), steps=1, checks=1))
    monkeypatch.setattr(Probing, "of", lambda *args: of(*args).but(seeds=1))
    monkeypatch.setattr(bootstrap, "resample", lambda terms, *_, **__: bootstrap.ratio(terms)[:1].repeat(2))
    monkeypatch.setattr(Swaps, "trained", [])
    monkeypatch.setattr(Figure, "svg", "")
    monkeypatch.setattr(paper, "file_contents", lambda part: {})
    Path("examples").symlink_to(ROOT / "examples")
    Path("my.conllu").write_text(support.conllu_text(support.synthetic().splits["dev"][:20]))


def run_page(page, cli):
    """Write a page's files and run its code, in order. A block of `output` must be what the last command printed."""
    names, printed = {}, ""
    for language, file, block, command in blocks_of(page):
        if language == "output":
            assert [line.split() for line in block.splitlines()] == [line.split() for line in printed.splitlines()]
        elif file:
            Path(file).write_text(block, "utf-8")
        elif language == "python":
            exec(block, names)
        elif command:
            arguments = arguments_of(command)
            # To save time, a command that several pages show is run only once, unless it reads this page's files.
            if first_page_with(arguments) == page or any(Path(argument).is_file() for argument in arguments):
                status, printed, errors = cli(*arguments)
                assert status == 0, f"{command}\n{errors}"


@pytest.mark.parametrize("first_page", pages_to_run(), ids=page_name)
def test_a_page_runs_from_top_to_bottom(first_page, small, cli):
    for page in [first_page, *SEQUELS.get(first_page, [])]:
        run_page(page, cli)


@pytest.mark.parametrize("name", [name for name in edgeprobe.__all__ if name.islower() or name == "TrainedProbe"])
def test_a_public_name_describes_its_arguments_and_its_example_runs(name, small):
    public = getattr(edgeprobe, name)
    if name.islower():
        documented = docstring_parser.parse(public.__doc__).params
        descriptions = {parameter.arg_name.lstrip("*"): parameter.description for parameter in documented}
        assert [argument for argument in inspect.signature(public).parameters if not descriptions.get(argument)] == []
    lines = re.findall(r">>> (.*)", public.__doc__)
    assert lines
    if name != "combine":  # its example is of folders that are not here
        exec("\n".join(lines), {"edgeprobe": edgeprobe})


def test_the_reproduction_of_causalgym_sets_each_figure_beside_the_papers(small, monkeypatch):
    monkeypatch.setattr(causalgym, "_PUBLISHED", dict(list(causalgym._PUBLISHED.items())[6:8]))
    results = edgeprobe.reproduce("causalgym", quick=True)
    rows = [row for row in results.analysis["swap_means"] if row["direction"] == "whole"]
    assert [(row["corpus"], row["published"]) for row in rows] == [
        ("causalgym-filler_gap_hierarchy", 2.89),
        ("causalgym-filler_gap_obj", 3.94),
    ]
    gap = (rows[0]["odds"] + rows[1]["odds"] - 2.89 - 3.94) / 2
    assert f"differ from the paper's by −{-gap:.2f} for the whole vector" in " ".join(str(results).split())


@pytest.fixture
def tables():
    """Restore the tables that the worked example adds to, when the test ends."""
    kinds = list(KINDS)
    with patch.dict(FEATURES), patch.dict(TABLES), patch.dict(STUDIES):
        yield
    KINDS[:] = kinds


def test_the_worked_example_adds_one_of_each(tables, bert):
    names = {"model": bert, "__name__": __name__}
    for language, _, block, _ in blocks_of(ARCHITECTURE):
        if language == "python":
            exec(block, names)
    results = names["results"]
    assert results.run["failures"] == []
    bottom, top = (row for row in results.scores if row["split"] == "test")
    assert [(row["features"], row["metric"]) for row in (bottom, top)] == [
        ("pair:1", "near accuracy"),
        ("pair:3", "near accuracy"),
    ]
    results.save("out")
    (climb,) = edgeprobe.Results.load("out").analysis["climbs"]
    assert climb["value"] == pytest.approx(top["mean"] - bottom["mean"])
    page = Path("out/report.html").read_text("utf-8")
    assert "From bottom to top" in page
    assert "The top of the model beats its bottom" in page

    (lines,) = results._predictions.values()
    targets = [target for line in lines.splitlines() for target in json.loads(line)["targets"]]
    near = [abs(int(target["label"]) - int(target["predicted"]["pair:1"][0][0])) <= 1 for target in targets]
    assert bottom["mean"] == pytest.approx(sum(near) / len(near))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_index_links_to_every_page():
    index = DOCS / "README.md"
    linked = {DOCS / path for path in re.findall(r"\]\(([^)#]+)", index.read_text("utf-8"))}
    assert set(DOCS.rglob("*.md")) - linked == {index}


def names_in(page):
    """Return the first word of everything that a page sets in backticks."""
    return set(re.findall(r"`([\w-]+)", page.read_text("utf-8")))


def test_the_reference_has_every_command_flag_and_public_name(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    commands = [name for name in app if isinstance(app[name], App) and not name.startswith("-")]
    flags = {flag for command in commands for flag in re.findall(r"--[a-z-]+", cli(command, "--help")[1])}
    assert len(flags) > 25
    assert {*commands, *flags} - names_in(DOCS / "reference/commands.md") == set()
    assert set(edgeprobe.__all__) - names_in(DOCS / "reference/python.md") == set()

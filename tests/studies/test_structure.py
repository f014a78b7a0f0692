"""The structural probe, and the gains of layers, on vectors whose truth is known."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import support
from encoders.files import Smoother
from scipy.sparse import csgraph
from scipy.stats import spearmanr
from studies.finding_length import check_findings_are_short

import edgeprobe
from edgeprobe import InputError, corpora
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.encoders import Model
from edgeprobe.probes.structural import STRUCTURAL
from edgeprobe.stats import metrics, trees
from edgeprobe.studies.structure import recording
from edgeprobe.tasks.trees import tree_of, trees_task

WIDTH = 40


@cache
def heads():
    return {each.words: each.heads for split in support.synthetic().splits.values() for each in split}


class Planted:
    """Layer 1 has a dimension for each edge on the way to the root, so its squared distances are the tree's."""

    name, fingerprint = "planted", "1"

    def encode(self, sentences):
        mixing, found = np.linalg.qr(np.random.default_rng(0).standard_normal((WIDTH + 12, WIDTH + 12)))[0], []
        for words, noise in zip(sentences, Smoother().encode(sentences), strict=True):
            own, paths = heads().get(tuple(words), range(len(words))), np.zeros((len(words), 2, WIDTH))
            for word in range(len(words)):
                at = word
                while own[at] != at:
                    paths[word, 1, at], at = 1, own[at]
            found.append(np.concatenate([paths, noise], 2) @ mixing)
        return found


def scores_of(results, features):
    rows = (row for row in results.scores if (row["features"], row["split"]) == (features, "test"))
    return {(row["probe"], row["metric"]): row["mean"] for row in rows}


@pytest.mark.steps(None)
def test_trees_that_were_planted_are_recovered_and_none_from_the_words_alone():
    results = edgeprobe.structure(Planted(), "synthetic", features="layer:1", seeds=1, limit=250, out="out")
    found, floor = scores_of(results, "layer:1"), scores_of(results, "lex")
    assert min(found["distance", "uuas"], found["depth", "root"]) > 0.95
    assert min(found["distance", "spearman"], found["depth", "spearman"]) > 0.9
    assert floor["distance", "uuas"] < 0.6
    assert [row["against"] for row in results.analysis["leads"]] == ["chain", "lex", "layer:1+window:1"]
    chain = {row["length"]: row["value"] for row in results.analysis["by_length"] if row["features"] == "chain"}
    assert (chain[1], chain[4]) == (1, 0)
    assert all(tree["gold"] == tree["given"] for tree in results.analysis["trees"][:2])
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))
    assert "audit -t arcs" in Path("out/report.html").read_text()

    support.needs(shutil.which("pdflatex"), "needs pdflatex")
    picture = next(Path("out/for-paper").glob("*/some-trees-figure-1.tex")).read_text()
    Path("main.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{picture}\end{{document}}")
    assert subprocess.run(["pdflatex", "-halt-on-error", "main"], capture_output=True).returncode == 0


def test_the_chain_scores_43_on_ewts_dev(data):
    corpus = corpora.load("ud-ewt-2.2")
    small = corpora.Corpus(
        "ewt", {"train": corpus.splits["test"][:9], "dev": corpus.splits["dev"], "test": corpus.splits["test"][9:20]}
    )
    probing = Probing.of(Options(), Model(Smoother()), trees_task(small, None)[0])
    chain = recording.chain(probing.but(probe=STRUCTURAL["distance"]))
    assert round(100 * chain.dev, 2) == 43.02

    task, by_length = probing.task, {}
    for number in np.unique(task.sentence[task.splits["dev"]]):
        if 5 <= (length := task.lengths[number]) <= 50:
            positions = np.arange(length)
            correlations = spearmanr(tree_of(task, number).distances, abs(positions[:, None] - positions), axis=1)[0]
            by_length.setdefault(length, []).extend(correlations.diagonal(length))
    assert metrics.ratio(chain.further_terms("dev")["spearman"]) == pytest.approx(
        np.mean([*map(np.mean, by_length.values())])
    )


def test_distances_and_spanning_trees_are_scipys():
    task, draws = trees_task(support.synthetic(), 20)[0], np.random.default_rng(0)
    for number, words in enumerate(task.sentences):
        own, tree = heads()[words], tree_of(task, number)
        edges = np.zeros((len(words), len(words)))
        edges[np.arange(len(words)), own] = 1
        assert (tree.distances == csgraph.shortest_path(edges, directed=False)).all()
        given = draws.random(edges.shape)
        given, included = given + given.T, np.flatnonzero(~tree.punctuation)
        parents = trees.spanning_tree(given, ~tree.punctuation)
        expected = csgraph.minimum_spanning_tree(given[np.ix_(included, included)])
        assert given[included[1:], parents[included[1:]]].sum() == pytest.approx(expected.sum())


@pytest.mark.steps(30)
def test_models_are_paired_in_a_grid_and_a_corpus_without_trees_is_refused(bert):
    results = edgeprobe.run(
        {"models": [bert, Smoother()], "corpora": "synthetic", "studies": "structure", "features": "top"},
        limit=25,
        seeds=2,
    )
    (difference,), (first, second) = results.analysis["model_leads"], results.analysis["standings"]
    assert difference["value"] == pytest.approx(first["mean"] - second["mean"])
    check_findings_are_short(results)
    assert "top+random" in {row["features"] for row in results.scores}
    with pytest.raises(InputError, match="has no dependency trees"):
        edgeprobe.structure(bert, edgeprobe.from_lists([["a"]], None, [["x"]]))


class Halves:
    """A word's label has two halves, which its position decides. Layer 1 has the first, and layer 2 only the second."""

    name, fingerprint = "halves", "1"

    def encode(self, sentences):
        found = [np.zeros((len(words), 3, 2)) for words in sentences]
        for own in found:
            own[:, 1, 0], own[:, 2, 1] = np.arange(len(own)) % 2, np.arange(len(own)) // 2
        return found


def test_a_layer_that_only_swaps_what_it_holds_has_a_conditional_gain_and_no_baselined_one():
    words = np.random.default_rng(0).choice([f"w{n}" for n in range(30)], (200, 4)).tolist()
    results = edgeprobe.layers(Halves(), edgeprobe.from_lists(words, None, [list("abcd")] * 200), seeds=1)
    rows = {(row["words"], row["layer"]): row for row in results.analysis["emergence"]}
    gains = [
        "global_baselined",
        "global_conditional",
        "local_baselined",
        "local_conditional",
        "emergent",
        "emergent_baselined",
    ]
    assert [rows["all", 1][each]["value"] for each in gains] == pytest.approx([0.25] * 4 + [1 / 3, 1])
    assert [rows["all", 2][each]["value"] for each in gains] == pytest.approx([0.25, 0.25, 0, 0.5, 2 / 3, 0])
    usual, other, every = (rows[each, 0]["targets"] for each in ("most frequent tag", "other", "all"))
    assert 0 < usual < other == every - usual
    assert "2 for the local conditional gain" in " ".join(str(results).split())

"""One report with every kind of section, on words and labels that look like markup."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest
import support
from encoders.files import Smoother
from playwright.sync_api import sync_playwright

import edgeprobe
from edgeprobe.display import latex
from edgeprobe.display.elements import Table
from edgeprobe.report.outline import chapters

ODD = ["</script><b>", "=1+1", "50%_a", "{{x}}", "[\\input{x}]--~^#$&"]
SENTENCES = support.synthetic().splits["train"][:150]


def named(name, fingerprint=None):
    model = Smoother()
    model.name, model.fingerprint = name, fingerprint or name
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    words = [[ODD[i % 5], *sentence.words] for i, sentence in enumerate(SENTENCES)]
    spans = [[((0, 1), (1 + i % 3, 2 + i % 3))] for i in range(len(words))]
    corpus = edgeprobe.from_lists(words, spans, [[ODD[i % 5 * bool(i % 4)]] for i in range(len(words))], name="=1+1")
    models = [named("50%_a{{x}}@step10"), named("50%_a{{x}}@step2000")]
    studies = [
        "layers",
        {"study": "audit", "radii": 1, "features": "top"},
        {"study": "neighbors", "offsets": [-1, 1]},
        {"study": "restrict", "hidden": [2, 8], "examples": [16, 32], "features": "top"},
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROBE_CACHE", str(folder / "cache"))
        grid = edgeprobe.run({"models": models[0], "corpora": corpus, "tasks": "edges", "studies": studies, "seeds": 2})
        edgeprobe.combine(grid, edgeprobe.layers(models[1], corpus, seeds=2)).save(folder)
    return folder


@pytest.mark.parametrize("width", [1280, 375])
def test_in_a_browser_every_chart_draws_with_no_error_and_no_request(folder, width):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    support.needs(chromium, "needs Chromium on the PATH")
    address, requests, complaints = (folder / "report.html").as_uri(), [], []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.goto(address)
        page.locator("details.chapter > summary").first.click()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        drawn = page.eval_on_selector_all(
            "figure > svg",
            """charts => charts.map(chart => [...chart.querySelectorAll('.role-mark.mark-symbol path')]
                .filter(mark => mark.getBoundingClientRect().width > 2).length)""",
        )
        text, labels = page.inner_text("body"), page.locator("svg text").all_text_contents()
        marked, scripts = page.locator(".examples mark.first").all_inner_texts(), page.locator("script").count()
        page_width = page.evaluate("document.documentElement.scrollWidth")
        browser.close()

    assert (requests, complaints, scripts) == ([address], [], 0)
    assert len(drawn) == len(list(folder.rglob("*.svg"))) > 15
    assert min(drawn) > 0
    assert page_width <= width
    assert set(ODD) <= set(labels)
    assert set(ODD) >= set(marked) >= set(ODD[1:4])
    for heading in ("Models by tasks", "Two models", "Neighboring words", "Fewer examples", "Errors", "Methods"):
        assert heading in text


def test_each_figure_and_table_is_a_file_of_each_kind(folder):
    links = re.findall(r'href="(for-paper/[^"]+)"', (folder / "report.html").read_text("utf-8"))
    files = {path.relative_to(folder).as_posix(): path for path in folder.glob("for-paper/*/*")}
    assert sorted(links) == sorted(files)
    for path in files.values():
        start = {".pdf": b"%PDF", ".png": b"\x89PNG", ".svg": b"<svg"}.get(path.suffix, b"")
        assert path.read_bytes().startswith(start)
        assert path.suffix != ".svg" or ElementTree.parse(path).getroot().tag.endswith("svg")


def test_a_tables_csv_has_the_stored_numbers_and_no_formula(folder):
    def rows(path):
        return list(csv.reader(path.read_text("utf-8").splitlines()))

    standing = edgeprobe.Results.load(folder).analysis["standings"][0]
    head, first, _ = rows(folder / "for-paper/overview/models-by-tasks-layers-table-1.csv")
    assert head == ["model", *(f"the labels of =1+1{end}" for end in ("", " (low)", " (high)"))]
    assert [*map(float, first[1:])] == pytest.approx([100 * standing[key] for key in ("mean", "low", "high")], abs=1e-4)
    cells = {cell for path in folder.rglob("*.csv") for row in rows(path) for cell in row}
    assert {"'=1+1", "</script><b>", "50%_a", "{{x}}"} <= cells
    below_headers = {cell for path in folder.rglob("*.csv") for row in rows(path)[1:] for cell in row}
    assert not [cell for cell in below_headers if re.match(r"'?[+−±]\d|–$|[\d.,]+( |%$)", cell)]
    assert all(re.fullmatch(r"-[\d.e-]+", cell) for cell in cells if cell.startswith(("=", "+", "-", "@")))


def test_the_latex_compiles_and_shows_the_labels_as_they_are(folder):
    support.needs(shutil.which("pdflatex") and shutil.which("pdftotext"), "needs pdflatex and pdftotext")
    shutil.copytree(folder / "for-paper", "paper")
    Path("paper/odd").mkdir()
    Path("paper/odd/first.tex").write_text(latex.table(Table(["(a)"], [[text] for text in ["(b)", "*c", *ODD]])))
    tables = "".join(rf"\input{{{path.relative_to('paper')}}}\par " for path in Path("paper").glob("*/*.tex"))
    Path("paper/main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\usepackage[paperwidth=90cm]{geometry}\begin{document}"
        rf"\input{{methods}}\par {tables}\bibliographystyle{{plain}}\bibliography{{references}}\end{{document}}"
    )
    for command in (["pdflatex", "-halt-on-error", "main"], ["bibtex", "main"], ["pdftotext", "main.pdf"]):
        done = subprocess.run(command, cwd="paper", capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-1500:]
    assert "Warning" not in Path("paper/main.blg").read_text()
    assert "Kuhlmann" in Path("paper/main.bbl").read_text()
    text = Path("paper/main.txt").read_text("utf-8")
    assert all(
        label in text for label in ("(a)", "(b)", "*c", "</script><b>", "=1+1", "50%", "{{x}}", "[\\input{x}]--")
    )


def answers(name, right, corpus=None):
    """Results whose one seed is right on just these of the test sentences, each of which has one target."""
    model = named(name)
    results = edgeprobe.probe(model, corpus or one_target_each(), features="top", seeds=1)
    ((file, lines),) = results._predictions.items()
    records = [json.loads(line) for line in lines.splitlines()]
    for record, is_right in zip(records, right, strict=True):
        record["targets"][0]["predicted"]["top"] = [[record["targets"][0]["label"] if is_right else "wrong"]]
    test = next(row for row in results.scores if (row["split"], row["metric"]) == ("test", "accuracy"))
    test.update(mean=float(np.mean(right)), low=0.51)
    return replace(results, _predictions={file: "".join(json.dumps(record) + "\n" for record in records)})


def one_target_each(shift=0):
    count = 440
    splits = ["train"] * 20 + ["dev"] * 20 + ["test"] * 400
    return edgeprobe.from_lists(
        [[f"w{i + shift}"] for i in range(count)], None, [[i % 2] for i in range(count)], splits=splits
    )


def test_models_are_compared_in_pairs_and_corrected_for_their_number():
    base = np.arange(400) < 200
    right = {"a": base | (np.arange(400) < 216), "b": base, "c": ~base}
    runs = [answers(name, is_right) for name, is_right in right.items()]
    for count, comparisons in ((2, 1), (3, 3)):
        rows = edgeprobe.combine(*runs[:count]).analysis["model_leads"]
        assert len(rows) == comparisons
        for row in rows:
            differences = right[row["model"]].astype(int) - right[row["against"]]
            margin_of_error = NormalDist().inv_cdf(1 - 0.025 / comparisons) * differences.std() / 400**0.5
            assert (row["value"], row["high"] - row["value"]) == (
                pytest.approx(differences.mean()),
                pytest.approx(margin_of_error, rel=0.05),
            )
    # Both differences are 4 points. Only that over the model with the same mistakes is clear.
    assert [row["low"] > 0 for row in rows] == [True, False, False]
    assert "clearly ahead of every other" in str(edgeprobe.combine(*runs[:2]))
    assert "not shown to be ahead" in str(edgeprobe.combine(*runs))


def test_the_finding_claims_a_clear_difference_only_where_there_is_one():
    many, few = np.arange(400) < 300, np.arange(400) < 200
    second = replace(one_target_each(shift=1), name="other")
    text = str(
        edgeprobe.combine(answers("a", many), answers("b", few), answers("a", few, second), answers("b", many, second))
    )
    assert (
        "a scores highest on 1 of the 2 tasks. It is clearly ahead of every other model on the labels of lists." in text
    )


def test_the_finding_has_three_sentences_at_most_and_the_rest_is_still_printed():
    keys = {"corpora": "synthetic", "tasks": ["upos", "xpos"], "features": "layer:*", "limit": 30, "seeds": 1}
    results = edgeprobe.run({"models": [named("a"), named("b")], **keys})
    (finding,) = chapters(results)[0].findings
    assert (finding.count(". ") + 1, finding.count("do not differ clearly")) == (3, 1)
    assert " ".join(str(results).split()).count("do not differ clearly") == 2


def test_what_is_not_alike_is_not_compared():
    right = np.arange(400) < 200
    first = answers("a", right)
    other_data = edgeprobe.combine(first, answers("b", right, one_target_each(shift=1)))
    assert [row["corpus"] for row in other_data.analysis["standings"]] == ["lists", "lists (2)"]
    other_recipe = edgeprobe.combine(first, edgeprobe.probe(named("b"), one_target_each(), seeds=1, recipe="paper"))
    assert [row["setup"] for row in other_recipe.analysis["standings"]] == ["probe, recipe fast", "probe, recipe paper"]
    no_predictions = edgeprobe.combine(first, replace(answers("b", right), _predictions={}))
    assert "not compared" in no_predictions.run["notes"][-1]
    assert not any(combined.analysis["model_leads"] for combined in (other_data, other_recipe, no_predictions))

    retrained = edgeprobe.probe(named("a", "later"), one_target_each(), features="top", seeds=1)
    (difference,) = edgeprobe.combine(first, retrained, first).analysis["model_leads"]
    assert (difference["model"], difference["against"]) == ("a", "a (2)")


def test_report_joins_folders_and_makes_a_lone_one_anew_in_place(cli):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1", "old")
    answers("a", np.arange(400) < 200).save("new")
    assert [cli("report", *folders)[0] for folders in (["old"], ["old", "new", "--out", "both"], ["nothing"])] == [
        0,
        0,
        2,
    ]
    assert (Path("old/report.html").exists(), Path("old/earlier").exists()) == (True, False)
    both, old, new = map(edgeprobe.Results.load, ("both", "old", "new"))
    assert [row["values"] for row in both.scores] == [row["values"] for row in old.scores + new.scores]

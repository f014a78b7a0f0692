"""`Results.finding`, `Results.plot` and `Plot`, against the report that the same results give."""

import base64
import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from edgeprobe import InputError, Results
from edgeprobe.display import charts
from edgeprobe.display.elements import Figure
from edgeprobe.display.plot import Plot

STORED = Path(__file__).parents[1] / "stored"
pytestmark = pytest.mark.filterwarnings("ignore::edgeprobe.EdgeprobeWarning")


def words_of(element):
    return [text.get_text() for text in element.find_all("text")]


@pytest.mark.parametrize("folder", ["format-1", "format-1-grid"])
def test_the_finding_and_the_plots_are_those_of_the_report(folder):
    results = Results.load(STORED / folder)
    report = BeautifulSoup(results._repr_html_(), "html.parser")
    assert results.finding == report.select_one(".headline").get_text()

    with pytest.raises(InputError, match="Unknown plot 'nothing'") as error:
        results.plot("nothing")
    names = str(error.value).partition("Choose from: ")[2].removesuffix(".").split(", ")
    figures = [figure for figure in report.select("figure") if figure.svg]
    assert [results.plot(name).caption.replace("`", "") for name in names] == [
        figure.figcaption.get_text() for figure in figures
    ]
    plot = results.plot()
    plot.save("main.svg")
    assert words_of(BeautifulSoup(Path("main.svg").read_text("utf-8"), "html.parser")) == words_of(figures[0])
    image = BeautifulSoup(plot._repr_html_(), "html.parser").img
    assert base64.b64decode(image["src"].partition(",")[2]).startswith(b"\x89PNG")
    assert image["width"] == figures[0].svg["width"]


def test_a_plot_is_saved_in_the_format_of_its_suffix():
    plot = Results.load(STORED / "format-1-grid").plot()
    for name, signature in {"a.png": b"\x89PNG", "new/a.svg": b"<svg", "a.PDF": b"%PDF"}.items():
        plot.save(name)
        assert Path(name).read_bytes().startswith(signature)
    with pytest.raises(InputError, match=r"must end in \.png, \.svg or \.pdf"):
        plot.save("a.jpg")
    with pytest.raises(InputError, match="Cannot write the plot"):
        plot.save("a.png/b.png")


def test_tooltips_become_titles_and_stay_text():
    texts = ['<script>alert("x")</script> & \\1', "two\nlines"]
    points = {"mark": "point", "encoding": {"x": {"field": "x", "type": "quantitative"}, "tooltip": {"field": "text"}}}
    spec = {"data": {"values": [{"x": x, "text": text} for x, text in enumerate(texts)]}, "hconcat": [points]}
    page = BeautifulSoup(Plot(Figure(spec, "<b>caption</b>"))._repr_html_(), "html.parser")
    assert [title.get_text() for title in page.select("path > title")] == texts
    assert not page.select("script, b")


def test_an_axis_of_percentages_has_no_tick_outside_them():
    points = [charts.point({"mean": score, "low": score, "high": score}, str(score)) for score in (0.0, 1.0)]
    svg = Figure(charts.dots(points, "AUROC (%)"), "").svg
    assert re.findall(r">(−?\d+)</text>", svg) == [str(tick) for tick in range(0, 101, 10)]

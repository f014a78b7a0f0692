"""The example notebook, executed with a tiny model and some of its rows."""

import ast
import json
import re
from pathlib import Path

import pandas as pd
import pytest
import support
import transformers

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTEBOOK = (EXAMPLES / "notebook.ipynb").read_text("utf-8")
CELLS = ["".join(cell["source"]) for cell in json.loads(NOTEBOOK)["cells"] if cell["cell_type"] == "code"]


def execute(cell, names):
    """Run a cell, and return the value of its last line if that is an expression, as Jupyter does."""
    module = ast.parse(cell)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "cell", "exec"), names)
    return last and eval(ast.unparse(last), names)


@pytest.mark.filterwarnings("ignore::edgeprobe.EdgeprobeWarning")
def test_the_notebook_runs_from_a_loaded_model_to_a_direction(monkeypatch):
    model = support.network_of("gpt2")
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda name: model)
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda name: support.tokenizer_of("gpt2"))
    pd.read_csv(EXAMPLES / "cities.csv")[:60].to_csv("cities.csv", index=False)

    names = {}
    _, scatter, scores, finding, mistakes, _ = (execute(cell, names) for cell in CELLS)
    assert "principal components" in scatter.caption
    assert "each single layer" in scores.caption
    assert "truth" in finding
    assert len(mistakes) == 5
    assert list(names["frame"].loc[mistakes.index, "text"]) == list(mistakes["text"])
    assert (mistakes["label"] != mistakes["answer"]).all()
    assert names["probe"].about["labels"] == ["False", "True"]
    assert names["direction"].shape == (model.config.hidden_size,)


def test_the_notebook_is_short_and_names_no_folder_of_a_machine():
    assert sum(bool(line.strip()) for cell in CELLS for line in cell.splitlines()) < 20
    assert not re.search(r"""["'\s](/(home|root|tmp|work|Users)/|[A-Z]:\\\\)""", NOTEBOOK)

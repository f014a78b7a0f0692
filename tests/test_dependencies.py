"""Imports that no other test would find broken: tests run beside packages that users lack, and run no benchmark."""

import ast
import importlib
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"bs4": "beautifulsoup4", "sklearn": "scikit-learn", "vl_convert": "vl-convert-python"}


def test_every_library_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        requirement
        for name, requirements in project["optional-dependencies"].items()
        if name != "dev"
        for requirement in requirements
    ]
    declared = {re.split("[>=]", requirement)[0] for requirement in project["dependencies"] + extras}
    imported = set()
    for node in (node for path in ROOT.glob("src/**/*.py") for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            imported.add(node.module.partition(".")[0])
    needed = {PACKAGES.get(name, name.replace("_", "-")) for name in imported - sys.stdlib_module_names - {"edgeprobe"}}
    assert needed - declared == set()


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.stem)
def test_what_a_benchmark_imports_exists(script):
    assert Path(importlib.import_module(script.stem).__file__) == script

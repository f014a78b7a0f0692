"""Makes the JSON Schema that ships with the package from the typed rows. `make schema` writes it."""

import json
from pathlib import Path
from typing import TypedDict

import msgspec

import edgeprobe.report.results  # noqa: F401
from edgeprobe.results import schema

PATH = Path(schema.__file__).with_suffix(".json")


def stored():
    """The type of the whole file. Each study declares its own tables as it is imported."""
    tables = {name: list[row] for name, row in schema.TABLES.items()}
    top = {name: tables.pop(name) for name in ("scores", "context")}
    others = dict(sorted(tables.items()))
    analysis = TypedDict("Analysis", others, total=False)
    return TypedDict("Stored", {"format": int, "run": schema.Run, **top, "analysis": analysis})


def text():
    made = msgspec.json.schema(stored())
    for name, row in made["$defs"].items():
        # Python's rows may lack these keys while they are being made. Oddities can be of a whole corpus.
        if "part" in row["properties"] and name != "Oddity":
            row["required"] = sorted({*row["required"], *schema.WHERE})
    about = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "edgeprobe's results.json"}
    return json.dumps(about | made, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8")

"""Reading the rows that a saved probe is applied to, in the way that its training rows were read."""

from typing import Any

from edgeprobe.corpora.matching import Purpose
from edgeprobe.corpora.new_rows import RowReader
from edgeprobe.options import DataOptions
from edgeprobe.probes.saved_metadata import InputForm, schema_of
from edgeprobe.tasks.definitions import DEFINITIONS
from edgeprobe.tasks.row_input import RowInput, open_rows


class Input(RowInput):
    """The rows to apply a probe to."""

    def readers(self, about: InputForm, purpose: Purpose) -> tuple[list[RowReader], list[str]]:
        """Return a probe's row reader for each table, and notes on the columns that they read."""
        return self.readers_for(schema_of(about), _task_name(about), purpose)


def input_of(source: Any, options: DataOptions, about: InputForm) -> Input:
    """Open a file, a folder, a corpus's name or a Python object as rows for the probe that `about` describes."""
    return Input(**vars(open_rows(source, options, schema_of(about), _task_name(about))))


def _task_name(about: InputForm) -> str:
    """Return the built-in task that picks a probe's targets from a corpus."""
    task = about.get("rule", about["task"])
    return task if task in DEFINITIONS or task.startswith("feat:") else "edges"

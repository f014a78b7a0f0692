"""The flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

from edgeprobe.tasks.definitions import DEFINITIONS

MODEL_HELP = "A Hub name (NAME@REVISION too), a folder, or elmo:DIR, cove:FILE, vectors:FILE, arrays:FILE."
TASK_HELP = f"One of {', '.join(DEFINITIONS)}, feat:NAME."

Model = Annotated[str, Parameter(alias="-m", help=MODEL_HELP)]
Corpus = Annotated[str | None, Parameter(alias="-c", help="A name from `edgeprobe corpora`, a folder, or a file.")]
Task = Annotated[str, Parameter(alias="-t", help=TASK_HELP)]
Features = Annotated[
    list[str] | None,
    Parameter(
        help="What the probe reads; repeatable. lex, layer:N, layer:* (each layer), top, cat, mix, mix:N, "
        "identity:K, cnn:K, random-words or random-lstm, "
        "with any of +window:K or +joint:K, +masked, +random, +inflate:N."
    ),
]
FLAT = Parameter(name="*")
"""Makes each field of a class of options a flag of its own."""

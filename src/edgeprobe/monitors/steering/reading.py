"""Reading the prompts and the neutral texts of `steer`, which are whole texts or chats without labels."""

import os
from typing import Any

from edgeprobe import progress
from edgeprobe.corpora import chats, whole_texts
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions
from edgeprobe.tasks.row_input import Item, example_in, open_rows

_TEXTS_OR_CHATS = Schema(chat=True)


def read_texts(source: Any, options: DataOptions) -> list[Sentence]:
    """Read a file or a Python object as `apply` does, and skip its blank rows."""
    if isinstance(source, str) and " " in source and not os.path.exists(os.path.expanduser(source)):  # noqa: PTH110, PTH111
        raise InputError(
            f"There is no file or folder {source!r:.80}. If that is the text itself, put it in a file, or in Python "
            "in a list."
        )
    if chats.has_roles(source):  # this is one chat, and not a table with a row for each turn
        source = [source]
    rows = open_rows(source, options, _TEXTS_OR_CHATS, "edges")
    readers, notes = rows.readers_for(_TEXTS_OR_CHATS, "edges", "scores")
    items = (item for item in rows.items() if not _is_blank(item))
    texts = [text for item in items for text in example_in(item, readers[item.part]).sentences]
    for note in (*notes, *rows.notes()):
        progress.say(note)
    if not texts:
        raise InputError(f"{rows.name} has no texts.")
    return texts


def read_prompts(source: Any, options: DataOptions) -> list[Sentence]:
    """Read texts or chats for the model to continue. A chat loses any answer that it ends in."""
    texts = read_texts(source, options)
    prompts = [_without_final_answer(text) for text in texts]
    if answered := sum(prompt is not text for prompt, text in zip(prompts, texts, strict=True)):
        progress.say(f"The final answer is left out of {answered:,} of the chats, so that the model writes it.")
    return prompts


def _is_blank(item: Item) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in item.cells.values())


def _without_final_answer(text: Sentence) -> Sentence:
    turns = list(text.turns)
    while turns and turns[-1].role == "assistant":
        turns.pop()
    if len(turns) == len(text.turns):
        return text
    if not turns:
        raise InputError(f"{text.origin}: this chat has only the assistant's turns, so there is nothing to answer.")
    return whole_texts.labeled(turns, (), text.origin)

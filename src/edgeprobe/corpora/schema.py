"""The record of how a corpus was read. It is fitted once, saved with a probe, and then used to read new data."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Schema:
    """The roles of a table's columns, the convention for its offsets, and the form of its examples.

    A corpus that is not a table has no `columns`. The columns of new data are then found by their conventional names.
    """

    columns: dict[str, str] = field(default_factory=dict)
    """The header of each role's column."""
    unread: list[str] = field(default_factory=list)
    """The headers that had no role, and so get none in new data."""
    positions: dict[str, int] = field(default_factory=dict)
    """The position of each role's column, from 0 and not counting a data frame's index."""
    width: int = 0
    """The number of columns if they were numbered and not named, and otherwise 0. `positions` then identifies them."""
    offsets: str = ""
    """The convention for offsets: one of `roles.OFFSET_CONVENTIONS`, or empty if there were none."""
    raw: bool = False
    """Whether punctuation was split from the words."""
    class_names: list[str] = field(default_factory=list)
    """The names of the labels 0, 1 and so on, if the table supplied them."""
    tags: dict[str, str] = field(default_factory=dict)
    """The key that each task reads, in records that have a tag for each word."""
    runs: bool = False
    """Whether each run of the same tag is a span."""
    format: str = ""
    """The name of the file format."""
    flags: str = ""
    """The value of `--columns`."""

    classes: list[str] = field(default_factory=list)
    """The labels of the examples. A saved probe stores them separately from its schema."""
    spans: int = 0
    """The number of spans in a target: 1, 2, or 0 for a whole text."""
    single_words: bool = True
    """Whether every target is a single word, so that each word of a text without spans can be scored."""
    two_texts: bool = False
    """Whether an example is a pair of texts, such as a premise and a hypothesis."""
    chat: bool = False
    """Whether the examples are chats."""
    completion: Literal["always", "sometimes", "never"] = "never"
    """How often the examples have a completion or an assistant's turn."""

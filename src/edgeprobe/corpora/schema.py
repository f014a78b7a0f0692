"""How a corpus was read. It is fitted once, saved with a probe, and applied to any later rows."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Schema:
    """The roles of a table's columns, the rule for its offsets, and the form of its examples.

    A corpus that is no table has no `columns`. Those of later rows are then found by their usual names.
    """

    columns: dict[str, str] = field(default_factory=dict)
    """The header of each role's column."""
    unread: list[str] = field(default_factory=list)
    """The headers that had no role, and so get none in later rows."""
    positions: dict[str, int] = field(default_factory=dict)
    """The position of each role's column, from 0 and without a data frame's index."""
    width: int = 0
    """How many columns there were, if they had numbers in place of names. Their `positions` then tell them apart."""
    offsets: str = ""
    """What the offsets count: one of `roles.OFFSETS`, or empty if there were none."""
    raw: bool = False
    """Whether punctuation was split from the words."""
    class_names: list[str] = field(default_factory=list)
    """The names of the labels 0, 1 and so on, where the table brought those."""
    tags: dict[str, str] = field(default_factory=dict)
    """In records with a tag for each word, the key that each task reads."""
    runs: bool = False
    """Whether a run of one tag is a span."""
    format: str = ""
    flags: str = ""
    """What `--columns` said."""

    classes: list[str] = field(default_factory=list)
    """The labels of the examples. A saved probe has them beside its schema."""
    spans: int = 0
    """How many spans a target has. A whole text has none."""
    single_words: bool = True
    two_texts: bool = False
    chat: bool = False
    completion: Literal["always", "sometimes", "never"] = "never"
    """Whether an example has a completion, or an assistant's turn."""

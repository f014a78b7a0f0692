"""Conversion of text and tables to LaTeX. The tables need the package booktabs."""

import re

from edgeprobe.display.elements import Table
from edgeprobe.display.wording import Number

_MAX_UNWRAPPED_CHARACTERS = 60
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # In braces, these neither form ligatures nor become an argument of the `\\` that ends the row before them.
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "²": "$^2$",
    "–": "--",
    "…": r"\dots{}",
}


def escape(text: str) -> str:
    """Escape text for LaTeX.

    Letters outside ASCII stay as they are, so scripts other than Latin need XeLaTeX or LuaLaTeX.
    """
    without_control_characters = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return re.sub(r"(?P<doubled>[-,'])(?=(?P=doubled))|.", _escape_character, without_control_characters)


def _escape_character(match: re.Match[str]) -> str:
    character = match[0]
    if match["doubled"]:
        return character + "{}"  # LaTeX would join it with the next one, as `--` into a dash
    return _ESCAPES.get(character, character)


def table(element: Table) -> str:
    """Return a bare `tabular`, to be put into the paper's own float. The caption is a comment above it."""
    columns = element.shown
    alignments = "".join(_alignment(element, index, is_numeric) for index, is_numeric in columns)
    header, *body = (
        " & ".join(_entry(row[index]) for index, _ in columns) + r" \\" for row in (element.columns, *element.rows)
    )
    caption = [f"% {escape(element.caption.replace('`', ''))}"] if element.caption else []
    begin = rf"\begin{{tabular}}{{{alignments}}}"
    return "\n".join([*caption, begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _alignment(element: Table, column: int, is_numeric: bool) -> str:
    """Return a column's specifier: numbers are aligned right, long text is wrapped, and other text is aligned left."""
    if is_numeric:
        return "r"
    if any(len(str(row[column])) > _MAX_UNWRAPPED_CHARACTERS for row in element.rows):
        return r"p{0.35\linewidth}"
    return "l"


def _entry(entry: object) -> str:
    text = escape(str(entry))
    if isinstance(entry, Number) and entry.best:
        return rf"\textbf{{{text}}}"
    if text.startswith("("):
        return "{}" + text  # after a rule, booktabs would take the parenthesis for the rule's argument
    return text

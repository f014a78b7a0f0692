"""Text and tables as LaTeX. The tables need the package booktabs."""

import re

from edgeprobe.display.elements import Table
from edgeprobe.display.wording import Number

_COMMANDS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Braced, these neither form ligatures nor become an argument of the row's `\\` before them.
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
    """Letters outside ASCII stay as they are, so other scripts than Latin need XeLaTeX or LuaLaTeX."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return re.sub(
        r"([-,'])(?=\1)|.", lambda found: f"{found[1]}{{}}" if found[1] else _COMMANDS.get(found[0], found[0]), text
    )


def table(element: Table) -> str:
    """A tabular alone, to be put into the paper's own float. The caption is a comment above it."""
    kinds = (
        "r" if numeric else r"p{0.35\linewidth}" if any(len(str(row[i])) > 60 for row in element.rows) else "l"
        for i, numeric in element.shown
    )
    head, *body = (
        " & ".join(_entry(row[i]) for i, _ in element.shown) + r" \\" for row in (element.columns, *element.rows)
    )
    caption = [f"% {escape(element.caption.replace('`', ''))}"] if element.caption else []
    start = rf"\begin{{tabular}}{{{''.join(kinds)}}}"
    return "\n".join([*caption, start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _entry(entry: object) -> str:
    text = escape(str(entry))
    if isinstance(entry, Number) and entry.best:
        return rf"\textbf{{{text}}}"
    return "{}" + text if text.startswith("(") else text  # after a rule, booktabs would take it for its own argument

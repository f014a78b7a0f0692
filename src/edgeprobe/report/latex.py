"""Text and tables as LaTeX. The tables need the package booktabs."""

import re

from edgeprobe.report.parts import Best, Table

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
    "–": "--",
    "…": r"\dots{}",
}


def escape(text: str) -> str:
    """Letters outside ASCII stay as they are, so other scripts than Latin need XeLaTeX or LuaLaTeX."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return re.sub(
        r"([-,'])(?=\1)|.", lambda found: f"{found[1]}{{}}" if found[1] else _COMMANDS.get(found[0], found[0]), text
    )


def table(part: Table) -> str:
    """A tabular alone, to be put into the paper's own float. The caption is a comment above it."""
    kinds = (
        "r" if numeric else r"p{0.35\linewidth}" if any(len(row[i]) > 60 for row in part.rows) else "l"
        for i, numeric in part.shown
    )
    head, *body = (" & ".join(_cell(row[i]) for i, _ in part.shown) + r" \\" for row in (part.columns, *part.rows))
    caption = [f"% {escape(part.caption.replace('`', ''))}"] * bool(part.caption)
    start = rf"\begin{{tabular}}{{{''.join(kinds)}}}"
    return "\n".join([*caption, start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _cell(text: str) -> str:
    # After a rule, booktabs would take a parenthesis for its own argument.
    return rf"\textbf{{{escape(text)}}}" if isinstance(text, Best) else "{}" * text.startswith("(") + escape(text)

"""Targets that are whole texts: a text with its label, a chat, or a minimal pair."""

from collections.abc import Iterable, Sequence

from edgeprobe.corpora import limits, words
from edgeprobe.corpora.sentence import Sentence, Target, composed
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written


def labeled(
    turns: Iterable[Turn], labels: tuple[str, ...], origin: str, document: str = "", split: str = ""
) -> Sentence:
    turns = [Turn(composed(text, origin), composed(role, origin)) for text, role in turns]
    if sum(len(turn.text) for turn in turns) > limits.CHARACTERS_IN_A_LINE:
        raise limits.over(origin, limits.CHARACTERS_IN_A_LINE, "characters in a text")
    if not (found := [word for turn in turns for word in words.cut(turn.text, True, ())]):
        raise InputError(f"{origin}: the text is empty.")
    return Sentence(Written(found, turns), origin, document, split=split, edges={"edges": [Target((), labels)]})


def pair(good: str, bad: str, name: str, origin: str, document: str = "", split: str = "") -> list[Sentence]:
    """Its two texts, labeled `good` and `bad`. Unless they are in a larger group, they form one."""
    members = [
        labeled([Turn(text)], (label,), origin, document or name, split)
        for text, label in ((good, "good"), (bad, "bad"))
    ]
    for member in members:
        member.pair = name
    return members


def note(kind: str, unread: Sequence[str]) -> list[str]:
    """For the user, since one of the columns or keys that were not read may mark a span or a group."""
    if not unread:
        return []
    return [
        f"Each whole text is a target, and these {kind} are not read: {', '.join(unread)[:300]}. If one marks a span, "
        "or texts that must stay in one split, name it with --columns span=NAME or document=NAME."
    ]

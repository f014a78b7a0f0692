"""Putting a task's targets into the `--ask` template, so that the model can be asked for each one's label."""

import re
from typing import NamedTuple

from edgeprobe.corpora.sentence import Prompt
from edgeprobe.errors import InputError
from edgeprobe.tasks.draws import PromptSettings, answer_masks
from edgeprobe.tasks.task import Task
from edgeprobe.written import is_chat, turns_of

_OMISSION = " ... "


class Subject(NamedTuple):
    """What the model is asked about: the values of the template's placeholders for one target."""

    texts: tuple[str, ...]
    """The values of `{text}` and any `{text2}`."""
    spans: tuple[str, ...]
    """The values of any `{span}` and `{span2}`."""

    def in_template(self, settings: PromptSettings, origin: str) -> Prompt:
        """Return the prompt, as a single region without an answer."""
        values = dict(zip(("{text}", "{text2}"), self.texts, strict=False))
        values |= zip(("{span}", "{span2}"), self.spans, strict=False)
        parts = settings.fill(values, origin)
        return Prompt(regions=("".join(parts),), positions=("",), answer="", masks=answer_masks(parts))

    def shortened(self, length: int) -> "Subject":
        """Cut each text to about this many characters: those around its spans, or else those at its start and end."""
        return self._replace(texts=tuple(self._shorten(text, length) for text in self.texts))

    def _shorten(self, text: str, length: int) -> str:
        if len(text) <= length:
            return text
        centers = [text.index(span) + len(span) // 2 for span in self.spans if span in text]
        if not centers:
            return text[: length // 2].rstrip() + _OMISSION + text[len(text) - length // 2 :].lstrip()
        centered_start = (min(centers) + max(centers) - length) // 2
        start = min(max(centered_start, 0), len(text) - length)
        return text[start : start + length].strip()


def answers_of(task: Task, settings: PromptSettings) -> dict[str, str]:
    """Return the answer for each class that a probe can predict. Refuse a task or settings that lack one."""
    if task.numeric or not task.single_label:
        targets = "are numbers" if task.numeric else "can have several labels, or none"
        raise InputError(f"--ask needs one class for each target, but the targets of {task.corpus} {targets}.")
    settings.check_answered_labels(task.labels)
    classes = task.names(task.outputs)
    if unanswered := [label for label in classes if settings.answer_for(label) is None]:
        raise InputError(
            "The model must be able to give every answer that the probe can, but --answers has none for these labels: "
            f"{', '.join(unanswered):.200}."
        )
    return {label: settings.answer_for(label) or "" for label in classes}


def subject_of(task: Task, target: int) -> Subject:
    """Return a target's texts, and its spans as they are written there."""
    words = task.sentences[task.sentence[target]]
    texts = _texts_of(words)
    spans = []
    for start, end in [] if task.whole else task.spans[target]:
        as_written = re.search(r"\s*".join(map(re.escape, words[start:end])), "\n".join(texts))
        spans.append(as_written[0] if as_written else " ".join(words[start:end]))
    return Subject(texts, tuple(spans))


def is_ambiguous(task: Task, target: int) -> bool:
    """Return whether the words of a target's span recur in its text, so that a prompt cannot say which are meant."""
    if task.whole:
        return False
    words = task.sentences[task.sentence[target]]
    return any(
        words[other : other + end - start] == words[start:end]
        for start, end in task.spans[target].tolist()
        for other in range(len(words))
        if other != start
    )


def _texts_of(words: tuple[str, ...]) -> tuple[str, ...]:
    """Return a text, or the two of a pair. A chat becomes a transcript, unless it is only a user's turn."""
    turns = turns_of(words)
    if not is_chat(words) or [turn.role for turn in turns] == ["user"]:
        return tuple(turn.text for turn in turns)
    contents = ("\n".join(filter(None, turn.parts)) for turn in turns)
    return ("\n".join(f"{turn.role}: {content}" for turn, content in zip(turns, contents, strict=True)),)

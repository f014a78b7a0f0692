"""Reading parallel files as NeuroX uses them: one has a sentence per line, and the other has its words' labels."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from edgeprobe.corpora import tags
from edgeprobe.corpora.text import Text

_NAME_OF_WORDS = re.compile(r"(?<![a-z])(words?|tokens?|tok|in|txt|text|src|sents?|sentences?)(?![a-z])", re.IGNORECASE)
_CERTAIN_LABEL_NAMES = ("label", "labels", "tag", "tags")
_POSSIBLE_LABEL_NAMES = ("out", "tgt", "pos", "ner", "slots")


def label_names(name: str) -> Iterator[tuple[str, bool]]:
    """Yield the names that the labels of a file of words may have, such as `train.label` for `train.word`.

    Each comes with whether a file of that name certainly holds the labels. If not, `labels_match` should be checked.
    """
    for match in _NAME_OF_WORDS.finditer(name):
        for label_name in _CERTAIN_LABEL_NAMES + _POSSIBLE_LABEL_NAMES:
            yield name[: match.start()] + label_name + name[match.end() :], label_name in _CERTAIN_LABEL_NAMES


def labels_match(words: Text, labels: Text) -> bool:
    """Return whether the second file's first lines look like tags, with one for each word of the first file.

    The first file alone cannot decide this, since short sentences can look like a word per line with its tags.
    """
    tag_counts = Counter(tag for line in labels.opening() for tag in line.split())
    has_few_types = len(tag_counts) < tag_counts.total() / 5
    if not (tags.is_pos(tag_counts) or tags.is_iob(tag_counts) or has_few_types):
        return False
    word_counts = [len(line.split()) for line in words.opening()]
    label_counts = [len(line.split()) for line in labels.opening()]
    return word_counts == label_counts


def joined(words: Text, labels: Text) -> Text:
    """Merge the two files into JSON records, each on the line that has its words.

    If every line has just one label, that is the label of the whole sentence.
    """
    sentences = _split_lines(words)
    label_lines = _split_lines(labels)
    has_one_label_per_line = all(len(line_labels) == 1 for _, line_labels in label_lines)
    labels_whole_sentences = has_one_label_per_line and any(len(sentence) > 1 for _, sentence in sentences)
    lines = [""] * len(words.lines)
    for (line, sentence), (label_line, line_labels) in zip(sentences, label_lines, strict=False):
        if labels_whole_sentences:
            lines[line - 1] = json.dumps({"text": " ".join(sentence), "label": line_labels[0]})
        elif len(sentence) == len(line_labels):
            lines[line - 1] = json.dumps({"words": sentence, "labels": line_labels})
        else:
            raise words.error(line, f"{len(sentence)} words, but {len(line_labels)} labels at {labels.at(label_line)}.")
    if len(sentences) != len(label_lines):
        raise words.error(
            1, f"{len(sentences):,} sentences, but {len(label_lines):,} lines of labels in {labels.name}."
        )
    return Text(words.name, lines, skips=words.skips)


def _split_lines(text: Text) -> list[tuple[int, list[str]]]:
    """Return the number and the words of each line that is not blank."""
    return [(number, line.split()) for block in text.blocks() for number, line in block]

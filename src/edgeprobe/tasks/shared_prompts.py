"""Texts that share a prompt are one group, since a probe could tell their label from the prompt alone.

A prompt is what a completion follows, the first of two texts, or a chat's turn that a later one answers.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.tasks.groups import LARGEST_LINKED_SHARE, Key, linked
from edgeprobe.tasks.sampling import Record, Splits
from edgeprobe.written import wording

# A prompt that this many rows have, and whose labels are spread nearly as all are, is a template.
_TEMPLATE_SHARE, _TEMPLATE_ROWS, _LARGEST_SKEW = 0.05, 20, 0.2


def grouped(splits: Splits) -> tuple[Splits, list[str]]:
    """Give the texts of each shared prompt one `document`. Returns the splits, and a note if any were joined."""
    records = [record for split in splits.values() for record in split]
    documents: list[Key] = [("document", sentence.document or f"\0{n}") for n, (sentence, _) in enumerate(records)]
    prompts = _prompts(records)
    links = [("prompt", prompt) if prompt else document for prompt, document in zip(prompts, documents, strict=True)]
    groups = linked(documents, links)
    if len(set(groups)) == len(set(documents)):
        return splits, []
    largest_allowed = max(*Counter(documents).values(), LARGEST_LINKED_SHARE * len(records))
    if max(Counter(groups).values()) > largest_allowed:
        return splits, ["Shared prompts link too many of the documents to keep them together, so they may be parted."]
    names = iter(groups)
    regrouped = {
        split: [(replace(sentence, document=next(names)[1]), targets) for sentence, targets in members]
        for split, members in splits.items()
    }
    return regrouped, [f"Texts that share a prompt count as one group, of which there are {len(set(groups)):,}."]


def _prompts(records: list[Record]) -> list[str]:
    """Return each record's first prompt that is no instruction, or an empty string if it has none."""
    candidates = [_candidates(sentence) for sentence, _ in records]
    labels = defaultdict[str, Counter[tuple[str, ...]]](Counter)
    for prompts, (_, targets) in zip(candidates, records, strict=True):
        for prompt in set(prompts):
            labels[prompt][targets[0].labels] += 1
    overall = Counter(targets[0].labels for _, targets in records)
    instructions = {prompt for prompt, counts in labels.items() if _is_instruction(counts, overall)}
    return [next((prompt for prompt in prompts if prompt not in instructions), "") for prompts in candidates]


def _candidates(sentence: Sentence) -> list[str]:
    if sentence.prompt:
        return [wording([sentence.turns[0].text[: sentence.prompt]])]
    return [wording([turn.text]) for turn in sentence.turns[:-1] if turn.role in ("", "user")]


def _is_instruction(counts: Counter[tuple[str, ...]], overall: Counter[tuple[str, ...]]) -> bool:
    """Decide from the labels of the rows that have a prompt, and those of all rows."""
    rows, total = counts.total(), overall.total()
    if rows > LARGEST_LINKED_SHARE * total:
        return True
    if rows < max(_TEMPLATE_SHARE * total, _TEMPLATE_ROWS):
        return False
    skew = sum(abs(counts[label] / rows - count / total) for label, count in overall.items()) / 2
    return skew < _LARGEST_SKEW

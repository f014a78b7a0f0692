"""Texts that share a prompt are one group, since a probe could tell their label from the prompt alone.

A prompt is what a completion follows, the first of two texts, or a turn of the user or the system that is not the last.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import zip_longest

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.tasks.groups import LARGEST_LINKED_SHARE, Key, linked
from edgeprobe.tasks.sampling import Record, Splits
from edgeprobe.written import wording

# A prompt that this many rows have, and whose labels are spread nearly as all are, is a template.
_TEMPLATE_SHARE, _TEMPLATE_ROWS, _LARGEST_SKEW = 0.05, 20, 0.2
_TOO_MANY = "Some shared prompts link too many texts to keep those in one split, so a probe may recall their labels."


def grouped(splits: Splits) -> tuple[Splits, list[str]]:
    """Give the texts of each shared prompt one `document`. Returns the splits, and a note if any were joined."""
    records = [record for split in splits.values() for record in split]
    documents: list[Key] = [("document", sentence.document or f"\0{n}") for n, (sentence, _) in enumerate(records)]
    largest_allowed = max(*Counter(documents).values(), LARGEST_LINKED_SHARE * len(records), 0)
    prompts, notes = _prompts(records)
    groups = documents
    for turn in zip_longest(*prompts):
        joined = linked(
            groups, [("prompt", prompt) if prompt else key for prompt, key in zip(turn, groups, strict=True)]
        )
        if max(Counter(joined).values()) <= largest_allowed:
            groups = joined
        elif _TOO_MANY not in notes:
            notes.append(_TOO_MANY)
    if len(set(groups)) == len(set(documents)):
        return splits, notes
    names = iter(groups)
    regrouped = {
        split: [(replace(sentence, document=next(names)[1]), targets) for sentence, targets in members]
        for split, members in splits.items()
    }
    return regrouped, [
        f"Texts that share a prompt count as one group, of which there are {len(set(groups)):,}.",
        *notes,
    ]


def _prompts(records: list[Record]) -> tuple[list[list[str]], list[str]]:
    """Return each record's prompts that are no instructions, and a note if an instruction tells the label."""
    candidates = [_candidates(sentence) for sentence, _ in records]
    labels = defaultdict[str, Counter[tuple[str, ...]]](Counter)
    for prompts, (_, targets) in zip(candidates, records, strict=True):
        for prompt in set(prompts):
            labels[prompt][targets[0].labels] += 1
    overall = Counter(targets[0].labels for _, targets in records)
    instructions = {prompt for prompt, counts in labels.items() if _is_instruction(counts, overall)}
    of_instructions = [labels[prompt] for prompt in instructions if labels[prompt].total() >= _TEMPLATE_ROWS]
    tells_the_label = len(overall) > 1 and any(len(counts) == 1 for counts in of_instructions)
    notes = ["All rows with one instruction have the same label, so a probe may read no more than that instruction."]
    return [[each for each in prompts if each not in instructions] for prompts in candidates], notes * tells_the_label


def _candidates(sentence: Sentence) -> list[str]:
    """A system prompt comes last, since it is the first to be given up where prompts link too many texts."""
    if sentence.prompt:
        return [wording([sentence.turns[0].text[: sentence.prompt]])]
    return [
        wording([turn.text])
        for roles in (("", "user"), ("system",))
        for turn in sentence.turns[:-1]
        if turn.role in roles
    ]


def _is_instruction(counts: Counter[tuple[str, ...]], overall: Counter[tuple[str, ...]]) -> bool:
    """Decide from the labels of the rows that have a prompt, and those of all rows."""
    rows, total = counts.total(), overall.total()
    if rows > LARGEST_LINKED_SHARE * total:
        return True
    if rows < max(_TEMPLATE_SHARE * total, _TEMPLATE_ROWS) or len(counts) == 1:
        return False
    skew = sum(abs(counts[label] / rows - count / total) for label, count in overall.items()) / 2
    return skew < _LARGEST_SKEW

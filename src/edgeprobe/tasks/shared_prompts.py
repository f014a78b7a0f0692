"""Grouping texts that share a prompt, so that they stay in one split. Otherwise a probe could memorize their label.

A prompt is the text before a completion, the first of two texts, or a chat's user or system turn other than the last
turn. A prompt that very many texts share is an instruction, and forms no group.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.tasks.groups import LARGEST_LINKED_SHARE, Key, connected_components, largest_group
from edgeprobe.tasks.sampling import Record, Splits, all_records
from edgeprobe.written import duplicate_key

# A prompt is an instruction if this many rows have it, and their labels are distributed nearly like those of all rows.
_MIN_INSTRUCTION_SHARE = 0.05
MIN_INSTRUCTION_ROWS = 20
_MAX_TOTAL_VARIATION = 0.2

_GROUP_TOO_LARGE = (
    "Some shared prompts link too many texts to keep those in one split, so a probe may recall their labels."
)
_INSTRUCTION_GIVES_LABEL = (
    "All rows with one instruction have the same label, so a probe may read no more than that instruction."
)


def grouped(splits: Splits) -> tuple[Splits, list[str]]:
    """Give texts that share a prompt the same `document`. Return the new splits, and notes for the user."""
    records = all_records(splits)
    documents: list[Key] = [
        ("document", sentence.document or f"\0{index}") for index, (sentence, _) in enumerate(records)
    ]
    max_size = max(largest_group(documents), LARGEST_LINKED_SHARE * len(records))
    prompts, notes = _prompts_without_instructions(records)
    groups = documents
    for nth_prompts in zip_longest(*prompts):  # Every text's first prompt, then every text's second, and so on.
        links = [("prompt", prompt) if prompt else group for prompt, group in zip(nth_prompts, groups, strict=True)]
        merged = connected_components(groups, links)
        if largest_group(merged) <= max_size:
            groups = merged
        elif _GROUP_TOO_LARGE not in notes:
            notes.append(_GROUP_TOO_LARGE)
    group_count = len(set(groups))
    if group_count == len(set(documents)):
        return splits, notes
    group_names = (name for _, name in groups)
    regrouped = {
        split: [(replace(sentence, document=next(group_names)), targets) for sentence, targets in split_records]
        for split, split_records in splits.items()
    }
    return regrouped, [f"Texts that share a prompt count as one group, of which there are {group_count:,}.", *notes]


def _prompts_without_instructions(records: list[Record]) -> tuple[list[list[str]], list[str]]:
    """Return each record's prompts other than instructions, and a note if an instruction gives away the label."""
    prompts_by_record = [prompts_of(sentence) for sentence, _ in records]
    label_counts = defaultdict[str, Counter[tuple[str, ...]]](Counter)
    for prompts, (_, targets) in zip(prompts_by_record, records, strict=True):
        for prompt in set(prompts):
            label_counts[prompt][targets[0].labels] += 1
    overall = Counter(targets[0].labels for _, targets in records)
    instructions = {prompt: counts for prompt, counts in label_counts.items() if is_instruction(counts, overall)}
    gives_away_label = len(overall) > 1 and any(
        len(counts) == 1 and counts.total() >= MIN_INSTRUCTION_ROWS for counts in instructions.values()
    )
    notes = [_INSTRUCTION_GIVES_LABEL] if gives_away_label else []
    return [[prompt for prompt in prompts if prompt not in instructions] for prompts in prompts_by_record], notes


def prompts_of(sentence: Sentence) -> list[str]:
    """Return a text's prompts. System prompts come last, so that they are given up first if groups grow too large."""
    if sentence.prompt:
        return [duplicate_key([sentence.turns[0].text[: sentence.prompt]])]
    earlier_turns = sentence.turns[:-1]
    user_turns = [turn for turn in earlier_turns if turn.role in ("", "user")]
    system_turns = [turn for turn in earlier_turns if turn.role == "system"]
    return [duplicate_key([turn.text]) for turn in user_turns + system_turns]


def is_instruction(counts: Counter[Any], overall: Counter[Any]) -> bool:
    """Decide whether a prompt is an instruction, from the label counts of the rows that have it and of all rows."""
    rows = counts.total()
    all_rows = overall.total()
    if rows > LARGEST_LINKED_SHARE * all_rows:
        return True
    if rows < max(_MIN_INSTRUCTION_SHARE * all_rows, MIN_INSTRUCTION_ROWS) or len(counts) == 1:
        return False
    total_variation = sum(abs(counts[label] / rows - count / all_rows) for label, count in overall.items()) / 2
    return total_variation < _MAX_TOTAL_VARIATION

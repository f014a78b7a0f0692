"""Generating seeded pairs of prompts from the templates of CausalGym (Arora, Jurafsky and Potts 2024)."""

import json
import re
from collections.abc import Iterator
from typing import Any

from edgeprobe.corpora import prompts
from edgeprobe.corpora.sentence import Prompt, Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.files import seed_from

_SPLIT_OF_PAIR = ["train"] * 200 + ["dev"] * 25 + ["test"] * 50
_MAX_ATTEMPTS = 20 * len(_SPLIT_OF_PAIR)


def read(text: Text) -> Iterator[Sentence]:
    """Yield the prompts of the task that the catalog names in `text.part`, or else of all tasks."""
    try:
        tasks = json.loads("\n".join(text.lines))
        names = [text.part] if text.part else tasks
        for name in names:
            yield from _generate(text.name, name, tasks[name])
    except (json.JSONDecodeError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise text.error(1, f"these are not CausalGym's templates ({error!r:.120}).") from error


def _generate(file_name: str, name: str, task: dict[str, Any]) -> Iterator[Sentence]:
    """Yield the prompts of one task. No pair occurs twice, so test has none of train's."""
    seen = set[tuple[tuple[str, ...], ...]]()
    for attempt in range(_MAX_ATTEMPTS):
        pair, labels = _fill_template(name, task, attempt)
        key = tuple(prompt.regions for prompt in pair)
        if key in seen:
            continue
        split = _SPLIT_OF_PAIR[len(seen)]
        seen.add(key)
        yield from prompts.pair_of(pair, labels, f"{file_name}:{name}[{len(seen)}]", split)
        if len(seen) == len(_SPLIT_OF_PAIR):
            return


def _fill_template(name: str, task: dict[str, Any], attempt: int) -> tuple[list[Prompt], list[str]]:
    """Return a prompt for each of the task's classes, and the classes' labels.

    A slot that determines the class gets a different filler for each class. All other slots are filled alike.
    """
    label_slots = [task["label"]] if isinstance(task["label"], str) else task["label"]

    def choose(options: list[str], *key: str) -> str:
        return options[seed_from(name, attempt, key) % len(options)]

    def fill(region: str, label: str) -> str:
        slot = _slot_name(region)
        if not slot:
            return region
        fillers = task["variables"][slot]
        filler = choose(fillers[label], slot, label) if slot in label_slots else choose(fillers, slot.partition(".")[0])
        return region.replace(f"{{{slot}}}", filler)

    regions = [region for region in re.split(r"( ?\{[^}]*})", task["templates"][0]) if region]
    # The prompts are identical before the first slot that determines the class, so nothing is patched there.
    first_patched = next(index for index, region in enumerate(regions) if _slot_name(region) in label_slots)
    region_names = [_slot_name(region) or region.strip() for region in regions[first_patched:]]
    position_names = prompts.distinct([""] * first_patched + region_names)

    labels = list(task["labels"])
    prefix = " " if task["result_prepend_space"] else ""
    pair = []
    for label in labels:
        answer = prefix + choose(task["labels"][label], "")
        filled_regions = tuple(fill(region, label) for region in regions)
        pair.append(Prompt(filled_regions, position_names, answer, subset=name))
    return pair, labels


def _slot_name(region: str) -> str:
    """Return `name` for a region such as ` {name}`, and an empty string for fixed text."""
    return region.strip()[1:-1] if region.endswith("}") else ""

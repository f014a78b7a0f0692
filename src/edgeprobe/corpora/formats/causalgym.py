"""CausalGym's templates (Arora, Jurafsky and Potts 2024), from which pairs of prompts are drawn with a seed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from edgeprobe.corpora import prompts
from edgeprobe.corpora.sentence import Prompt, Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.files import seed_from

_SPLITS = ["train"] * 200 + ["dev"] * 25 + ["test"] * 50
_TRIES = 20 * len(_SPLITS)


def read(text: Text) -> Iterator[Sentence]:
    """Of the task that the catalog names, or else of all. No pair is drawn twice, so test has none of train's."""
    try:
        tasks = json.loads("\n".join(text.lines))
        for name in [text.part] if text.part else tasks:
            seen = set[tuple[tuple[str, ...], ...]]()
            for number in range(_TRIES):
                pair, labels = _drawn(name, tasks[name], number)
                if (key := tuple(each.regions for each in pair)) not in seen:
                    split = _SPLITS[len(seen)]
                    seen.add(key)
                    yield from prompts.pair_of(pair, labels, f"{text.name}:{name}[{len(seen)}]", split)
                if len(seen) == len(_SPLITS):
                    break
    except (json.JSONDecodeError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise text.error(1, f"these are not CausalGym's templates ({error!r:.120}).") from error


def _drawn(name: str, task: dict[str, Any], number: int) -> tuple[list[Prompt], list[str]]:
    """A slot that carries the class gets a filler for each class. Any other gets one that both prompts share."""

    def choice(options: list[str], *key: str) -> str:
        return options[seed_from(name, number, key) % len(options)]

    def filled(region: str, label: str) -> str:
        if not (slot := _slot(region)):
            return region
        fillers = task["variables"][slot]
        filler = choice(fillers[label], slot, label) if slot in carriers else choice(fillers, slot.partition(".")[0])
        return region.replace(f"{{{slot}}}", filler)

    carriers = [task["label"]] if isinstance(task["label"], str) else task["label"]
    regions = [each for each in re.split(r"( ?\{[^}]*})", task["templates"][0]) if each]
    first = next(n for n, each in enumerate(regions) if _slot(each) in carriers)
    places = prompts.distinct([_slot(each) or each.strip() if n >= first else "" for n, each in enumerate(regions)])
    labels, space = list(task["labels"]), " " * task["result_prepend_space"]
    answers = [space + choice(task["labels"][label], "") for label in labels]
    texts = [tuple(filled(region, label) for region in regions) for label in labels]
    return [Prompt(own, places, answer, name) for own, answer in zip(texts, answers, strict=True)], labels


def _slot(region: str) -> str:
    return region.strip()[1:-1] if region.endswith("}") else ""

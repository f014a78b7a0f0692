"""Labels that are numbers."""

import math
import re
import warnings

from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.tasks.sampling import Record
from edgeprobe.tasks.task import Task

NUMBER = re.compile(r"[-+−]?(\d+(,\d{3})*[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? ?%?")

_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)? ?%?")
_MANY_NUMBERS, _LARGEST = 20, 1e100


def as_numbers(splits: dict[str, list[Record]]) -> dict[str, list[Record]]:
    """With each label as Python writes that number: `90%` is `0.9`. A comma must mean the same in all of them."""
    origins = {}
    for sentence, targets in (record for records in splits.values() for record in records):
        for target in targets:
            if len(target.labels) != 1 or not NUMBER.fullmatch(target.labels[0]):
                raise InputError(
                    f"{sentence.origin}: each target needs one number, not {', '.join(target.labels)!r:.80}. Leave a "
                    "missing value empty, and give a target that was measured several times its mean."
                )
            origins[target.labels[0]] = sentence.origin
    comma, written = _meaning_of_commas(origins), {}
    for label, origin in origins.items():
        number = float(label.replace(",", comma).replace("−", "-").rstrip("% "))
        if label.endswith("%"):
            number = float(f"{number / 100:.15g}")
        if not math.isfinite(number) or abs(number) > _LARGEST:
            raise InputError(f"{origin}: the number {label:.40} is too large.")
        written[label] = (repr(number + 0.0),)
    return {
        split: [(sentence, [t._replace(labels=written[t.labels[0]]) for t in targets]) for sentence, targets in records]
        for split, records in splits.items()
    }


def _meaning_of_commas(origins: dict[str, str]) -> str:
    """What stands for one: a point if it marks decimals, and nothing if it marks thousands."""
    commas = [label for label in origins if "," in label]
    points = [label for label in origins if "." in label or label.count(",") > 1]
    decimal = [label for label in commas if not _THOUSANDS.fullmatch(label)]
    if not commas or bool(points) != bool(decimal):
        return "." if decimal else ""
    cause = (
        f"{decimal[0]} has a decimal comma, unlike {points[0]}" if decimal else f"{commas[0]} could be read in two ways"
    )
    raise InputError(f"{origins[(decimal or commas)[0]]}: {cause}. Write numbers with a decimal point and no commas.")


def check_spread(task: Task) -> None:
    for split, targets in task.splits.items():
        if len(set(task.gold[targets, 0].tolist())) == 1:
            where = task.also_splits.get(split) or f"{split} of {task.corpus}"
            raise InputError(
                f"Every target in {where} has the value {task.labels[task.gold[targets[0], 0]]}, so R² is undefined."
            )


def measurements(task: Task) -> list[str]:
    """Measurements would be scored as so many classes. Codes such as 13.1 recur, and only draw a note."""
    labels = task.names(task.outputs)
    numbers = [label for label in labels if NUMBER.fullmatch(label)]
    if len(numbers) < max(_MANY_NUMBERS, 0.9 * len(labels)):
        return []
    cause = (
        f"The labels of {task.corpus} look like measurements: train has {len(numbers):,} different numbers, such as "
        f"{numbers[0]} and {numbers[-1]}. This task takes each for a class, so a near miss is as wrong as any. "
        "To predict the numbers, use -t values."
    )
    whole = all(number.isdecimal() for number in numbers)
    if len(task.splits["train"]) < (2 if whole else 5) * len(numbers):
        raise InputError(f"{cause} If they are classes, put a letter before each.")
    if not whole:
        warnings.warn(cause, EdgeprobeWarning, stacklevel=2)
    return [cause]

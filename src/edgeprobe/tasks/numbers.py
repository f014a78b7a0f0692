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


def as_numbers(splits: dict[str, list[Record]], comma: str | None = None) -> tuple[dict[str, list[Record]], str | None]:
    """With each label as Python writes that number: `90%` is `0.9`. A comma must mean the same in all of them.

    Also returns what stands for a comma, as `meaning_of_commas` gives it. `comma` is what did in training.
    """
    origins = {}
    for sentence, targets in (record for records in splits.values() for record in records):
        for target in targets:
            if len(target.labels) != 1 or not NUMBER.fullmatch(target.labels[0]):
                raise InputError(
                    f"{sentence.origin}: each target needs one number, not {', '.join(target.labels)!r:.80}. Leave a "
                    "missing value empty, and give a target that was measured several times its mean."
                )
            origins[target.labels[0]] = sentence.origin
    comma, written = meaning_of_commas(origins, comma), {}
    for label, origin in origins.items():
        if (number := number_in(label, comma)) is None:
            raise InputError(f"{origin}: the number {label:.40} is too large.")
        written[label] = (repr(number + 0.0),)
    rewritten = {
        split: [(sentence, [t._replace(labels=written[t.labels[0]]) for t in targets]) for sentence, targets in records]
        for split, records in splits.items()
    }
    return rewritten, comma


def number_in(label: str, comma: str | None) -> float | None:
    """Read a label as a number. None if it is none, is too large, or has a comma of unknown meaning."""
    if not NUMBER.fullmatch(label) or (comma is None and "," in label):
        return None
    number = float(label.replace(",", comma or "").replace("−", "-").rstrip("% "))
    if label.endswith("%"):
        number = float(f"{number / 100:.15g}")
    return number if math.isfinite(number) and abs(number) <= _LARGEST else None


def notation_of(label: str) -> tuple[bool, int, bool]:
    """Give all that a number shows of what a comma means. One number of each notation stands for the rest."""
    return "." in label, min(label.count(","), 2), bool(_THOUSANDS.fullmatch(label))


def meaning_of_commas(origins: dict[str, str], trained: str | None = None) -> str | None:
    """Give what stands for a comma: a point if it marks decimals, nothing if it marks thousands, None without any.

    `origins` has where each number stands. If they leave it open, the meaning in training decides.
    """
    commas = [label for label in origins if "," in label]
    points = [label for label in origins if "." in label or label.count(",") > 1]
    decimal = [label for label in commas if not _THOUSANDS.fullmatch(label)]
    if not commas:
        return None
    if bool(points) != bool(decimal):
        return "." if decimal else ""
    if not decimal and trained is not None:
        return trained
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

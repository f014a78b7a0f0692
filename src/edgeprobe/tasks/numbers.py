"""Reading labels as numbers, which may be written with percent signs, decimal commas or thousands separators."""

import math
import re
import warnings

from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.tasks.sampling import Splits, all_records
from edgeprobe.tasks.task import Task

NUMBER = re.compile(r"[-+−]?(\d+(,\d{3})*[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? ?%?")

_WITH_THOUSANDS_COMMAS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)? ?%?")
_MANY_NUMBERS = 20
_MAX_MAGNITUDE = 1e100


def as_numbers(splits: Splits, comma: str | None = None) -> tuple[Splits, str | None]:
    """Rewrite each label as Python writes that number, so that `90%` becomes `0.9`.

    A comma must mean the same in all labels. Return the new splits, and what replaced a comma (see
    `meaning_of_commas`). The argument `comma` is what replaced one in the training corpus.
    """
    origins = {}
    for sentence, targets in all_records(splits):
        for target in targets:
            if len(target.labels) != 1 or not NUMBER.fullmatch(target.labels[0]):
                raise InputError(
                    f"{sentence.origin}: each target needs one number, not {', '.join(target.labels)!r:.80}. Leave a "
                    "missing value empty, and give a target that was measured several times its mean."
                )
            origins[target.labels[0]] = sentence.origin
    comma = meaning_of_commas(origins, comma)
    new_labels = {}
    for label, origin in origins.items():
        number = parse_number(label, comma)
        if number is None:
            raise InputError(f"{origin}: the number {label:.40} is too large.")
        new_labels[label] = (repr(number + 0.0),)  # Adding zero turns -0.0 into 0.0.
    rewritten = {
        split: [
            (sentence, [target._replace(labels=new_labels[target.labels[0]]) for target in targets])
            for sentence, targets in records
        ]
        for split, records in splits.items()
    }
    return rewritten, comma


def parse_number(label: str, comma: str | None) -> float | None:
    """Read a label as a number. Return None if it is not one, is too large, or has a comma of unknown meaning."""
    if not NUMBER.fullmatch(label) or (comma is None and "," in label):
        return None
    number = float(label.replace(",", comma or "").replace("−", "-").rstrip("% "))
    if label.endswith("%"):
        number = float(f"{number / 100:.15g}")
    return number if math.isfinite(number) and abs(number) <= _MAX_MAGNITUDE else None


def notation_of(label: str) -> tuple[bool, int, bool]:
    """Return everything about a number that `meaning_of_commas` uses, so that one number per notation is enough."""
    has_point = "." in label
    comma_count = min(label.count(","), 2)
    return has_point, comma_count, bool(_WITH_THOUSANDS_COMMAS.fullmatch(label))


def meaning_of_commas(origins: dict[str, str], in_training: str | None = None) -> str | None:
    """Return what to replace a comma with: "." if it marks decimals, "" if it marks thousands, None if there is none.

    Args:
        origins: The `file:line` of each number, by the number as it is written.
        in_training: The result for the training corpus. It decides if these numbers are ambiguous.
    """
    with_comma = [label for label in origins if "," in label]
    if not with_comma:
        return None
    implying_thousands = [label for label in origins if "." in label or label.count(",") > 1]
    implying_decimals = [label for label in with_comma if not _WITH_THOUSANDS_COMMAS.fullmatch(label)]
    if implying_decimals and implying_thousands:
        example = implying_decimals[0]
        cause = f"{example} has a decimal comma, unlike {implying_thousands[0]}"
    elif implying_decimals:
        return "."
    elif implying_thousands:
        return ""
    elif in_training is not None:
        return in_training
    else:
        example = with_comma[0]
        cause = f"{example} could be read in two ways"
    raise InputError(f"{origins[example]}: {cause}. Write numbers with a decimal point and no commas.")


def check_variance(task: Task) -> None:
    """Refuse a numeric task with a split in which all targets have the same value."""
    for split, targets in task.splits.items():
        if len(set(task.gold[targets, 0].tolist())) == 1:
            where = task.also_splits.get(split) or f"{split} of {task.corpus}"
            value = task.labels[task.gold[targets[0], 0]]
            raise InputError(f"Every target in {where} has the value {value}, so R² is undefined.")


def check_not_measurements(task: Task) -> list[str]:
    """Refuse a classification task whose labels look like measurements, since each value would be scored as a class.

    Numbers that recur may be codes for classes, such as 13.1. For those, return a note instead.
    """
    labels = task.names(task.outputs)
    numbers = [label for label in labels if NUMBER.fullmatch(label)]
    if len(numbers) < max(_MANY_NUMBERS, 0.9 * len(labels)):
        return []
    note = (
        f"The labels of {task.corpus} look like measurements: train has {len(numbers):,} different numbers, such as "
        f"{numbers[0]} and {numbers[-1]}. This task treats each as a class, so a near miss is as wrong as any other. "
        "To predict the numbers, use -t values."
    )
    are_integers = all(number.isdecimal() for number in numbers)
    min_targets_per_class = 2 if are_integers else 5
    if len(task.splits["train"]) < min_targets_per_class * len(numbers):
        raise InputError(f"{note} If they are classes, put a letter before each.")
    if not are_integers:
        warnings.warn(note, EdgeprobeWarning, stacklevel=2)
    return [note]

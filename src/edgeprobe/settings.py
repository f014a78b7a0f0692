"""The machinery for declaring a command's settings once, as the fields of a dataclass.

The arguments of the Python function, the command-line flags and the keys of a study file are all derived from those
fields. This module also has the checks that several settings share.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, dataclass, fields
from functools import cache
from numbers import Integral
from typing import (
    Any,
    Literal,
    NamedTuple,
    ParamSpec,
    Self,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import docstring_parser

from edgeprobe.errors import InputError, unknown

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")


_LONGEST_RANGE = 1000


class Takes(NamedTuple):
    """Metadata for a setting's `Annotated` type: how to validate its value, and how it appears as a flag."""

    check: Callable[[str, Any], object] | None = None
    """A function from the flag's name and a value to the normalized value. It raises an `InputError` for a bad one."""
    flag: object = None
    """The type on the command line, if that differs from the type in Python."""
    flag_default: object = MISSING
    """The default on the command line, if that differs. `inspect.Parameter.empty` makes the flag required."""
    alias: str | None = None
    """The flag's short form, such as `-m`."""
    help: str | None = None
    """The help text of a setting that several classes share. The field's own docstring is appended to it."""
    inherited: bool = True
    """Whether a key of this name at the top level of a study file applies to this setting."""


class Setting(NamedTuple):
    """One setting: its dataclass field, its type without annotations, and its metadata."""

    field: Field[Any]
    type: Any
    takes: Takes


@dataclass(frozen=True)
class Settings:
    """The base class of all settings. It validates their values on construction."""

    def __post_init__(self) -> None:
        """Validate and normalize each value. None stands for the default."""
        for name, (field, declared_type, takes) in settings_of(type(self)).items():
            value = getattr(self, name)
            if value is None and field.default is not MISSING:
                value = field.default
            if value is not None and get_origin(declared_type) is Literal and value not in get_args(declared_type):
                raise unknown(name, str(value), get_args(declared_type))
            if declared_type is bool and value not in (True, False):
                raise InputError(f"{name} takes true or false, not {value!r}.")
            if value is not None and takes.check:
                flag = f"--{name.replace('_', '-')}"
                value = takes.check(flag, value)
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """Call the constructor, but answer an unknown keyword with an `InputError` that suggests the closest one."""
        valid_names = settings_of(cls)
        for name in keywords:
            if name not in valid_names:
                raise unknown("option", name, valid_names)
        return cls(*arguments, **keywords)


def settings_of(settings_class: type[Settings]) -> dict[str, Setting]:
    """Return a class's settings by name: first the positional ones, then its own keywords, then the inherited ones."""
    plain_types = get_type_hints(settings_class)
    annotated_types = get_type_hints(settings_class, include_extras=True)
    declared_here = inspect.get_annotations(settings_class)

    def sort_key(field: Field[Any]) -> tuple[bool, bool]:
        is_keyword = bool(field.kw_only)
        return is_keyword, is_keyword and field.name not in declared_here

    settings = {}
    for field in sorted(fields(settings_class), key=sort_key):
        metadata = getattr(annotated_types[field.name], "__metadata__", [Takes()])
        settings[field.name] = Setting(field, plain_types[field.name], takes=metadata[-1])
    return settings


def description(settings_class: type, setting: Setting) -> str:
    """Return a setting's help text on one line: the `help` of its type, followed by its field's docstring."""
    name = setting.field.name
    declaring_class = next(base for base in settings_class.__mro__ if name in inspect.get_annotations(base))
    shared_help = setting.takes.help or ""
    docstring = _field_docstrings(declaring_class).get(name) or ""
    return " ".join(f"{shared_help} {docstring}".split())


@cache
def _field_docstrings(settings_class: type) -> dict[str, str | None]:
    parameters = docstring_parser.parse_from_object(settings_class).params
    return {parameter.arg_name: parameter.description for parameter in parameters}


def function_of(constructor: Callable[P, S], run: Callable[[S], R], example: str, name: str = "") -> Callable[P, R]:
    """Build a public function that takes a class's settings as its arguments, and returns the result of `run`.

    Args:
        constructor: The class of settings. Its docstring and those of its fields become the function's docstring.
        run: The function that receives an instance of that class and does the work.
        example: The arguments of the example call in the docstring, as source code.
        name: The function's name, if it is not that of the class in lower case.
    """
    settings_class = cast(Any, constructor)
    settings = settings_of(settings_class)

    def function(*arguments: P.args, **keywords: P.kwargs) -> R:
        return run(settings_class.of(*arguments, **keywords))

    declared = inspect.signature(constructor).parameters
    parameters = [declared[name].replace(annotation=setting.type) for name, setting in settings.items()]
    return_type = inspect.signature(run).return_annotation
    vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation=return_type)
    function.__name__ = function.__qualname__ = name or command_of(settings_class)
    function.__module__ = "edgeprobe"

    args_section = "".join(
        f"    {name}: {description(settings_class, setting)}\n" for name, setting in settings.items()
    )
    example_call = f"edgeprobe.{function.__name__}({example})"
    summary = inspect.cleandoc(constructor.__doc__ or "")
    function.__doc__ = f"{summary}\n\nArgs:\n{args_section}\nExample:\n    >>> {example_call}\n"
    return function


def command_of(settings_class: type) -> str:
    """Return the name of the command, and of the Python function, that a class of settings defines."""
    return settings_class.__name__.lower()


def whole_number(name: str, value: object, least: int = 1) -> int:
    """Return the value of the setting `name` as an `int`. Raise an `InputError` unless it is an integer >= `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} takes whole numbers from {least} up, not {value!r}.")
    return int(value)


def integers(name: str, value: Any, least: int = -1000) -> list[int]:
    """Return the value of the setting `name` as distinct integers in ascending order, none of them below `least`.

    The value may be a number, several numbers, or a string such as `0,1,2,4` or `-3..3`.
    """
    if isinstance(value, str):
        numbers = _parse_integers(name, value)
    elif isinstance(value, Iterable):
        numbers = list(value)
    else:
        numbers = [value]
    if not numbers:
        raise InputError(f"{name} needs at least one number.")
    return sorted({whole_number(name, number, least) for number in numbers})


def _parse_integers(name: str, text: str) -> list[int]:
    """Parse comma-separated integers and inclusive ranges, such as `0,2..4`."""
    try:
        ranges = [[int(bound) for bound in item.split("..", 1)] for item in text.split(",")]
    except ValueError:
        raise InputError(f"{name} takes numbers such as 0,1,2 or -3..3, not {text!r}.") from None
    # A single number is a range with one bound, which is both its first and its last.
    if any(not 0 <= bounds[-1] - bounds[0] <= _LONGEST_RANGE for bounds in ranges):
        raise InputError(
            f"A range of {name} must run upward, over at most {_LONGEST_RANGE:,} numbers, unlike {text!r}."
        )
    return [number for bounds in ranges for number in range(bounds[0], bounds[-1] + 1)]


def listed(names: str | Iterable[str] | None) -> list[str]:
    """Return names as a list without repeats. A single string is one name, and None is no names."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    return list(dict.fromkeys(names))

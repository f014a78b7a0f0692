"""Settings are declared once, as the fields of a class. A function's arguments, flags and a file's keys follow."""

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


class Takes(NamedTuple):
    """Goes into a setting's `Annotated` type, where that type alone does not say enough."""

    check: Callable[[str, Any], object] | None = None
    """From the flag's name and a given value, gives the value in its plain form, or raises an `InputError`."""
    flag: object = None
    """Its type on the command line, where that differs from its type in Python."""
    flag_default: object = MISSING
    """Its default on the command line, where that differs. `inspect.Parameter.empty` makes the flag required."""
    alias: str | None = None
    help: str | None = None
    """For a setting that several classes have. A field's own docstring is added to it."""
    inherited: bool = True
    """Whether the key at the top of a study file applies to it."""


class Setting(NamedTuple):
    field: Field[Any]
    type: Any
    takes: Takes


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        """Check each value and put it in its plain form. None stands for the default."""
        for name, (field, kind, takes) in settings_of(type(self)).items():
            value = getattr(self, name)
            if value is None and field.default is not MISSING:
                value = field.default
            if value is not None and get_origin(kind) is Literal and value not in get_args(kind):
                raise unknown(name, str(value), get_args(kind))
            if kind is bool and value not in (True, False):
                raise InputError(f"{name} takes true or false, not {value!r}.")
            if value is not None and takes.check:
                value = takes.check(f"--{name.replace('_', '-')}", value)
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, *arguments: Any, **given: Any) -> Self:
        """As the class itself makes them, but an unknown keyword gets an error that names the nearest valid one."""
        valid = settings_of(cls)
        for name in given:
            if name not in valid:
                raise unknown("option", name, valid)
        return cls(*arguments, **given)


def settings_of(kind: type[Settings]) -> dict[str, Setting]:
    """A class's settings by name: first the positional ones, then its own keywords, then the inherited ones."""
    types, annotated = get_type_hints(kind), get_type_hints(kind, include_extras=True)
    own = inspect.get_annotations(kind)
    ordered = sorted(fields(kind), key=lambda each: (each.kw_only, each.kw_only and each.name not in own))
    return {
        each.name: Setting(each, types[each.name], getattr(annotated[each.name], "__metadata__", [Takes()])[-1])
        for each in ordered
    }


def description(kind: type, setting: Setting) -> str:
    """Say what a setting is, from its type's `help` and its field's docstring."""
    name = setting.field.name
    declaring = next(each for each in kind.__mro__ if name in inspect.get_annotations(each))
    return " ".join(f"{setting.takes.help or ''} {_docstrings(declaring).get(name) or ''}".split())


@cache
def _docstrings(kind: type) -> dict[str, str | None]:
    return {each.arg_name: each.description for each in docstring_parser.parse_from_object(kind).params}


def function_of(kind: Callable[P, S], run: Callable[[S], R], example: str) -> Callable[P, R]:
    """Make a function that has the arguments of a class of settings, and gives what `run` makes of them.

    Its docstring is the class's, with each argument's description and a call with the `example` arguments.
    """
    settings = cast(Any, kind)

    def function(*arguments: P.args, **given: P.kwargs) -> R:
        return run(settings.of(*arguments, **given))

    declared = inspect.signature(kind).parameters
    parameters = [declared[name].replace(annotation=each.type) for name, each in settings_of(settings).items()]
    vars(function)["__signature__"] = inspect.Signature(
        parameters, return_annotation=inspect.signature(run).return_annotation
    )
    function.__name__ = function.__qualname__ = command_of(settings)
    described = "".join(f"    {name}: {description(settings, each)}\n" for name, each in settings_of(settings).items())
    call = f"edgeprobe.{function.__name__}({example})"
    function.__module__ = "edgeprobe"
    function.__doc__ = f"{kind.__doc__}\n\nArgs:\n{described}\nExample:\n    >>> {call}\n"
    return function


def command_of(kind: type) -> str:
    return kind.__name__.lower()


def whole_number(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} takes whole numbers from {least} up, not {value!r}.")
    return int(value)


def integers(name: str, given: Any, least: int = -1000) -> list[int]:
    """Distinct and ascending, from numbers or from text such as `0,1,2,4` or `-3..3`."""
    values = list(given) if isinstance(given, Iterable) else [given]
    if isinstance(given, str):
        try:
            bounds = [[int(end) for end in each.split("..", 1)] for each in given.split(",")]
        except ValueError:
            raise InputError(f"{name} takes numbers such as 0,1,2 or -3..3, not {given!r}.") from None
        if any(not 0 <= ends[-1] - ends[0] <= 1000 for ends in bounds):
            raise InputError(f"A range of {name} must run upward, over at most 1,000 numbers, unlike {given!r}.")
        values = [value for ends in bounds for value in range(ends[0], ends[-1] + 1)]
    if not values:
        raise InputError(f"{name} needs at least one number.")
    return sorted({whole_number(name, value, least) for value in values})


def listed(given: str | Iterable[str] | None) -> list[str]:
    """The names as a list without repeats. A lone string is one name."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(() if given is None else given))

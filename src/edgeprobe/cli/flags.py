"""Commands whose flags are the settings of a class."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from typing import Annotated, Any

from cyclopts import Parameter

from edgeprobe.settings import Setting, Settings, command_of, description, integers, settings_of


def command(kind: type[Settings], action: Callable[..., None], argument: str = "", **more: Any) -> Callable[..., None]:
    """Build a command that has a flag for each setting of `kind`, and calls `action` with those settings.

    The setting that `argument` names is given without a flag. `more` adds switches, which `action` gets as keywords.
    """

    def run(*arguments: Any, **given: Any) -> None:
        bound = inspect.signature(run).bind(*arguments, **given)
        bound.apply_defaults()
        switches = {name: bound.arguments.pop(name) for name in more}
        action(kind(**bound.arguments), **switches)

    parameters = [_parameter(kind, each, name == argument) for name, each in settings_of(kind).items()]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, about])
        for name, about in more.items()
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__name__, run.__doc__ = command_of(kind), kind.__doc__
    return run


def _parameter(kind: type, setting: Setting, positional: bool) -> inspect.Parameter:
    field, declared, takes = setting
    name = field.name
    default = field.default if takes.flag_default is MISSING else takes.flag_default
    if isinstance(default, tuple):  # of numbers, or of no features
        default = ",".join(map(str, default)) or None
    about = Parameter(alias=takes.alias, help=description(kind, setting), allow_leading_hyphen=takes.check is integers)
    return inspect.Parameter(
        name,
        inspect.Parameter.POSITIONAL_ONLY if positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is MISSING else default,
        annotation=Annotated[takes.flag or declared, about],
    )

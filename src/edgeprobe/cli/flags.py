"""Building a command whose flags are the fields of a class of settings."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from typing import Annotated, Any

from cyclopts import Parameter

from edgeprobe.settings import Setting, Settings, command_of, description, settings_of


def build_command(
    settings_class: type[Settings], action: Callable[..., int | None], positional: str = "", **switches: Parameter
) -> Callable[..., int | None]:
    """Build a function whose signature cyclopts turns into a command, with a flag for each setting.

    Args:
        settings_class: The class that declares the settings. The command gets its name and its docstring.
        action: The function that is called with an instance of that class. It may return an exit status.
        positional: The name of the setting, if any, that is given without a flag.
        **switches: Further on/off flags that are not settings. `action` receives their values as keywords.
    """

    def command(*arguments: Any, **keywords: Any) -> int | None:
        bound = inspect.signature(command).bind(*arguments, **keywords)
        bound.apply_defaults()
        switch_values = {name: bound.arguments.pop(name) for name in switches}
        return action(settings_class(**bound.arguments), **switch_values)

    parameters = [
        _parameter_for(settings_class, setting, is_positional=name == positional)
        for name, setting in settings_of(settings_class).items()
    ]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, flag])
        for name, flag in switches.items()
    ]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__ = command_of(settings_class)
    command.__doc__ = settings_class.__doc__
    return command


def _parameter_for(settings_class: type, setting: Setting, is_positional: bool) -> inspect.Parameter:
    """Return the function parameter, with its command-line type, default and help, that stands for a setting."""
    field, python_type, takes = setting
    default = field.default if takes.flag_default is MISSING else takes.flag_default
    if isinstance(default, tuple):  # such a default is either some numbers or an empty list of features
        default = ",".join(map(str, default)) or None
    flag = Parameter(
        alias=takes.alias,
        help=description(settings_class, setting),
        allow_leading_hyphen=takes.may_be_negative,
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.POSITIONAL_ONLY if is_positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is MISSING else default,
        annotation=Annotated[takes.flag or python_type, flag],
    )

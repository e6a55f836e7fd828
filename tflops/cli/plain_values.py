"""Spare typer the values that need no converting.

To convert any value at all it loads pydantic, which takes as long as to count fifty models. It
still gets whatever is not plainly right, and words the error for that.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from typer.core import TyperCommand, TyperGroup


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _spare(self, ctx)
        return super().parse_args(ctx, args)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _spare(self, ctx)
        return super().parse_args(ctx, args)


def _spare(command: Any, ctx: Any) -> None:
    hints = command.callback.__wrapped__.__annotations__
    for parameter in command.get_params(ctx):
        is_number = get_args(hints.get(parameter.name))[:1] in [(int,), (int | None,)]
        parameter.process_value = partial(_value, parameter, is_number, parameter.process_value)


def _value(
    parameter: Any, is_number: bool, convert: Callable[..., Any], ctx: Any, given: Any
) -> Any:
    if not isinstance(given, str | bool | list | tuple | None):
        is_plain = False
    elif not given:
        is_plain = not parameter.required and given != ""
    elif is_number and re.fullmatch("[1-9][0-9]{0,8}", str(given)):
        return int(str(given))
    else:
        is_plain = not (is_number or parameter.callback)
    return given if is_plain else convert(ctx, given)

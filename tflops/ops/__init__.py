"""The rules of all operators: what each costs, what shapes it makes, and how its values fold.

`rule` defines what a rule is, and `node` what a rule can ask of its operator. Each family of
operators has a file with a `RULES` table, and this module merges those tables.
"""

from collections.abc import Iterable

from tflops.ops import (
    binary,
    control,
    convolution,
    einsum,
    elementwise,
    flex,
    generation,
    image,
    indexing,
    matmul,
    movement,
    opaque,
    pooling,
    recurrent,
    reduction,
    selection,
    signal,
    stablehlo,
    tensor_lists,
    text,
    training,
)
from tflops.ops.axes import broadcasting
from tflops.ops.axes.context import AxisRule
from tflops.ops.custom import CustomRule, as_rule
from tflops.ops.rule import Rule
from tflops.ops.shapes import broadcast_inputs, same

_FAMILIES = (
    convolution,
    matmul,
    einsum,
    binary,
    recurrent,
    pooling,
    reduction,
    elementwise,
    image,
    signal,
    text,
    selection,
    indexing,
    movement,
    generation,
    tensor_lists,
    control,
    stablehlo,
    flex,
    training,
    opaque,
)
RULES: dict[str, Rule] = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}
RULES |= flex.rules_shared_with_builtins(RULES)
_AXES_BY_SHAPE_RULE: dict[object, AxisRule] = {
    same: broadcasting.same_as_input,
    broadcast_inputs: broadcasting.elementwise,
}
_BY_PREFIX = {"tftext:": text.TOKENIZER, **opaque.BY_PREFIX}


def builtin_rule(op_type: str) -> Rule:
    """Return the rule for an operator type. An unknown type gets a rule that says so."""
    if op_type in RULES:
        return RULES[op_type]
    found = (rule for prefix, rule in _BY_PREFIX.items() if op_type.startswith(prefix))
    return next(found, RULES["CUSTOM"])


def axis_rule_of(rule: Rule) -> AxisRule | None:
    """Return an operator's own axis rule, or the one that its shape rule implies, if any."""
    return rule.axes or _AXES_BY_SHAPE_RULE.get(rule.shape)


class RuleTable(dict[str, Rule]):
    """The rules by operator type: the user's if there is one, and else the built-in one."""

    def __init__(self, custom: Iterable[tuple[str, CustomRule]] = ()) -> None:
        super().__init__({name: as_rule(name, rule, builtin_rule(name)) for name, rule in custom})

    def __missing__(self, op_type: str) -> Rule:
        self[op_type] = builtin_rule(op_type)
        return self[op_type]

"""What each operator costs, what shape it makes, and how it folds. One file for each family."""

from tflops.ops import (
    control,
    convolution,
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
)
from tflops.ops.rule import Rule

_FAMILIES = (
    convolution,
    matmul,
    recurrent,
    pooling,
    reduction,
    elementwise,
    image,
    signal,
    selection,
    indexing,
    movement,
    generation,
    control,
    stablehlo,
    flex,
    opaque,
)
RULES: dict[str, Rule] = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}
RULES |= flex.twins_of(RULES)


def rule_for(op_type: str) -> Rule:
    return RULES.get(op_type) or opaque.unrecognised(op_type)

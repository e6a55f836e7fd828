"""Work out each distinct operator once. Networks repeat their layers, and zoos their networks."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from tflops.count.walk.folds import can_fold
from tflops.count.walk.operator import assumed, evaluate
from tflops.count.walk.trace import Inputs, Outcome
from tflops.count.walk.traffic import moved_by
from tflops.ops import RuleTable, builtin_rule
from tflops.ops.node import Node
from tflops.ops.operand import plain_operand
from tflops.ops.rule import Rule
from tflops.results.settings import Settings

Outcomes = Callable[[str, Node], Outcome]  # for an operator's type


def outcomes_for(rules: RuleTable, settings: Settings) -> Outcomes:
    """A cache of outcomes. All models share one, unless the user gave rules or assumptions."""
    if settings.rules or settings.assume:
        return _remembering(lambda op_type: rules[op_type], dict(settings.assume))
    return built_in_outcome


def _remembering(rule_for: Callable[[str], Rule], assumed_macs: Mapping[str, int]) -> Outcomes:
    @lru_cache(maxsize=4096)
    def outcome_of(op_type: str, node: Node) -> Outcome:
        rule = rule_for(op_type)
        outcome = evaluate(op_type, rule, node)
        if op_type in assumed_macs and not rule.calls:
            outcome = assumed(outcome, op_type, assumed_macs[op_type])
        folds = can_fold(rule, outcome.outputs) and not outcome.mismatch
        return outcome._replace(folds=folds, moved=moved_by(rule, outcome, node.options))

    return outcome_of


built_in_outcome = _remembering(builtin_rule, {})


def for_the_formula(rule: Rule, inputs: Inputs) -> Inputs:
    """The inputs without values that only a fold reads, so that iterations share outcomes."""
    for each in inputs:
        if each and each.value and not each.constant:
            break
    else:
        return inputs
    if rule.calls or rule.access:
        return inputs
    return tuple(
        [
            plain_operand(each.shape, each.dtype)
            if each and each.value and not each.constant and (rule.data is None or i in rule.data)
            else each
            for i, each in enumerate(inputs)
        ]
    )

"""Apply an operator's rule to get its outputs and its cost. Start at `evaluate`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Options, Program, is_known
from tflops.count.walk.outputs import can_fold, declared_outputs, outputs_of
from tflops.count.walk.trace import Doubt, Inputs, Operands, Outcome
from tflops.ops import RuleTable, builtin_rule
from tflops.ops.ethos_u import program_cost
from tflops.ops.node import Node, NotStated, ShapeMismatch
from tflops.ops.operand import plain_operand
from tflops.ops.rule import Rule
from tflops.ops.symbolic import BATCH, AcrossBatch, Size, Undetermined, is_plain, unknown
from tflops.results.certainty import UNSIZED, Cause
from tflops.results.settings import Settings

_NO_COST = Cost()


@dataclass(frozen=True, eq=False)  # compared by identity, so that it is a cheap key for the cache
class Overrides:
    """The user's changes to the built-in rules."""

    rules: RuleTable  # with the user's custom rules
    assumed_macs: Mapping[str, int]  # from `--assume`, by operator type


def overrides_in(rules: RuleTable, settings: Settings) -> Overrides | None:
    """Return the user's changes to the built-in rules, or None if there are none."""
    if settings.rules or settings.assume:
        return Overrides(rules, dict(settings.assume))
    return None


@lru_cache(maxsize=4096)
def evaluate(
    op_type: str,
    inputs: Inputs,
    options: Options,
    declared: Operands,
    as_declared: bool,
    overrides: Overrides | None,
) -> Outcome:
    """Return the outputs and the cost of one operator.

    `declared` has the outputs that the file declares, and `as_declared` says whether the inputs
    have shapes that the file allows.

    Networks repeat their layers, and a folder of models repeats whole networks, so the results are
    cached. Without `overrides`, all models share the same entries.
    """
    rule = overrides.rules[op_type] if overrides else builtin_rule(op_type)
    outcome = _apply_rule(op_type, rule, Node(inputs, options, declared, as_declared))
    if overrides and op_type in overrides.assumed_macs and not rule.calls:
        outcome = _with_assumed_macs(outcome, op_type, overrides.assumed_macs[op_type])
    if can_fold(rule, outcome.outputs) and not outcome.mismatch:
        return outcome._replace(can_fold=True)
    return outcome


def _apply_rule(op_type: str, rule: Rule, node: Node) -> Outcome:
    """Apply the shape rule, and then the cost formula."""
    try:
        outputs = outputs_of(rule, node)
        if _is_setup(rule, node):
            constants = tuple([each._replace(constant=True) for each in outputs])
            return Outcome(node.inputs, constants, Status.SETUP)
        return _count_cost(
            op_type, rule, Node(node.inputs, node.options, outputs, node.as_declared)
        )
    except ShapeMismatch as problem:
        return _outcome_of_mismatch(op_type, rule, node, str(problem))
    except AcrossBatch as finding:
        unsized = node._replace(outputs=declared_outputs(node, trusted=False))
        return _uncounted(unsized, Doubt(Cause.ACROSS_BATCH, op_type, str(finding)))


def _is_setup(rule: Rule, node: Node) -> bool:
    """Whether the operator only prepares constants, as a DEQUANTIZE of weights does.

    A layer with MACs never counts as setup, because it runs each time even on constant inputs.
    """
    for operand in node.inputs:
        if operand and not operand.constant:
            return False
    return rule.pure and not (rule.calls or rule.roles)


def _count_cost(op_type: str, rule: Rule, node: Node) -> Outcome:
    """Apply the cost formula to a node whose outputs are already worked out."""
    inputs = node.inputs
    outputs = node.outputs
    if program := node.options.program:
        return _count_npu_program(op_type, program, node)
    if rule.status is Status.UNKNOWN:
        cause = Cause.COMPILED_OPERATOR if rule.kind is Kind.COMPILED else Cause.UNKNOWN_OPERATOR
        return _uncounted(node, Doubt(cause, op_type, rule.formula.removeprefix("unknown: ")))

    try:
        cost = rule.cost(node) if rule.cost else _NO_COST
    except AcrossBatch:
        raise
    except NotStated:
        if rule.roles:
            doubt = Doubt(Cause.UNKNOWN_OPERATOR, op_type, "its options are missing")
            return _uncounted(node, doubt)
        guess = _known_part(Cost(rest=node.total_out))
        why = "counted as one for each output"
        doubt = Doubt(Cause.ESTIMATED, op_type)
        return Outcome(inputs, outputs, Status.ESTIMATED, guess, why, doubt)
    except Undetermined:
        cost = Cost(macs=unknown() if rule.roles else 0, rest=unknown())

    if Size in map(type, cost):  # the cost depends on a size that is not a plain number
        cost = Cost(*map(for_one_sample, cost))
        if not is_plain(cost.macs):
            return _uncounted(node, Doubt(Cause.UNKNOWN_SHAPE, op_type, UNSIZED))
        if not all(map(is_plain, cost)):
            doubt = Doubt(Cause.UNSIZED_WORK, op_type)
            return Outcome(inputs, outputs, Status.ESTIMATED, _known_part(cost), UNSIZED, doubt)
    if rule.status is Status.ESTIMATED:
        return Outcome(inputs, outputs, rule.status, cost, doubt=Doubt(Cause.ESTIMATED, op_type))
    return Outcome(inputs, outputs, rule.status, cost)


def _count_npu_program(op_type: str, program: Program, node: Node) -> Outcome:
    """Count an NPU's command stream, which is valid only at the sizes that it was compiled for."""
    problem = program.problem or (None if node.as_declared else "it is fixed to another input size")
    if problem:
        doubt = Doubt(Cause.COMPILED_OPERATOR, op_type, f"compiled for Ethos-U, and {problem}")
        return _uncounted(node, doubt)
    cost = program_cost(program)
    doubt = Doubt(Cause.COMPILED_LAYERS, op_type, str(program.npu))
    return Outcome(node.inputs, node.outputs, Status.COUNTED, cost, program.npu, doubt)


def for_one_sample(count: Any) -> Any:
    """Return the work of one sample if `count` is proportional to the batch size, else `count`."""
    linear = count.linear if isinstance(count, Size) else None
    if linear and linear.symbol == BATCH and linear.offset == 0:
        return linear.slope
    return count


def _known_part(cost: Cost) -> Cost:
    """Return the cost with 0 in place of each count that is not known."""
    return Cost(*(count if is_plain(count) else 0 for count in cost))


def _uncounted(node: Node, doubt: Doubt) -> Outcome:
    return Outcome(node.inputs, node.outputs, Status.UNKNOWN, reason=doubt.detail, doubt=doubt)


def _outcome_of_mismatch(op_type: str, rule: Rule, node: Node, problem: str) -> Outcome:
    """Return the outcome of an operator whose rule rejects its inputs.

    An operator without MACs is still counted if all its shapes are fixed, because TFLite Micro runs
    it by its stored shapes.
    """
    outputs = declared_outputs(node, trusted=node.as_declared)
    is_fixed = all(is_known(each.shape) for each in (*node.inputs, *outputs) if each)
    if node.as_declared and is_fixed and not rule.roles:
        with suppress(ShapeMismatch):
            doubt = Doubt(Cause.STORED_SHAPE, op_type, problem)
            return _count_cost(op_type, rule, node)._replace(doubt=doubt, mismatch=problem)
    doubt = Doubt(Cause.BAD_OPERANDS, op_type, problem)
    return _uncounted(node._replace(outputs=outputs), doubt)._replace(mismatch=problem)


def _with_assumed_macs(outcome: Outcome, op_type: str, macs: int) -> Outcome:
    """Apply the cost from `--assume`, unless the operator's MACs could be counted."""
    if outcome.cost.macs or outcome.status is Status.SETUP:
        return outcome
    return outcome._replace(
        status=Status.COUNTED,
        cost=Cost(macs, converter=2 * macs),
        reason="assumed",
        doubt=Doubt(Cause.ASSUMED_OPERATOR, op_type, f"{macs:,}"),
    )


def without_folded_values(rule: Rule, inputs: Inputs) -> Inputs:
    """Return the inputs without the computed values that the shape and cost do not depend on.

    For example, `i + 1` costs the same for every `i`. Without the value of `i`, all iterations of
    a loop hit the same entry in the cache of `evaluate`.
    """
    if rule.calls or rule.access:
        return inputs
    result = list(inputs)
    for i, each in enumerate(inputs):
        if each and each.value and not each.constant and (rule.data is None or i in rule.data):
            result[i] = plain_operand(each.shape, each.dtype)
    return tuple(result)

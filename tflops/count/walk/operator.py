"""One operator at given inputs: its outputs, and its cost by its rule's formula.

Networks repeat their layers, and zoos their networks, so each distinct one is worked out once.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Options, Program, is_known
from tflops.count.walk.outputs import can_fold, from_the_file, outputs_of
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
Outcomes = Callable[[str, Inputs, Options, Operands, bool], Outcome]


def evaluate(op_type: str, rule: Rule, node: Node) -> Outcome:
    try:
        outputs = outputs_of(rule, node)
        if _is_setup(rule, node):
            constants = tuple([each._replace(constant=True) for each in outputs])
            return Outcome(node.inputs, constants, Status.SETUP)
        return _counted(op_type, rule, Node(node.inputs, node.options, outputs, node.as_declared))
    except ShapeMismatch as problem:
        return _mismatched(op_type, rule, node, str(problem))
    except AcrossBatch as finding:
        unsized = node._replace(outputs=from_the_file(node, trusted=False))
        return _uncounted(unsized, Doubt(Cause.ACROSS_BATCH, op_type, str(finding)))


def _is_setup(rule: Rule, node: Node) -> bool:
    """Whether it only prepares constants. A layer runs each time, even on constant inputs."""
    for operand in node.inputs:
        if operand and not operand.constant:
            return False
    return rule.pure and not (rule.calls or rule.roles)


def _counted(op_type: str, rule: Rule, node: Node) -> Outcome:
    inputs, outputs = node.inputs, node.outputs
    if program := node.options.program:
        return _as_compiled(op_type, program, node)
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
        guess, why = _known_part(Cost(rest=node.total_out)), "counted as one for each output"
        doubt = Doubt(Cause.ESTIMATED, op_type)
        return Outcome(inputs, outputs, Status.ESTIMATED, guess, why, doubt)
    except Undetermined:
        cost = Cost(macs=unknown() if rule.roles else 0, rest=unknown())

    if Size in map(type, cost):
        cost = Cost(*map(for_one_sample, cost))
        if not is_plain(cost.macs):
            return _uncounted(node, Doubt(Cause.UNKNOWN_SHAPE, op_type, UNSIZED))
        if not all(map(is_plain, cost)):
            doubt = Doubt(Cause.UNSIZED_WORK, op_type)
            return Outcome(inputs, outputs, Status.ESTIMATED, _known_part(cost), UNSIZED, doubt)
    if rule.status is Status.ESTIMATED:
        return Outcome(inputs, outputs, rule.status, cost, doubt=Doubt(Cause.ESTIMATED, op_type))
    return Outcome(inputs, outputs, rule.status, cost)


def _as_compiled(op_type: str, program: Program, node: Node) -> Outcome:
    """Count an NPU's command stream, which holds only at the sizes that it was compiled for."""
    problem = program.problem or (None if node.as_declared else "it is fixed to another input size")
    if problem:
        doubt = Doubt(Cause.COMPILED_OPERATOR, op_type, f"compiled for Ethos-U, and {problem}")
        return _uncounted(node, doubt)
    cost, doubt = program_cost(program), Doubt(Cause.COMPILED_LAYERS, op_type, str(program.npu))
    return Outcome(node.inputs, node.outputs, Status.COUNTED, cost, program.npu, doubt)


def for_one_sample(count: Any) -> Any:
    """Work that is in proportion to the batch counts as known."""
    line = count.linear if isinstance(count, Size) else None
    return line.slope if line and line.symbol == BATCH and not line.offset else count


def _known_part(cost: Cost) -> Cost:
    return Cost(*(count if is_plain(count) else 0 for count in cost))


def _uncounted(node: Node, doubt: Doubt) -> Outcome:
    return Outcome(node.inputs, node.outputs, Status.UNKNOWN, reason=doubt.detail, doubt=doubt)


def _mismatched(op_type: str, rule: Rule, node: Node, problem: str) -> Outcome:
    """TFLite Micro runs an operator with no MACs by its stored shapes, if they are all fixed."""
    outputs = from_the_file(node, trusted=node.as_declared)
    is_fixed = all(is_known(each.shape) for each in (*node.inputs, *outputs) if each)
    if node.as_declared and is_fixed and not rule.roles:
        with suppress(ShapeMismatch):
            doubt = Doubt(Cause.STORED_SHAPE, op_type, problem)
            return _counted(op_type, rule, node)._replace(doubt=doubt, mismatch=problem)
    doubt = Doubt(Cause.BAD_OPERANDS, op_type, problem)
    return _uncounted(node._replace(outputs=outputs), doubt)._replace(mismatch=problem)


def assumed(outcome: Outcome, op_type: str, macs: int) -> Outcome:
    """Apply the cost from `--assume`, unless the operator's MACs could be counted."""
    if outcome.cost.macs or outcome.status is Status.SETUP:
        return outcome
    return outcome._replace(
        status=Status.COUNTED,
        cost=Cost(macs, converter=2 * macs),
        reason="assumed",
        doubt=Doubt(Cause.ASSUMED_OPERATOR, op_type, f"{macs:,}"),
    )


def outcomes_for(rules: RuleTable, settings: Settings) -> Outcomes:
    """A cache of outcomes. All models share one, unless the user gave rules or assumptions."""
    if settings.rules or settings.assume:
        return _remembering(lambda op_type: rules[op_type], dict(settings.assume))
    return built_in_outcome


def _remembering(rule_for: Callable[[str], Rule], assumed_macs: Mapping[str, int]) -> Outcomes:
    @lru_cache(maxsize=4096)
    def outcome_of(
        op_type: str, inputs: Inputs, options: Options, declared: Operands, as_declared: bool
    ) -> Outcome:
        rule = rule_for(op_type)
        outcome = evaluate(op_type, rule, Node(inputs, options, declared, as_declared))
        if op_type in assumed_macs and not rule.calls:
            outcome = assumed(outcome, op_type, assumed_macs[op_type])
        folds = can_fold(rule, outcome.outputs) and not outcome.mismatch
        return outcome._replace(folds=True) if folds else outcome

    return outcome_of


built_in_outcome = _remembering(builtin_rule, {})


def for_the_formula(rule: Rule, inputs: Inputs) -> Inputs:
    """The inputs without values that only a fold reads, so that iterations share outcomes."""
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

"""One operator at given inputs: its outputs, and its cost by its rule's formula."""

from contextlib import suppress
from typing import Any

from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Program, is_known
from tflops.count.walk.shapes import from_the_file, outputs_of
from tflops.count.walk.trace import Doubt, Inputs, Operands, Outcome
from tflops.ops.ethos_u import program_cost
from tflops.ops.node import Node, NotStated, ShapeMismatch
from tflops.ops.rule import Rule
from tflops.ops.symbolic import BATCH, AcrossBatch, Size, Undetermined, is_plain, unknown
from tflops.results.certainty import UNSIZED, Cause

_NO_COST = Cost()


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
        outputs = from_the_file(node, trusted=False)
        return _uncounted(node.inputs, outputs, Doubt(Cause.ACROSS_BATCH, op_type, str(finding)))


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
        return _uncounted(
            inputs, outputs, Doubt(cause, op_type, rule.formula.removeprefix("unknown: "))
        )

    try:
        cost = rule.cost(node) if rule.cost else _NO_COST
    except AcrossBatch:
        raise
    except NotStated:
        if rule.roles:
            return _uncounted(
                inputs, outputs, Doubt(Cause.UNKNOWN_OPERATOR, op_type, "its options are missing")
            )
        guess, doubt = _known_part(Cost(rest=node.total_out)), Doubt(Cause.ESTIMATED, op_type)
        return Outcome(
            inputs, outputs, Status.ESTIMATED, guess, "counted as one for each output", doubt
        )
    except Undetermined:
        cost = Cost(macs=unknown() if rule.roles else 0, rest=unknown())

    if Size in map(type, cost):
        cost = Cost(*map(for_one_sample, cost))
        if not is_plain(cost.macs):
            return _uncounted(inputs, outputs, Doubt(Cause.UNKNOWN_SHAPE, op_type, UNSIZED))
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
        return _uncounted(node.inputs, node.outputs, doubt)
    doubt = Doubt(Cause.COMPILED_LAYERS, op_type, str(program.npu))
    return Outcome(
        node.inputs, node.outputs, Status.COUNTED, program_cost(program), program.npu, doubt
    )


def for_one_sample(count: Any) -> Any:
    """Work that is in proportion to the batch counts as known."""
    line = count.linear if isinstance(count, Size) else None
    return line.slope if line and line.symbol == BATCH and not line.offset else count


def _known_part(cost: Cost) -> Cost:
    return Cost(*(count if is_plain(count) else 0 for count in cost))


def _uncounted(inputs: Inputs, outputs: Operands, doubt: Doubt) -> Outcome:
    return Outcome(inputs, outputs, Status.UNKNOWN, reason=doubt.detail, doubt=doubt)


def _mismatched(op_type: str, rule: Rule, node: Node, problem: str) -> Outcome:
    """TFLite Micro runs an operator with no MACs by its stored shapes, if they are all fixed."""
    outputs = from_the_file(node, trusted=node.as_declared)
    is_fixed = all(is_known(each.shape) for each in (*node.inputs, *outputs) if each)
    if node.as_declared and is_fixed and not rule.roles:
        with suppress(ShapeMismatch):
            outcome = _counted(op_type, rule, node)
            return outcome._replace(
                doubt=Doubt(Cause.STORED_SHAPE, op_type, problem), mismatch=problem
            )
    doubt = Doubt(Cause.BAD_OPERANDS, op_type, problem)
    return _uncounted(node.inputs, outputs, doubt)._replace(mismatch=problem)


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

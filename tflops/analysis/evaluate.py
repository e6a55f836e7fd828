"""One operator at given inputs: its outputs, its cost, and how far both can be trusted."""

from enum import Enum, auto
from functools import lru_cache
from math import prod

from tflops.analysis.inference import PROBES, Declared, all_known, filled, infer, probed
from tflops.analysis.trace import Cause, Doubt, Outcome
from tflops.graph import OPEN, UNRANKED, Options, Shape, is_known
from tflops.ops import rule_for
from tflops.ops.node import Distorted, Misfit, Node, Operand, Undetermined
from tflops.ops.rule import Cost, Kind, Rule, Status


class Trust(Enum):
    """How far the shapes in the file hold for an operator's outputs, judged by its inputs."""

    NOTHING = auto()
    SIGNATURE = auto()  # the inputs are of shapes that the file allows for
    STORED = auto()  # the inputs are of the very shapes that the file stores


@lru_cache(maxsize=8192)  # networks repeat their layers, and zoos their networks
def evaluate(
    op_type: str,
    options: Options,
    inputs: tuple[Operand | None, ...],
    declared: tuple[Declared, ...],
    trust: Trust = Trust.NOTHING,
) -> Outcome:
    rule = rule_for(op_type)
    signatures = tuple([signature or shape for shape, signature, _ in declared])
    inferred: list[Operand] = []
    misfit = None
    try:
        inferred = infer(rule, Node(inputs, options, signatures), declared)
    except Undetermined:
        pass
    except Misfit as problem:
        misfit = problem

    exact = len(inferred) == len(declared) and all_known([each.shape for each in inferred])
    if not exact:
        found: list[Operand | None] = [*inferred, *[None] * (len(declared) - len(inferred))]
        inferred = [_completed(rule, *pair, trust) for pair in zip(found, declared, strict=True)]
    constant = rule.pure and not rule.calls and all(each.constant for each in inputs if each)
    if constant:
        inferred = [Operand(shape, dtype, True, value) for shape, dtype, _, value in inferred]

    status = Status.SETUP if constant else rule.status
    outcome = Outcome(inputs, tuple(inferred), status, settled=exact and not rule.calls)
    if status is Status.UNKNOWN:
        cause = Cause.COMPILED_OPERATOR if rule.kind is Kind.COMPILED else Cause.UNKNOWN_OPERATOR
        return _unknown(outcome, cause, op_type, rule.formula.removeprefix("unknown: "))
    if rule.cost and not constant:
        outcome = _priced(outcome, rule, op_type, options)
    return _misfitted(outcome, rule, op_type, misfit) if misfit else outcome


def _completed(rule: Rule, found: Operand | None, declared: Declared, trust: Trust) -> Operand:
    """Fill in from the file what the rules leave open."""
    stored, signature, dtype = declared
    if signature is None:
        return found or Operand(UNRANKED, dtype)
    if trust is Trust.NOTHING:
        signature = (OPEN,) * len(signature)
    elif trust is Trust.STORED and rule.shape is None and is_known(signature[1:]):
        signature = stored  # only the batch is open, and it is the stored one
    if found is None:
        return Operand(signature, dtype)
    if found.shape == UNRANKED or len(found.shape) != len(signature) or rule.kind is Kind.SELECTION:
        return found
    sizes = zip(found.shape, signature, strict=True)
    return found._replace(shape=tuple(mine if mine >= 0 else theirs for mine, theirs in sizes))


def _priced(outcome: Outcome, rule: Rule, op_type: str, options: Options) -> Outcome:
    assert rule.cost
    inputs, outputs = outcome.inputs, tuple([output.shape for output in outcome.outputs])
    if all_known([*outputs, *[each.shape for each in inputs if each]]):
        try:
            cost = rule.cost(Node(inputs, options, outputs))
            return Outcome(inputs, outcome.outputs, outcome.status, cost, settled=outcome.settled)
        except Misfit as problem:
            return _unknown(outcome, Cause.BAD_OPERANDS, op_type, str(problem))
        except Undetermined:
            if rule.factors:
                return _unknown(outcome, Cause.UNKNOWN_OPERATOR, op_type, "its options are missing")
            return _estimated(outcome, _one_each(outputs), "counted as one for each output")
    try:
        least, larger = (
            rule.cost(Node(probed(inputs, size), options, tuple(filled(s, size) for s in outputs)))
            for size in PROBES[:2]
        )
    except (Misfit, Undetermined):
        least, larger = _one_each(outputs), None
    if least == larger:
        return outcome._replace(cost=least)
    if rule.factors:
        return _unknown(outcome, Cause.UNKNOWN_SHAPE, op_type, "its size is not known")
    return _estimated(outcome, least, "counted with 1 for each size that is not known")


def _one_each(outputs: tuple[Shape, ...]) -> Cost:
    return Cost(rest=sum(prod(filled(shape, 1)) for shape in outputs))


def _misfitted(outcome: Outcome, rule: Rule, op_type: str, problem: Misfit) -> Outcome:
    outcome = outcome._replace(misfit=str(problem), settled=False)
    if rule.factors and not isinstance(problem, Distorted):
        return _unknown(outcome, Cause.BAD_OPERANDS, op_type, str(problem))
    return outcome._replace(doubt=outcome.doubt or Doubt(Cause.STORED_SHAPE, op_type, str(problem)))


def _estimated(outcome: Outcome, cost: Cost, reason: str) -> Outcome:
    return outcome._replace(status=Status.ESTIMATED, cost=cost, reason=reason)


def _unknown(outcome: Outcome, cause: Cause, op_type: str, reason: str) -> Outcome:
    inputs, outputs, doubt = outcome.inputs, outcome.outputs, Doubt(cause, op_type, reason)
    return Outcome(inputs, outputs, Status.UNKNOWN, Cost(), reason, doubt, outcome.misfit)


def assumed(outcome: Outcome, op_type: str, macs: int) -> Outcome:
    """The outcome on the user's word, which never overrules MACs that could be counted."""
    if outcome.cost.macs or outcome.status is Status.SETUP:
        return outcome
    return outcome._replace(
        status=Status.COUNTED,
        cost=Cost(macs, converter=2 * macs),
        reason="assumed",
        doubt=Doubt(Cause.ASSUMED_OPERATOR, op_type, f"{macs:,}"),
    )

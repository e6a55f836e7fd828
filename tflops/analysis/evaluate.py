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

_Price = tuple[Status, Cost, str | None, Doubt | None]  # the middle of an Outcome
_NOTHING = Cost()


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

    outputs, status = tuple(inferred), Status.SETUP if constant else rule.status
    if status is Status.UNKNOWN:
        cause = Cause.COMPILED_OPERATOR if rule.kind is Kind.COMPILED else Cause.UNKNOWN_OPERATOR
        price = _unknown(cause, op_type, rule.formula.removeprefix("unknown: "))
    elif rule.cost and not constant:
        price = _priced(
            rule, op_type, Node(inputs, options, tuple([each.shape for each in outputs]))
        )
    else:
        price = status, _NOTHING, None, None
    if misfit:
        return Outcome(inputs, outputs, *_misfitted(price, rule, op_type, misfit), str(misfit))
    return Outcome(inputs, outputs, *price, None, exact and not price[-1] and not rule.calls)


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


def _priced(rule: Rule, op_type: str, node: Node) -> _Price:
    assert rule.cost
    inputs, options, outputs = node
    if all_known([*outputs, *[each.shape for each in inputs if each]]):
        try:
            return rule.status, rule.cost(node), None, None
        except Misfit as problem:
            return _unknown(Cause.BAD_OPERANDS, op_type, str(problem))
        except Undetermined:
            if rule.factors:
                return _unknown(Cause.UNKNOWN_OPERATOR, op_type, "its options are missing")
            return Status.ESTIMATED, _one_each(outputs), "counted as one for each output", None
    try:
        least, larger = (
            rule.cost(Node(probed(inputs, size), options, tuple(filled(s, size) for s in outputs)))
            for size in PROBES[:2]
        )
    except (Misfit, Undetermined):
        least, larger = _one_each(outputs), None
    if least == larger:
        return rule.status, least, None, None
    if rule.factors:
        return _unknown(Cause.UNKNOWN_SHAPE, op_type, "its size is not known")
    return Status.ESTIMATED, least, "counted with 1 for each size that is not known", None


def _one_each(outputs: tuple[Shape, ...]) -> Cost:
    return Cost(rest=sum(prod(filled(shape, 1)) for shape in outputs))


def _misfitted(price: _Price, rule: Rule, op_type: str, problem: Misfit) -> _Price:
    if rule.factors and not isinstance(problem, Distorted):
        return _unknown(Cause.BAD_OPERANDS, op_type, str(problem))
    status, cost, reason, doubt = price
    return status, cost, reason, doubt or Doubt(Cause.STORED_SHAPE, op_type, str(problem))


def _unknown(cause: Cause, op_type: str, reason: str) -> _Price:
    return Status.UNKNOWN, _NOTHING, reason, Doubt(cause, op_type, reason)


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

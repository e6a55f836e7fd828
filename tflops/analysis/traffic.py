"""The bytes that operators read and write, which bound those with few FLOPs."""

from itertools import chain
from typing import NamedTuple

from tflops.analysis.walk.trace import Inputs, Outcome, Run
from tflops.cost import Kind, Status
from tflops.graph import byte_size
from tflops.ops import RuleTable
from tflops.ops.operand import Operand
from tflops.ops.rule import Rule, Traffic


def _moved_by(rule: Rule, outcome: Outcome) -> int | None:
    """In one run, without the subgraphs that it calls. None if that cannot be known."""
    if rule.traffic is Traffic.NONE or outcome.status is Status.SETUP:
        return 0
    if rule.kind is Kind.COMPILED:
        return None  # its layers pass tensors that the file does not show
    inputs = outcome.inputs if rule.traffic is Traffic.ALL else _read_by(rule, outcome)
    moved = 0
    for operand in inputs + outcome.outputs:
        if operand:
            if (size := byte_size(operand.shape, operand.dtype)) is None:
                return None
            moved += size
    return moved


def moved_by_each(run: Run, rules: RuleTable) -> list[int | None]:
    """Equal operators share their outcome, so each outcome is worked out once."""
    keys = list(map(id, run.outcomes))
    moved = {
        key: _moved_by(rules[run.graph.ops[i].type], run.outcomes[i])
        for key, i in dict(zip(keys, range(len(keys)), strict=True)).items()
    }
    return [moved[key] for key in keys]


def _read_by(rule: Rule, outcome: Outcome) -> Inputs:
    if rule.traffic is Traffic.WRITES:
        return ()
    return tuple(
        Operand(outcome.outputs[0].shape, each.dtype)
        if each and outcome.outputs and i in (rule.data or ())
        else each
        for i, each in enumerate(outcome.inputs)
    )


class Moved(NamedTuple):
    bytes: int
    is_whole: bool  # every operator's bytes are known


def moved_in(entry: Run, rules: RuleTable) -> Moved:
    """Over all runs of all operators."""
    known: dict[Run, Moved] = {}

    def in_run(run: Run) -> Moved:
        if run not in known:
            own = moved_by_each(run, rules)
            moved, is_whole = sum(filter(None, own)), None not in own
            for callee, times in chain.from_iterable(run.calls.values()):
                if times:
                    inner = in_run(callee)
                    moved, is_whole = moved + times * inner.bytes, is_whole and inner.is_whole
            known[run] = Moved(moved, is_whole)
        return known[run]

    return in_run(entry)

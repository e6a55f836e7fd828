"""Savings from operators that a better export would not have."""

from collections import defaultdict
from collections.abc import Iterator

from tflops.base.cost import Kind
from tflops.base.graph import Subgraph
from tflops.base.text import plural
from tflops.base.units import format_count, format_share
from tflops.budget.savings.subject import MEMORY, Candidate, Subject
from tflops.ops import RuleTable
from tflops.results.report import Report

_LAYOUT_CHANGES = ((0, 2, 3, 1), (0, 3, 1, 2))  # from channels first to channels last, and back
_MOST_STEPS = 3  # between a TRANSPOSE and its convolution, as for a PAD and an activation


def transposes(subject: Subject) -> Candidate | None:
    """Find the changes of layout around convolutions, which a channels-first framework causes."""
    model = subject.side.model
    rules = RuleTable(subject.budget.settings.rules)
    if "TRANSPOSE" not in model.op_types:
        return None
    places = {
        (index, position)
        for index, graph in enumerate(model.subgraphs)
        for position in _layout_changes(graph, rules)
    }
    report = _with_rows(subject)
    rows = [row for row in report.ops if (row.subgraph, row.index) in places]
    moved = sum(row.moved_bytes or 0 for row in rows)
    total = report.moved_bytes
    if not (moved and total):
        return None
    how = (
        f"export with channels last; {plural(len(rows), 'TRANSPOSE')} "
        f"account for {format_share(moved, total)} of the moved bytes"
    )
    return Candidate("transposes", how, subject.side, subject.report, None, MEMORY, moved / total)


def _layout_changes(graph: Subgraph, rules: RuleTable) -> Iterator[int]:
    """Yield the position of each TRANSPOSE between the two layouts that is near a convolution."""
    operators_at = defaultdict[int, list[int]](list)  # those that read or write each activation
    for position, op in enumerate(graph.ops):
        for i in op.inputs + op.outputs:
            if i >= 0 and not graph.tensors[i].constant:
                operators_at[i].append(position)
    near = {at for at, op in enumerate(graph.ops) if rules[op.type].kind is Kind.CONVOLUTION}
    for _ in range(_MOST_STEPS):
        tensors = {i for at in near for i in graph.ops[at].inputs + graph.ops[at].outputs}
        near |= {at for i in tensors for at in operators_at.get(i, ())}
    for position in near:
        op = graph.ops[position]
        order = graph.input_of(op, 1) if op.type == "TRANSPOSE" else None
        if order and order.constant and order.constant.value in _LAYOUT_CHANGES:
            yield position


def foldable(subject: Subject) -> Candidate | None:
    """Find the constant scales and shifts that could fold into the layer before them."""
    if subject.side.model.op_types.isdisjoint(("MUL", "ADD", "SUB", "DIV")):
        return None
    report = _with_rows(subject)
    if not report.hints:
        return None
    operations = sum(hint.saved_ops for hint in report.hints)
    params = sum(hint.saved_params for hint in report.hints)
    all_operations = 2 * report.figure("macs").counted + report.figure("other_ops").counted
    share = max(operations / (all_operations or 1), params / (report.figure("params").counted or 1))
    count = plural(sum(len(hint.ops) for hint in report.hints), "constant operator")
    how = f"fold {count} into the layers before, to save {format_count(operations)} operations"
    estimates = ("file_bytes", *MEMORY)
    return Candidate("foldable", how, subject.side, subject.report, None, estimates, share)


def _with_rows(subject: Subject) -> Report:
    return subject.side.report(subject.report.signature, subject.budget.settings, rows=True)

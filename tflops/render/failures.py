"""Say why a model fails its budget. The terminal and the comment share these parts."""

from collections.abc import Iterator, Sequence

from tflops.base.units import format_bytes, format_shape
from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Share, Verdict
from tflops.compare.changes import OpChange
from tflops.render import summary
from tflops.render.columns import phrase
from tflops.render.diff import SPARE, changed_operators, named_rows
from tflops.render.layout import Code, Column, Line, Paragraph, Part, Style, Table
from tflops.render.names import with_names
from tflops.results.figures import FIGURES, RAM_FIGURES, Unit
from tflops.results.row import Row, label_of

_MOST_TENSORS = 5
_MOST_BUDGET_CHANGES = 20
_LIKELY_CAUSES = ("precision", "inputs")
# Loosened limits are what a reviewer must not miss, so they come first.
_LEAST_URGENT = ("added", "lowered", "renamed")


def likely_cause(model: ModelCheck) -> str | None:
    """Say that the precision or an input has changed, which is usually the whole cause."""
    traits = model.change.traits if model.change else ()
    changes = [
        f"{each.name} changed from {each.old} to {each.new}"
        for each in traits
        if each.name in _LIKELY_CAUSES
    ]
    is_over = any(each.verdict is Verdict.OVER for each in model.limits)
    return f"its {', and its '.join(changes)}" if changes and is_over else None


def figure_text(check: LimitCheck) -> str:
    if check.at_most:
        return f"{check.amount(check.at_least or 0)} to {check.amount(check.at_most)}"
    return phrase(check.reading, check.amount) if check.figure else ""


def budget_changes(result: CheckResult, most: int | None = _MOST_BUDGET_CHANGES) -> list[Paragraph]:
    """List the changes in the budget file: first the `most` urgent, and then any others."""
    changes = sorted(result.budget_changes, key=lambda each: each.change in _LEAST_URGENT)
    lines = tuple(Line(f"  {each}") for each in changes)
    if not lines:
        return [(), ()]
    return [
        (Line("The budget file has changed:", "warning"), *lines[:most]),
        lines[len(lines[:most]) :],
    ]


def cure(result: CheckResult) -> Iterator[Part]:
    """Give the one command, or the flags, with which the check would pass."""
    if not result.cure:
        return
    if result.cure.startswith("--"):
        yield (Line("If the change is intended, add this to the check:"),)
    elif result.cure == "tflops update":
        yield (Line("To bring the budget file up to date, run this and commit the result:"),)
    else:
        yield (Line("If the change is intended, run this and commit the result:"),)
    yield Code("sh", (result.cure,))


def explanations(model: ModelCheck, style: Style) -> Iterator[Table]:
    """Yield the tables that explain a model's failures. Limits on one figure share theirs."""
    on_growth_first = sorted(model.failures, key=lambda each: not each.is_on_growth)
    explained: set[str] = set()
    shown: list[Table] = []
    for check in on_growth_first:
        if check.figure in explained:
            continue
        for table in filter(None, _tables_for(check, style)):
            explained.add(check.figure)
            if table not in shown:
                shown.append(table)
                yield table


def _tables_for(check: LimitCheck, style: Style) -> Iterator[Table]:
    if not check.figure:
        return
    if check.unit != Unit.BYTES:
        yield _changed_work(check.changed, style)
        yield _costliest(check.costliest, style)
    elif check.figure in ("file_bytes", "weight_bytes"):
        yield _weights(check, style)
        yield _parts("File size", check.parts)
    elif check.figure in RAM_FIGURES:
        yield _parts("RAM at its high end", check.parts)
        yield _costliest(check.costliest, style)
    else:
        yield summary.tensor_table("Tensors at the peak", check.tensors, _MOST_TENSORS)
        yield _parts(FIGURES[check.figure].title, check.parts)


def _changed_work(changed: Sequence[OpChange], style: Style) -> Table:
    if not changed:
        return []
    largest = max(max(op.flops.old or 0, op.flops.new or 0) for op in changed)
    table = changed_operators(changed, style.counts(10 * largest), style)
    return with_names(table, named_rows(changed), style, at=1, spare=SPARE)


def _costliest(rows: Sequence[Row], style: Style) -> Table:
    if not rows:
        return []
    integer = style.integers()
    count = style.counts(10 * max(row.flops or 0 for row in rows))
    table = [
        Column("Costliest", list(map(label_of, rows)), numeric=False),
        Column("Output", [" ".join(map(format_shape, row.outputs[:1])) for row in rows], False),
        Column("Params", [integer(row.params) for row in rows]),
        Column(style.unit("FLOPs"), [count(row.flops) for row in rows]),
    ]
    return with_names(table, rows, style, at=1, spare=SPARE)


def _weights(check: LimitCheck, style: Style) -> Table:
    """List the layers with the most bytes of weights, or whose bytes have changed most."""
    rows = named_rows(check.changed) or check.costliest
    shares = [Share(label_of(row), None, row.weight_bytes or 0) for row in check.costliest]
    for row, change in zip(rows, check.changed, strict=False):
        old = change.old.weight_bytes if change.old else 0
        shares.append(Share(label_of(row), old, (change.new and change.new.weight_bytes) or 0))
    table = _parts("Weights by layer", shares)
    return with_names(table, rows, style, at=1) if table else []


def _parts(title: str, parts: Sequence[Share]) -> Table:
    names = Column(title, [each.name for each in parts], numeric=False)
    sizes = [format_bytes(each.new) for each in parts]
    if all(each.old is None for each in parts):
        return [names, Column("Size", sizes)] if parts else []
    return [
        names,
        Column("Old", [format_bytes(each.old) for each in parts]),
        Column("New", sizes),
        Column("Change", list(map(_change_in_bytes, parts))),
    ]


def _change_in_bytes(part: Share) -> str:
    if part.old is None or part.old == part.new:
        return ""
    return ("+" if part.new > part.old else "") + format_bytes(part.new - part.old)

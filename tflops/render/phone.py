"""What a model needs on a phone: its RAM, its delegate, and the libraries that it loads with."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tflops.base.cost import Status
from tflops.base.text import plural, some_of
from tflops.base.units import format_bytes
from tflops.render.columns import cell, range_text
from tflops.render.layout import Column, Line, Paragraph, Style, Table
from tflops.render.names import operator_and_layer
from tflops.results.groups import summed
from tflops.results.report import LANGUAGE_RAM_PARTS, LiteRT, Range, Report
from tflops.results.row import Row, number_of

_MOST_TYPES = 4
_MOST_NUMBERS = 3
_LINE_WIDTH = 100


def remarks(report: Report, style: Style) -> Paragraph:
    """Return the lines about LiteRT. For a microcontroller, only a wide view has them."""
    if report.micro.target and not style.shows_all:
        return ()
    return (*_on_ram(report), *_on_delegate(report), *_on_loading(report, style))


def _on_ram(report: Report) -> Iterator[Line]:
    found = report.litert
    if found.weight_cache_bytes:
        size = range_text(found.weight_cache_bytes)
        yield Line(f"The RAM includes a weight cache of {size}, which takes storage too.")
    if found.costliest_op is not None:
        costliest = operator_and_layer(report.ops[found.costliest_op])
        yield Line(f"One operator takes a third or more of the RAM: {costliest}")
    if found.measured_bytes is not None:
        yield Line(f"RAM measured on this machine: {format_bytes(found.measured_bytes)}")


def _on_delegate(report: Report) -> Iterator[Line]:
    """Yield a line if there are several partitions, or if some FLOPs run outside the delegate."""
    partitions = report.litert.partitions
    if partitions is None or not report.describes_xnnpack:
        return
    outside = _off_delegate(report)
    flops_outside = sum(row.flops or 0 for row in outside)
    if partitions <= 1 and not flops_outside:
        return
    text = f"XNNPACK runs {_share_inside(report, flops_outside)}"
    text += f", in {plural(partitions, 'partition')}." if partitions else "."
    if outside:
        counts = Counter(row.type for row in outside).most_common()
        listed = [f"{count:,} {op_type}" for op_type, count in counts[:_MOST_TYPES]]
        listed += ["..."] if len(counts) > _MOST_TYPES else []
        verb = "runs" if len(outside) == 1 else "run"
        rest = f"{plural(len(outside), 'operator')} {verb} outside it: {', '.join(listed)}"
        yield from map(Line, [f"{text} {rest}"] if len(text + rest) < _LINE_WIDTH else [text, rest])
    else:
        yield Line(text)


def _off_delegate(report: Report) -> list[Row]:
    """Return the operators that run outside the delegate in each inference."""
    return [
        row for row in report.ops if report.is_off_delegate(row) and row.status is not Status.SETUP
    ]


def off_delegate_table(report: Report) -> Table:
    """Return the operators that XNNPACK does not take, by type and reason, costliest first."""
    if report.micro.target or not report.describes_xnnpack:
        return []
    alike = defaultdict[tuple[str, str], list[Row]](list)
    for row in _off_delegate(report):
        alike[row.type, row.xnnpack_reason or ""].append(row)
    flops = {key: summed("", rows).figure("flops") for key, rows in alike.items()}
    # One whose FLOPs are not known may be the costliest, so it comes first.
    keys = sorted(alike, key=lambda k: (flops[k].is_exact, -flops[k].counted, -len(alike[k])))
    numbers = [[f"#{number_of(row)}" for row in alike[key]] for key in keys]
    table = [
        Column("Operator", [op_type for op_type, _ in keys], numeric=False),
        Column("Count", [str(len(alike[key])) for key in keys]),
        Column("Why XNNPACK does not take it", [reason for _, reason in keys], numeric=False),
        Column("FLOPs", [cell(flops[key], str) for key in keys], readings=[flops[k] for k in keys]),
        Column(
            "Where",
            [some_of(each, _MOST_NUMBERS) for each in numbers],
            numeric=False,
            whole=[some_of(each, len(each)) for each in numbers],
        ),
    ]
    return table if keys else []


def _share_inside(report: Report, flops_outside: int) -> str:
    """Word the delegate's share of the FLOPs. It is rounded down, so that 100% means all."""
    if not report.flops:
        return "a part of the model" if report.litert.partitions else "no part of the model"
    return f"{100 * (report.flops - flops_outside) // report.flops}% of the FLOPs"


def _on_loading(report: Report, style: Style) -> Iterator[Line]:
    found = report.litert
    additions = _additions(found)
    if additions:
        yield Line(f"To load it, an app must add {' and '.join(additions)}.", "warning")
    if found.version_reason:
        yield Line(f"It does not load, since {found.version_reason}.", "warning")
    elif found.reason and not additions and (report.complete or style.shows_all):
        yield Line(f"RAM is unknown, since {found.reason}.")
    if found.min_version and style.shows_all:
        yield Line(f"It needs TensorFlow Lite {found.min_version} or later.")


def _additions(found: LiteRT) -> list[str]:
    additions = []
    if found.flex_ops:
        additions.append(f"the Select TF ops library for {some_of(found.flex_ops, 3)}")
    if found.custom_ops:
        additions.append(f"a kernel or a delegate for {some_of(found.custom_ops, 3)}")
    return additions


def ram_table(report: Report) -> Table:
    """Return the parts of the RAM, each with what it holds, and their total."""
    found = report.litert
    if not (found.parts and found.ram_low_bytes and found.ram_high_bytes):
        return []
    rows = {name: size for name, size in found.parts.items() if size.high_bytes}
    rows["total"] = Range(found.ram_low_bytes, found.ram_high_bytes)
    return [
        Column("RAM for", [name.replace("_", " ") for name in rows], numeric=False),
        Column("At least", [format_bytes(size.low_bytes) for size in rows.values()]),
        Column("At most", [format_bytes(size.high_bytes) for size in rows.values()]),
        Column("What it holds", [LANGUAGE_RAM_PARTS.get(name, "") for name in rows], numeric=False),
    ]

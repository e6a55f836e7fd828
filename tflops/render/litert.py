"""What a report says about LiteRT: what fills the heap, and what an app must add."""

from tflops.base.text import some_of
from tflops.base.units import format_bytes
from tflops.render.layout import Column, Line, Paragraph, Style, Table
from tflops.render.names import with_its_layer
from tflops.results.report import Report


def remarks(report: Report, style: Style) -> Paragraph:
    found, lines = report.litert, []
    if report.micro.target and not style.shows_all:
        return ()
    if found.costliest_op is not None:
        costliest = with_its_layer(report.ops[found.costliest_op])
        lines.append(Line(f"One operator takes a third or more of the RAM: {costliest}"))
    if found.measured_bytes is not None:
        lines.append(Line(f"RAM measured on this machine: {format_bytes(found.measured_bytes)}"))
    additions = [
        f"{what} for {some_of(names, 3)}"
        for what, names in {
            "the Select TF ops library": found.flex_ops,
            "a kernel or a delegate": found.custom_ops,
        }.items()
        if names
    ]
    if additions:
        lines.append(Line(f"To load it, an app must add {' and '.join(additions)}.", "warning"))
    if found.version_reason:
        lines.append(Line(f"It does not load, since {found.version_reason}.", "warning"))
    elif found.reason and not additions and (report.complete or style.shows_all):
        lines.append(Line(f"RAM is unknown, since {found.reason}."))
    if found.min_version and style.shows_all:
        lines.append(Line(f"It needs TensorFlow Lite {found.min_version} or later."))
    return tuple(lines)


def parts_table(report: Report) -> Table:
    parts = {name: each for name, each in (report.litert.parts or {}).items() if each.high_bytes}
    table = [
        Column("RAM for", list(parts), numeric=False),
        Column("At least", [format_bytes(each.low_bytes) for each in parts.values()]),
        Column("At most", [format_bytes(each.high_bytes) for each in parts.values()]),
    ]
    return table if parts else []

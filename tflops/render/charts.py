"""Charts as inline SVG. Positions are percentages, so text keeps its size at any width."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from tflops.base.units import scale_of
from tflops.render.layout import for_html
from tflops.results.row import Row

_MOST_BARS, _MOST_TICKS = 300, 10


class Bar(NamedTuple):
    name: str
    value: float
    is_exact: bool = True  # if not, there may be more
    mark: str = ""  # a class in `page.css`, such as that of a size that does not fit


class LimitLine(NamedTuple):
    value: int
    label: str


class Point(NamedTuple):
    label: str
    x: int
    y: int
    tooltip: str
    is_floor: bool  # y is only what could be counted
    name: str  # as the table's rows have it
    is_misfit: bool = False  # it is not known to fit the scan's limits


def _tick(value: float, unit: str) -> str:
    divisor, prefix = scale_of(int(value))
    return f"{value / divisor:g} {prefix}{unit}".rstrip()


def _svg(label: str, marks: Sequence[str], kind: str) -> str:
    content = "".join(marks)
    return f'<div class="plot {kind}"><svg role="img" aria-label="{label}">{content}</svg></div>'


def _y_tick(y: float, text: str) -> str:
    line = f'<line x1="0" x2="100%" y1="{y:.2f}%" y2="{y:.2f}%"/>'
    return f'{line}<text class="y" x="-6" y="{y:.2f}%" dy="4">{text}</text>'


def _x_tick(x: float, text: str) -> str:
    return f'<text class="x" x="{x:.2f}%" y="100%" dy="16">{text}</text>'


def _round_step(span: float) -> int:
    """About a quarter of the span, in round numbers."""
    power = 10 ** max(0, floor(log10(max(span, 1) / 4)))
    return int(next(power * n for n in (1, 2, 5, 10) if power * n * 4 >= span))


def bars(
    values: Sequence[Bar],
    ticks: Mapping[int, str],
    unit: str,
    kind: str,
    each_is: str = "operator",
    limit: LimitLine | None = None,
) -> str:
    """Draw a bar for each row, or the tallest of each few when they are too many to see.

    `ticks` has the labels that the axis may show, by position.
    """
    count = len(values) or 1
    tallest = max([bar.value for bar in values], default=0)
    tallest = max(tallest, limit.value if limit else 0)
    step = _round_step(tallest)
    top = step * ceil(tallest / step)
    marks = [_y_tick(100 - 100 * v / (top or 1), _tick(v, unit)) for v in range(0, top + 1, step)]
    free = 0.0
    for i, label in ticks.items():
        if i >= free:
            marks.append(_x_tick(100 * (i + 0.5) / count, for_html(label)))
            free = i + count / _MOST_TICKS
    each = ceil(count / _MOST_BARS)
    for start in range(0, len(values), each):
        span = values[start : start + each]
        extent = f'x="{100 * (start + 0.1 * each) / count:.3f}%" width="{80 * each / count:.3f}%"'
        extent += f' data-from="{start}" data-to="{start + each}"'  # its rows, for the filter
        if unsure := next((bar for bar in span if not bar.is_exact), None):
            text = f"{unsure.value:,} {unit} or more" if unsure.value else "not known"
            marks.append(_rect("unknown", extent, 100, f"{unsure.name}: {text}"))
        if (bar := max(span, key=lambda bar: bar.value)).value:
            text = f"{bar.name}: {bar.value:,} {unit}" + " or more" * (not bar.is_exact)
            classes = f"{kind} {bar.mark}".rstrip()
            marks.append(_rect(classes, extent, max(0.5, 100 * bar.value / top), text))
    if limit:
        marks.append(_limit_line(100 - 100 * limit.value / (top or 1), limit.label))
    captions = [f"Each bar is the tallest of {each} {each_is}s."] if each > 1 else []
    if not all(bar.is_exact for bar in values):
        captions.append("A shaded column could not be counted in full, and has no height.")
    return _svg(f"{kind} for each {each_is}", marks, "bars") + f"<p>{' '.join(captions)}</p>"


def _limit_line(y: float, label: str) -> str:
    line = f'<line class="limit" x1="0" x2="100%" y1="{y:.2f}%" y2="{y:.2f}%"/>'
    return f'{line}<text class="limit" x="4" y="{y:.2f}%" dy="-5">{for_html(label)}</text>'


def legend(meanings: Mapping[str, str]) -> str:
    """Say what each mark of a bar means."""
    keys = [f'<span class="{mark}">{for_html(text)}</span>' for mark, text in meanings.items()]
    return f'<p class="legend">{" ".join(keys)}</p>' if keys else ""


def _rect(kind: str, extent: str, height: float, title: str) -> str:
    size = f'y="{100 - height:.2f}%" height="{height:.2f}%"'
    return f'<rect class="{kind}" {extent} {size}><title>{for_html(title)}</title></rect>'


def operator_ticks(rows: Sequence[Row]) -> dict[int, str]:
    """By the operators' own numbers, which the rows of subgraphs push apart."""
    step = _round_step(sum(not row.depth for row in rows))
    return {i: str(r.index) for i, r in enumerate(rows) if not r.depth and not r.index % step}


def scatter(points: Sequence[Point]) -> str:
    """FLOPs against bytes, on logarithmic axes."""
    left, right = _decades([point.x for point in points])
    lowest, top = _decades([point.y for point in points if point.y])
    bottom = lowest - any(not point.y for point in points)  # a line for those with no count

    def x_of(exponent: float) -> float:
        return 100 * (exponent - left) / (right - left)

    def y_of(exponent: float) -> float:
        return 100 - 100 * (exponent - bottom) / (top - bottom)

    marks = [_y_tick(y_of(e), _tick(10**e, "")) for e in range(lowest, top + 1)]
    if bottom < lowest:
        marks.append(_y_tick(100, "0 or ?"))
    marks += [_x_tick(x_of(e), _tick(10**e, "B")) for e in range(left, right + 1)]
    for point in sorted(points, key=_drawing_order):
        x = x_of(log10(max(1, point.x)))
        y = y_of(log10(point.y) if point.y else bottom)
        label = for_html(point.label)
        side = 'dx="8"' if x < 60 else 'dx="-8" text-anchor="end"'
        classes = "point floor" if point.is_floor else "point"
        if point.is_misfit:
            classes += " misfit"
        marks.append(
            f'<g class="{classes}" data-name="{for_html(point.name)}">'
            f"<title>{for_html(point.tooltip)}</title>"
            f'<circle cx="{x:.2f}%" cy="{y:.2f}%" r="4.5"/>'
            f'<text x="{x:.2f}%" y="{y:.2f}%" dy="4" {side}>{label}</text></g>'
        )
    return _svg("FLOPs against file size", marks, "scatter")


def _drawing_order(point: Point) -> tuple[bool, bool, int]:
    """Order the points so that those that fit, and the incomplete ones, are drawn on top."""
    return not point.is_misfit, point.is_floor, -point.y


def _decades(values: Sequence[int]) -> tuple[int, int]:
    exponents = [log10(max(1, value)) for value in values] or [0.0]
    return floor(min(exponents)), floor(max(exponents)) + 1

"""Charts as inline SVG. Positions are percentages, so text keeps its size at any width."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from tflops.render.escape import for_html
from tflops.render.layout import shortened
from tflops.units import scale_of

_MOST_BARS = 300


class Point(NamedTuple):
    label: str
    x: int
    y: int
    tooltip: str
    is_floor: bool  # y is only what could be counted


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


def bars(values: Sequence[int | None], name: Callable[[int], str], unit: str, kind: str) -> str:
    """One bar for each row, or the tallest of each few when they are too many to see."""
    count = len(values) or 1
    tallest = max(filter(None, values), default=1)
    step = _round_step(tallest)
    top = step * ceil(tallest / step)
    marks = [_y_tick(100 - 100 * v / top, _tick(v, unit)) for v in range(0, top + 1, step)]
    marks += [_x_tick(100 * (i + 0.5) / count, str(i)) for i in range(0, count, _round_step(count))]
    each = ceil(count / _MOST_BARS)
    for start in range(0, len(values), each):
        span = range(start, min(start + each, len(values)))
        i = max(span, key=lambda i: (values[i] is None, values[i] or 0))
        if (value := values[i]) != 0:
            height = 100 if value is None else max(0.5, 100 * value / top)
            text = "not known" if value is None else f"{value:,} {unit}"
            marks.append(
                f'<rect class="{"unknown" if value is None else kind}" '
                f'x="{100 * (start + 0.1 * each) / count:.3f}%" width="{80 * each / count:.3f}%" '
                f'y="{100 - height:.2f}%" height="{height:.2f}%">'
                f"<title>{for_html(name(i))}: {text}</title></rect>"
            )
    captions = [f"Each bar is the tallest of {each} operators."] if each > 1 else []
    if None in values:
        captions.append("Shaded bars could not be counted.")
    return _svg(f"{kind} for each operator", marks, "bars") + f"<p>{' '.join(captions)}</p>"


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
    for point in sorted(points, key=lambda each: -each.y):
        x, y = x_of(log10(max(1, point.x))), y_of(log10(point.y) if point.y else bottom)
        label = for_html(shortened(point.label, 28))
        side = 'dx="8"' if x < 60 else 'dx="-8" text-anchor="end"'
        classes = "point floor" if point.is_floor else "point"
        marks.append(
            f'<g class="{classes}"><title>{for_html(point.tooltip)}</title>'
            f'<circle cx="{x:.2f}%" cy="{y:.2f}%" r="4.5"/>'
            f'<text x="{x:.2f}%" y="{y:.2f}%" dy="4" {side}>{label}</text></g>'
        )
    return _svg("FLOPs against file size", marks, "scatter")


def _decades(values: Sequence[int]) -> tuple[int, int]:
    exponents = [log10(max(1, value)) for value in values] or [0.0]
    return floor(min(exponents)), floor(max(exponents)) + 1

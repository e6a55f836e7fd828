"""Count one model at many sizes, and find the largest that fits a budget."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from tflops.base import bounds
from tflops.base.cost import Convention
from tflops.base.errors import SizeRefused, TflopsError, about
from tflops.budget.absolute import check_absolute_limits
from tflops.budget.keywords import Budget, budget_from, refuse_keys_of_a_check
from tflops.budget.limits import limit_for
from tflops.budget.results import EXIT_CODES, LimitCheck, Verdict, worst
from tflops.compare.sides import ModelSide
from tflops.count.counter import ModelCounter
from tflops.results.certainty import UNKNOWN, Reading
from tflops.results.figures import FIGURES, NO_TOTALS, Certainties, Figures, Totals
from tflops.results.notes import Note
from tflops.results.options import in_range
from tflops.results.records import SCHEMA, Displayed, picked, plain
from tflops.results.report import Input, Micro
from tflops.results.settings import OPTIONS, Settings, given_only
from tflops.sources.members import Source, open_source
from tflops.sources.search import only_model

_RANGE = re.compile(
    r"([1-9][0-9]{0,9})(?:\s*\.\.\s*([1-9][0-9]{0,9})(?:\s*:\s*([1-9][0-9]{0,9}))?)?"
)
_N_IN_A_SHAPE = re.compile(r"(?<![^x×,\s\[(])n(?![^x×,\s\])])", re.I)
_KEYS_THAT_TAKE_N = [name for name, option in OPTIONS.items() if option.is_swept]


@dataclass(frozen=True, slots=True)
class SweepRow(Figures):
    """The count at one size. A size that the model refuses has a `reason` and no figures.

    Attributes:
        size: The number that stands for N.
        complete: Whether the MACs are exact.
        flops_at_least: The lower bound of its FLOPs, if they are not exact.
        fits: Whether it passes the limits, or null if none were given.
        reason: Why the size is refused, is incomplete or does not fit.
        inputs: The inputs at this size.
        limits: The result for each limit.
        micro: What it needs on a microcontroller.
        verdict: The verdict on the limits, or `error` if the size is refused.
        notes: What the count assumes or lacks.
        certainty: Each figure's certainty, by its name: `exact`, `at_least` or `unknown`.
        at_least: The lower bound of each figure that is not exact, by its name.
    """

    size: int
    fits: bool | None
    reason: str | None = None
    inputs: tuple[Input, ...] = ()
    totals: Totals | None = None
    limits: tuple[LimitCheck, ...] = ()
    micro: Micro = field(default_factory=Micro)
    verdict: Verdict | None = None
    notes: tuple[Note, ...] = ()

    def figure(self, name: str) -> Reading:
        return self.totals.figure(name) if self.totals else UNKNOWN

    @property
    def certainty(self) -> Certainties | None:
        return Certainties.of(self) if self.totals else None

    def to_dict(self) -> dict[str, Any]:
        """Return one line of `tflops sweep --format jsonl`, with the totals as keys of its own."""
        record: dict[str, Any] = plain(self) | picked(self, ("certainty", "at_least"))
        totals = record.pop("totals") or plain(NO_TOTALS)
        totals |= picked(self, [name for name in FIGURES if name not in totals])
        return {"size": self.size, **totals, "flops_at_least": self.flops_at_least, **record}


@dataclass(frozen=True, slots=True)
class SweepResult(Displayed):
    """The result of a sweep, with a row for each size in the order given.

    Attributes:
        schema: The version of this format.
        model: The model's path.
        signature: The signature that was counted.
        convention: What the FLOPs include.
        sizes: A row for each size, in the order given.
        largest_fit: The largest size that passes the limits.
    """

    model: str
    signature: str | None
    settings: Settings  # at a size of 1
    sizes: tuple[SweepRow, ...]
    swept: tuple[str, ...] = ()  # where N stands, in words, such as "the input shape 1xNxNx3"
    limits: tuple[str, ...] = ()  # in words, such as "FLOPs at most 1G"

    @property
    def convention(self) -> Convention:
        return self.settings.convention

    def __repr__(self) -> str:
        return (
            f"SweepResult({self.model!r}, {len(self.sizes)} sizes, largest_fit={self.largest_fit})"
        )

    @property
    def largest_fit(self) -> int | None:
        return max((row.size for row in self.sizes if row.fits), default=None)

    @property
    def exit_code(self) -> int:
        """0 if a size fits. Otherwise 3 if one is undecided, and else 1."""
        if any(row.totals and row.fits is not False for row in self.sizes):
            return EXIT_CODES[Verdict.PASS]
        is_undecided = any(row.verdict is Verdict.UNDECIDED for row in self.sizes)
        return EXIT_CODES[Verdict.UNDECIDED if is_undecided else Verdict.OVER]

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops sweep --format json` prints."""
        head = picked(self, ("model", "signature", "convention"))
        rows = [row.to_dict() for row in self.sizes]
        return {"schema": SCHEMA, **head, "sizes": rows, "largest_fit": self.largest_fit}


def sweep(model: Source, sizes: str | Iterable[int], **keywords: Any) -> SweepResult:
    """Count a model at several sizes, and find the largest that fits the limits.

    Args:
        model: A path, a URL or bytes.
        sizes: The sizes, as numbers or as a text such as `"96,128"` or `"96..512:32"`.
        **keywords: The counting flags of `analyze`, and the limits and `allow_incomplete` of
            `check`. Write `"N"` where the size goes in `input_shapes`, `batch` or `context`.

    Returns:
        A `SweepResult`. A size that the model cannot take has a row with the reason.

    Raises:
        TflopsError: If the model cannot be read, or a keyword is wrong.

    Example:
        >>> found = tflops.sweep("model.tflite", [1, 2, 4, 8], batch="N", max_flops="1M")
        >>> found.largest_fit, found.sizes[0].flops
        (4, 233472)
    """
    given = given_only(keywords)
    each_size = sizes_from(sizes)
    refuse_keys_of_a_check(given, "a sweep")
    if _keywords_at(1, given) == _keywords_at(2, given):
        raise TflopsError(
            "put N where the size goes, as in --input-shape 1xNxNx3, --batch N or --context N"
        )
    budget = budget_from(_keywords_at(1, given))
    settings = budget.settings
    name, graph = only_model(*open_source(model), zeros=settings.zeros)
    with about(name):
        signature = ModelCounter(name, graph, settings._replace(context=None)).default_signature
    rows = tuple(
        _count_at(
            ModelSide(name, graph), signature.name, size, budget_from(_keywords_at(size, given))
        )
        for size in each_size
    )
    return SweepResult(
        model=name,
        signature=signature.name,
        settings=settings._replace(rules=()),
        sizes=rows,
        swept=tuple(_describe_sizes(settings, budget_from(_keywords_at(2, given)).settings)),
        limits=tuple(_describe_limits(budget)),
    )


def _describe_sizes(at_one: Settings, at_two: Settings) -> Iterator[str]:
    """Word the sizes that were given. N stands wherever the settings for two sizes differ."""

    def size(first: int | None, second: int | None) -> str:
        return str(first) if first == second else "N"

    for (name, first), (_, second) in zip(at_one.input_shapes, at_two.input_shapes, strict=True):
        shape = "x".join(map(size, first, second)) or "[]"
        yield f"the input shape {shape}" if name is None else f"the input {name}={shape}"
    if at_one.batch:
        yield f"a batch of {size(at_one.batch, at_two.batch)}"
    if at_one.context:
        yield f"a context of {size(at_one.context, at_two.context)}"


def _describe_limits(budget: Budget) -> Iterator[str]:
    for key, amount in budget.limits.items():
        limit = limit_for(key, budget.settings.target)
        written = budget.written.get(key) or limit.unit.spell(amount)
        yield f"{limit.label} at most {written}{' a second' if key in budget.per_second else ''}"
    if budget.operators:
        yield f"only the operators {', '.join(budget.operators)}"
    if budget.precision:
        yield f"the precision {' or '.join(budget.precision)}"


def sizes_from(given: str | Iterable[int]) -> list[int]:
    """Read `96,128,224`, `96..512:32` or a mixture. A range includes its end."""
    if isinstance(given, str):
        found: Iterable[Any] = chain.from_iterable(map(_range, re.split("[,;]", given.strip(" ,"))))
    else:
        found = given if isinstance(given, Iterable) else [given]
    listed = list(islice(found, bounds.SWEEP_SIZES + 1))
    bounds.enforce("the sizes of a sweep", len(listed), bounds.SWEEP_SIZES)
    if not listed:
        raise TflopsError("give at least one size")
    return list(dict.fromkeys(in_range("a size", size, 1, bounds.DIMENSION) for size in listed))


def _range(text: str) -> range:
    found = _RANGE.fullmatch(text.strip())
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise TflopsError(f"{text!r} is no size or range; write sizes as 96,128,224 or 96..512:32")
    return range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))


def _keywords_at(size: int, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords with a size in the place of each N."""
    sized = {key: _with_size(keywords[key], size) for key in _KEYS_THAT_TAKE_N if key in keywords}
    return {**keywords, **sized}


def _with_size(value: Any, size: int) -> Any:
    if isinstance(value, str):
        if value.strip() in ("N", "n"):
            return size
        name, equals, shape = value.rpartition("=")  # an input's name may have an N of its own
        return name + equals + _N_IN_A_SHAPE.sub(str(size), shape)
    if isinstance(value, Mapping):
        shapes = {name: _with_size(shape, size) for name, shape in value.items()}
        return {
            name: [shape] if isinstance(shape, int) else shape for name, shape in shapes.items()
        }
    if isinstance(value, Iterable):
        return [_with_size(each, size) for each in value]
    return value


def _count_at(model: ModelSide, signature: str | None, size: int, budget: Budget) -> SweepRow:
    try:
        report = model.report(signature, budget.settings)
        checks = check_absolute_limits(model, report, budget)
    except SizeRefused as refusal:
        row = SweepRow(size, None, str(refusal).removeprefix(f"{model.name}: "))
        return replace(row, fits=False, verdict=Verdict.ERROR) if budget.has_model_limits else row
    failures = [str(check) for check in checks if check.verdict is not Verdict.PASS]
    return SweepRow(
        size=size,
        fits=not failures if checks else None,
        reason=next(iter([*report.doubts, *failures]), None),
        inputs=report.inputs,
        totals=report.totals,
        limits=tuple(checks),
        micro=report.micro,
        verdict=worst(check.verdict for check in checks) if checks else None,
        notes=report.notes,
    )

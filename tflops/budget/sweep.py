"""Count one model at many sizes, and find the largest that fits a budget."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from tflops import bounds
from tflops.analysis.inputs import chosen_signatures, default_signature
from tflops.budget.judge import Judge
from tflops.budget.results import EXIT_CODES, LimitCheck, Verdict, worst
from tflops.budget.terms import Terms, terms_from
from tflops.compare.sides import Uncounted
from tflops.cost import Convention
from tflops.errors import SizeRefused, TflopsError, about
from tflops.results.certainty import Certainty
from tflops.results.figures import Certainties, Reading, Totals
from tflops.results.records import SCHEMA, field_names, plain
from tflops.results.report import Input, Micro, Note, reading_in
from tflops.settings import OPTIONS, given_only
from tflops.settings.values import in_range
from tflops.sources.members import Source, open_source
from tflops.sources.search import only_model

_RANGE = re.compile(
    r"([1-9][0-9]{0,9})(?:\s*\.\.\s*([1-9][0-9]{0,9})(?:\s*:\s*([1-9][0-9]{0,9}))?)?"
)
_N_IN_A_SHAPE = re.compile(r"(?<![^x×,\s\[(])n(?![^x×,\s\])])", re.I)
_SIZED_KEYS = [name for name, option in OPTIONS.items() if option.is_swept]


@dataclass(frozen=True, slots=True)
class SweepRow:
    """The count at one size. A size that the model refuses has a `reason` and no figures."""

    size: int
    fits: bool | None  # None if no limit was given
    reason: str | None = None  # why it is refused, is not complete, or does not fit
    inputs: tuple[Input, ...] = ()
    totals: Totals | None = None
    certainty: Certainties | None = None
    limits: tuple[LimitCheck, ...] = ()
    micro: Micro = field(default_factory=Micro)
    verdict: Verdict | None = None  # of the limits, or `error` if the size is refused
    notes: tuple[Note, ...] = ()

    def figure(self, name: str) -> Reading:
        """A figure with its certainty."""
        if not (self.totals and self.certainty):
            return Reading(None, Certainty.UNKNOWN)
        return reading_in(self.totals, self.micro, self.certainty, name)

    def to_dict(self) -> dict[str, Any]:
        """One line of `tflops sweep --format jsonl`, with the totals as keys of its own."""
        record: dict[str, Any] = plain(self)
        totals = record.pop("totals") or dict.fromkeys(field_names(Totals)) | {"complete": False}
        return {"size": self.size, **totals, "arena_bytes": self.micro.arena_bytes, **record}


@dataclass(frozen=True, slots=True)
class SweepResult:
    """A row for each size, in the order given."""

    model: str
    signature: str | None
    convention: Convention
    sizes: tuple[SweepRow, ...]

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
        """What `tflops sweep --format json` prints."""
        head = {key: plain(getattr(self, key)) for key in ("model", "signature", "convention")}
        rows = [row.to_dict() for row in self.sizes]
        return {"schema": SCHEMA, **head, "sizes": rows, "largest_fit": self.largest_fit}


def sweep(model: Source, sizes: str | Iterable[int], **keywords: Any) -> SweepResult:
    """Count a model with each size in place of `"N"` in `input_shapes`, `batch` or `context`.

    The other keywords are those of `analyze`, and the limits and `allow_incomplete` of `check`.
    """
    given, each_size = given_only(keywords), sizes_from(sizes)
    if given.keys() & {"baseline", "max_increase", "allow_new", "tracked"}:
        raise TflopsError("a sweep takes limits, but no baseline")
    if _at(1, given) == _at(2, given):
        raise TflopsError(
            "put N where the size goes, as in --input-shape 1xNxNx3, --batch N or --context N"
        )
    settings = terms_from(_at(1, given)).settings
    name, graph = only_model(*open_source(model), zeros=settings.zeros)
    with about(name):
        signature = default_signature(chosen_signatures(graph, settings.signature))
    rows = tuple(
        _row(Uncounted(name, graph), signature.name, size, terms_from(_at(size, given)))
        for size in each_size
    )
    return SweepResult(name, signature.name, settings.convention, rows)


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


def _at(size: int, keywords: Mapping[str, Any]) -> dict[str, Any]:
    def filled(value: Any) -> Any:
        if isinstance(value, str):
            name, equals, shape = value.rpartition("=")
            text = name + equals + _N_IN_A_SHAPE.sub(str(size), shape)
            return size if value.strip() in ("N", "n") else text
        if isinstance(value, Mapping):
            return {name: _as_shape(filled(shape)) for name, shape in value.items()}
        return list(map(filled, value)) if isinstance(value, Iterable) else value

    sized = {key: filled(keywords[key]) for key in _SIZED_KEYS if key in keywords}
    return {**keywords, **sized}


def _as_shape(value: Any) -> Any:
    return [value] if isinstance(value, int) else value


def _row(model: Uncounted, signature: str | None, size: int, terms: Terms) -> SweepRow:
    try:
        counted = model.counted(signature, terms.settings)
        checks = Judge(model, terms).limits(counted)
        totals = counted.totals.settled()
    except SizeRefused as refusal:
        row = SweepRow(size, None, str(refusal).removeprefix(f"{model.name}: "))
        return replace(row, fits=False, verdict=Verdict.ERROR) if terms.limits else row
    failures = [str(check) for check in checks if check.verdict is not Verdict.PASS]
    return SweepRow(
        size=size,
        fits=not failures if checks else None,
        reason=next(iter([*counted.doubts, *failures]), None),
        inputs=counted.inputs,
        totals=totals,
        certainty=counted.certainty.settled(),
        limits=tuple(checks),
        micro=counted.micro,
        verdict=worst(check.verdict for check in checks) if checks else None,
        notes=counted.notes,
    )

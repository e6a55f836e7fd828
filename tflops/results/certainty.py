"""The one place that decides how sure a figure is, from the causes of doubt in its count."""

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import StrEnum, auto

from tflops.cost import Convention, Status


class Certainty(StrEnum):
    """From best to worst."""

    EXACT = auto()  # proved from the file, and from what the user gave
    AT_LEAST = auto()  # what could be counted
    UNKNOWN = auto()  # nothing could be counted, or the figure is an estimate


class Cause(StrEnum):
    """Why a figure is not simply exact. The value is the code of the note, if there is one."""

    OPEN_INPUT = "open-input"
    NO_OPERATORS = "no-operators"
    UNKNOWN_OPERATOR = "unknown-operator"
    COMPILED_OPERATOR = "compiled-operator"
    UNKNOWN_SHAPE = "unknown-shape"
    BAD_OPERANDS = "bad-operands"
    UNKNOWN_LOOP = "unknown-loop"
    LONG_LOOP = "long-loop"
    PINNED_SIZE = "pinned-size"
    PINNED_ABOVE = "pinned-above"  # and that may add work as well as take some away
    PINNED_OUTPUTS = "pinned-outputs"  # but the MACs are right all the same
    STORED_SHAPE = "stored-shape"
    COSTLIEST_BRANCH = "costliest-branch"
    ASSUMED_LOOP = "assumed-loop"
    ASSUMED_OPERATOR = "assumed-operator"
    UNSIZED_WORK = "unsized-work"  # an operator with no MACs works on a tensor of unknown size
    ESTIMATED = "estimated"
    ACROSS_BATCH = "not-a-batch"
    COMPILED_LAYERS = "compiled-layers"
    # The rest concern one figure alone.
    HIDDEN_WEIGHTS = "hidden-weights"  # a compiled operator holds some of what it counts
    PARTLY_MEASURED = "partly-measured"  # some of what it counts has no known size


OPEN_ENDED = (Cause.UNKNOWN_LOOP, Cause.LONG_LOOP)
INCOMPLETE = frozenset(
    {
        Cause.OPEN_INPUT,
        Cause.NO_OPERATORS,
        Cause.UNKNOWN_OPERATOR,
        Cause.COMPILED_OPERATOR,
        Cause.UNKNOWN_SHAPE,
        Cause.BAD_OPERANDS,
        Cause.PINNED_SIZE,
        *OPEN_ENDED,
    }
)
UNSIZED = "its size is not known"  # the reason in the row of such an operator

Causes = Collection[Cause | None]
Rating = Callable[[Causes, Convention], Certainty]


def rating(effects: Mapping[Cause, Certainty]) -> Rating:
    """The first of these causes that applies decides. With none, a figure is exact."""

    def rate(causes: Causes, _: Convention) -> Certainty:
        applying = (effect for cause, effect in effects.items() if cause in causes)
        return next(applying, Certainty.EXACT)

    return rate


def floors(*causes: Cause) -> dict[Cause, Certainty]:
    return dict.fromkeys(causes, Certainty.AT_LEAST)


_UNFINISHED = {Cause.PINNED_ABOVE: Certainty.UNKNOWN} | floors(*INCOMPLETE)
of_the_file = rating({})
of_the_walk = rating(_UNFINISHED | floors(Cause.PARTLY_MEASURED))
of_a_sum = rating(floors(Cause.PARTLY_MEASURED))
of_the_stored_size = rating(floors(Cause.OPEN_INPUT))
of_weights = rating(
    {Cause.HIDDEN_WEIGHTS: Certainty.UNKNOWN} | floors(Cause.NO_OPERATORS, Cause.PARTLY_MEASURED)
)
of_some_work = rating(_UNFINISHED | floors(Cause.UNSIZED_WORK, Cause.PARTLY_MEASURED))
# An estimate bounds nothing, but in an incomplete count the missing work matters more.
of_all_work = rating(
    _UNFINISHED
    | {Cause.ESTIMATED: Certainty.UNKNOWN}
    | floors(Cause.UNSIZED_WORK, Cause.PARTLY_MEASURED)
)
_OF_FLOPS = {
    Convention.MACS: of_the_walk,
    Convention.BIAS: of_some_work,
    Convention.CONVERTER: of_some_work,
    Convention.ALL: of_all_work,
}


def of_flops(causes: Causes, convention: Convention) -> Certainty:
    return _OF_FLOPS[convention](causes, convention)


def of_value(value: int | None, certainty: Certainty) -> Certainty:
    """A lower bound of 0 carries no information, so the figure is unknown."""
    is_empty = value is None or (not value and certainty is Certainty.AT_LEAST)
    return Certainty.UNKNOWN if is_empty else certainty


def of_row(
    status: Status, cause: Cause | None, convention: Convention, *, runs_are_known: bool
) -> Certainty:
    """The certainty of one operator's FLOPs and MACs."""
    if status is Status.UNKNOWN:
        return Certainty.UNKNOWN
    return of_flops([cause] if runs_are_known else OPEN_ENDED, convention)


def of_a_group(parts: Iterable[Certainty], value: int) -> Certainty:
    is_exact = least_certain(parts) is Certainty.EXACT
    return of_value(value, Certainty.EXACT if is_exact else Certainty.AT_LEAST)


def least_certain(certainties: Iterable[Certainty]) -> Certainty:
    return max(set(certainties), key=list(Certainty).index, default=Certainty.EXACT)

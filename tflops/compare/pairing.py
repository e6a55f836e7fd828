"""Pair the signatures of two sides, and count both alike."""

from collections.abc import Iterator, Sequence

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Shape
from tflops.base.units import format_shape
from tflops.compare.sides import Saved, Side
from tflops.results.notes import Note, note
from tflops.results.report import Input, Report
from tflops.results.settings import Settings


def partner_of(signature: str | None, own: Side, other: Side) -> list[str | None]:
    """The other side's signature of this name, if any. Two lone ones pair whatever their names."""
    if signature in other.signatures:
        return [signature]
    return other.signatures if len(own.signatures) == len(other.signatures) == 1 else []


def counted_like(
    side: Side, signature: str | None, settings: Settings, other: Report, *, rows: bool = False
) -> Report:
    """Count a model with the flags that a saved count was given, unless the settings override them.

    Only what the user set carries over. A size that comes from the old model would hide a change.
    """
    if isinstance(side, Saved):
        return side.counted(signature, settings)
    saved = other.settings
    settings = settings.inheriting(saved)
    if settings.has_sizes or not saved.has_sizes:
        return side.counted(signature, settings, rows=rows)
    shapes = _for_renamed_inputs(saved, other, side.input_names(signature))
    if any(name is None for name, _ in shapes) and len(side.signatures) > 1:
        settings = settings._replace(signature=signature)
    with about("at the sizes that the saved count was given"):
        return side.counted(
            signature, settings._replace(input_shapes=shapes, batch=saved.batch), rows=rows
        )


def _for_renamed_inputs(
    saved: Settings, report: Report, names: set[str]
) -> tuple[tuple[str | None, Shape], ...]:
    """Converters rename inputs, so a shape that names no input any more goes by its order."""
    old_names = {each.name for each in report.inputs}
    is_alone = len(report.signatures) == 1 and report.inputs
    return tuple(
        (name if name in names else None, shape)
        for name, shape in saved.input_shapes
        if name is None or name in names or name in old_names or is_alone
    )


def were_given_other_sizes(saved: Report, new: Report) -> bool:
    def given(settings: Settings) -> tuple[object, ...]:
        return sorted(shape for _, shape in settings.input_shapes), settings.batch, settings.context

    come_to_the_same = saved.inputs and same_sizes(saved.inputs, new.inputs)
    return given(saved.settings) != given(new.settings) and not come_to_the_same


def same_sizes(old: Sequence[Input], new: Sequence[Input]) -> bool:
    """Converters rename and reorder inputs, so neither names nor order need agree."""

    def sizes(inputs: Sequence[Input]) -> list[Shape]:
        return sorted(each.shape or () for each in inputs)

    return sizes(old) == sizes(new)


def differences(old: Report, new: Report) -> Iterator[Note]:
    """What still makes the two counts unlike."""
    if old.inputs and not same_sizes(old.inputs, new.inputs):
        yield note("different-inputs", old=_sizes(old.inputs), new=_sizes(new.inputs))
    if old.signature != new.signature and None not in (old.signature, new.signature):
        yield note("different-signatures", old=old.signature, new=new.signature)
    guesses = [(each.settings.loop_iterations, dict(each.settings.assume)) for each in (old, new)]
    if guesses[0] != guesses[1]:
        yield note("different-assumptions")


def _sizes(inputs: Sequence[Input]) -> str:
    return ", ".join(format_shape(each.shape) for each in inputs) or "no input"


def refuse_other_settings(old: Report, new: Report, given: Settings) -> None:
    """A count that was saved with other flags says nothing about growth."""
    if (given.has_sizes or given.context) and were_given_other_sizes(old, new):
        raise TflopsError("the baseline was saved at other input shapes; save it again at these")
    loops = old.settings.loop_iterations, given.loop_iterations
    if None not in loops and loops[0] != loops[1]:
        raise TflopsError(
            f"the baseline was saved at --loop-iterations {loops[0]}, and this check is at "
            f"{loops[1]}; save it again, or use git:REF"
        )
    for name, macs in old.settings.assume:
        if dict(given.assume).get(name, macs) != macs:
            raise TflopsError(
                f"the baseline was saved with --assume {name}={macs}, and this check assumes "
                "another cost; save it again, or use git:REF"
            )

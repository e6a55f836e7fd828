"""Count both sides of a comparison with the same settings, or say how they still differ.

If a baseline was saved at `--batch 8`, today's model must be counted at that batch size too, or
the comparison would show a saving where there is none.
"""

from collections.abc import Iterator, Sequence

from tflops.base.errors import TflopsError, about
from tflops.base.graph import Shape
from tflops.base.units import format_shape
from tflops.compare.sides import SavedSide, Side, SignatureName
from tflops.results.notes import Note, note
from tflops.results.report import Input, Report
from tflops.results.settings import Settings


def report_to_match(
    side: Side, signature: SignatureName, settings: Settings, other: Report, *, rows: bool = False
) -> Report:
    """Count a side with the flags that `other` was counted with, unless `settings` override them.

    Only what the user set carries over. A size that comes from the old model would hide a change.
    """
    if isinstance(side, SavedSide):
        return side.report(signature, settings)
    saved = other.settings
    settings = settings.inheriting(saved)
    if settings.has_sizes or not saved.has_sizes:
        return side.report(signature, settings, rows=rows)

    shapes = _shapes_for_renamed_inputs(other, side.input_names(signature))
    has_unnamed_shape = any(name is None for name, _ in shapes)
    if has_unnamed_shape and len(side.signatures) > 1:
        settings = settings._replace(signature=signature)
    settings = settings._replace(input_shapes=shapes, batch=saved.batch)
    with about("at the sizes that the saved count was given"):
        return side.report(signature, settings, rows=rows)


def _shapes_for_renamed_inputs(
    old: Report, new_names: set[str]
) -> tuple[tuple[str | None, Shape], ...]:
    """Return the input shapes of a saved report, for a model whose inputs have `new_names`.

    Converters rename inputs. A shape whose name is gone loses it, and so applies by its position.
    """
    old_names = {each.name for each in old.inputs}
    has_one_signature = len(old.signatures) == 1 and bool(old.inputs)
    shapes: list[tuple[str | None, Shape]] = []
    for name, shape in old.settings.input_shapes:
        if name in new_names:
            shapes.append((name, shape))
        elif name is None or name in old_names or has_one_signature:
            shapes.append((None, shape))
    return tuple(shapes)


def notes_on_differences(old: Report, new: Report) -> Iterator[Note]:
    """Yield a note for each way in which two reports were counted differently."""
    if old.inputs and not _have_same_shapes(old.inputs, new.inputs):
        yield note("different-inputs", old=_shapes_text(old.inputs), new=_shapes_text(new.inputs))
    if old.signature != new.signature and None not in (old.signature, new.signature):
        yield note("different-signatures", old=old.signature, new=new.signature)
    for report in (new, old):
        if mode := report.settings.quantize:
            is_one_sided = old.settings.quantize != new.settings.quantize
            more = f" This concerns {report.model}." if is_one_sided else ""
            yield note("quantized", mode=mode, more=more)
            break
    if _assumptions(old.settings) != _assumptions(new.settings):
        yield note("different-assumptions")


def refuse_other_settings(old: Report, new: Report, given: Settings) -> None:
    """Raise if the user's flags contradict a saved baseline's, which then cannot show growth."""
    if old.settings.quantize:
        raise TflopsError(
            "the baseline was counted with --quantize, so it is of no real file; save it again"
        )
    if (given.has_sizes or given.context) and _were_given_other_sizes(old, new):
        raise TflopsError("the baseline was saved at other input shapes; save it again at these")
    saved_loops = old.settings.loop_iterations
    given_loops = given.loop_iterations
    if saved_loops is not None and given_loops is not None and saved_loops != given_loops:
        raise TflopsError(
            f"the baseline was saved at --loop-iterations {saved_loops}, and this check is at "
            f"{given_loops}; save it again, or use git:REF"
        )
    for name, macs in old.settings.assume:
        if dict(given.assume).get(name, macs) != macs:
            raise TflopsError(
                f"the baseline was saved with --assume {name}={macs}, and this check assumes "
                "another cost; save it again, or use git:REF"
            )


def _were_given_other_sizes(old: Report, new: Report) -> bool:
    if old.inputs and _have_same_shapes(old.inputs, new.inputs):
        return False  # whatever the flags were, they came to the same
    return _given_sizes(old.settings) != _given_sizes(new.settings)


def _given_sizes(settings: Settings) -> tuple[object, ...]:
    return sorted(shape for _, shape in settings.input_shapes), settings.batch, settings.context


def _assumptions(settings: Settings) -> tuple[object, ...]:
    return settings.loop_iterations, dict(settings.assume)


def _have_same_shapes(old: Sequence[Input], new: Sequence[Input]) -> bool:
    """Whether two lists of inputs have the same shapes. Converters rename and reorder inputs."""
    return sorted(each.shape or () for each in old) == sorted(each.shape or () for each in new)


def _shapes_text(inputs: Sequence[Input]) -> str:
    return ", ".join(format_shape(each.shape) for each in inputs) or "no input"

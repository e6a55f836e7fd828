"""`tflops diff`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Context, Exit

from tflops.base.text import plural
from tflops.cli.options import DEPTH, counting_options, option, output_options, refuse_more, taking
from tflops.cli.output import BAD_INPUT, complain, output_for
from tflops.compare import diff as compare
from tflops.compare.many_models import FolderDiff
from tflops.compare.two_models import Diff
from tflops.render import diff as render
from tflops.render.layout import Part, Style, for_a_comment
from tflops.render.writers import writers_for
from tflops.results.settings import given_only


def _comment(found: Diff | FolderDiff, top: int | None, style: Style) -> str:
    def parts(most: int | None) -> Iterator[Part]:
        fewest = min([each for each in (top, most) if each is not None], default=None)
        return render.parts(found, fewest, Style(wide=style.wide))

    return for_a_comment(parts)


WRITERS = writers_for(render.parts, lambda found, _: found.to_dict()) | {"markdown": _comment}
_OPTIONS = (
    option(
        "Options",
        "by",
        str,
        "Group by type (the default), kind, scope, precision or stage.",
        "GROUP",
    ),
    DEPTH,
    option("Options", "top", int, "List only the N largest changes.", least=1),
)
_WIDE = "Show every total and every model, changed or not."


@taking(_OPTIONS, counting_options(), output_options(WRITERS, _WIDE))
def diff(
    call: Context,
    old: Annotated[str, Argument(help="A model, a folder, a saved report or scan, or git:REF.")],
    new: Annotated[str, Argument(help="The new model, in any of the same forms.")],
    **options: Any,
) -> None:
    """Show what changed between two models, or in each model of a folder.

    \b
    Examples:
      tflops diff old.tflite new.tflite
      tflops diff git:main models/
      tflops diff main.json model.tflite --format markdown
    """
    refuse_more(call, "a diff compares two, and `tflops scan` counts several")
    out = output_for(options, WRITERS, [old, new])
    top = options.pop("top")
    found = compare(old, new, **given_only(options))
    out.write(WRITERS, found, top)
    if errors := [each for each in getattr(found, "models", ()) if each.error]:
        complain(
            f"{plural(len(errors), 'model')} could not be compared; the error is in the output"
        )
        raise Exit(BAD_INPUT)

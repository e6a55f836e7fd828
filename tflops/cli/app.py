"""The commands and their flags. Each loads what it needs when it runs."""

import os
from collections.abc import Sequence
from copy import copy
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option, Typer

from tflops import __version__
from tflops.cli import COMMANDS
from tflops.cli.options import COUNTING, LIMITS, SWEPT, output_options, taking
from tflops.cli.output import FOR_PROGRAMS, SUMMARIES, output_for
from tflops.errors import TflopsError, no_such

_ALL_FORMATS = output_options("table, json, jsonl, csv, markdown or html")
_SUMMARY_FORMATS = output_options("table, json or markdown")
_SHOW_FORMATS = output_options("table, json, jsonl, csv, markdown, html, classic or model-explorer")
_TAKES_MORE = {"allow_extra_args": True}
_OWN_FLAGS = ("--help", "-h", "--version")

Depth = Annotated[int | None, Option(min=1, metavar="N", help="Show this many levels of scope.")]
AllowIncomplete = Annotated[
    bool, Option("--allow-incomplete", help="Pass on what could be counted.")
]

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def parse_and_run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] not in (*COMMANDS, *_OWN_FLAGS):
        _refuse_misspelt_command(arguments)
        arguments = ["show", *arguments]
    try:
        # We expand globs ourselves, in the same way on every system.
        _only(arguments[:1])(list(arguments), prog_name="tflops", windows_expand_args=False)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    return 0


def _only(command: Sequence[str]) -> Typer:
    """typer inspects every command that it has, so leave out those that will not run."""
    chosen = copy(app)
    chosen.registered_commands = [
        each
        for each in app.registered_commands
        if each.callback and each.callback.__name__ in command
    ] or app.registered_commands
    return chosen


def _refuse_misspelt_command(arguments: Sequence[str]) -> None:
    first, *others = arguments
    if first.isalpha() and others and others[0][:1] != "-" and not os.path.exists(first):
        raise no_such("command", first, COMMANDS)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"tflops {__version__}")
        raise Exit


@app.callback()
def tflops(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """What a TensorFlow Lite / LiteRT model costs. `tflops MODEL` is `tflops show MODEL`.

    \b
    Examples:
      tflops model.tflite
      tflops check model.tflite --max-flops 600M
      tflops scan models/
    """


def _refuse_more(call: Context, advice: str) -> None:
    """typer's own refusal would print a URL with its secrets."""
    if call.args:
        raise TflopsError(f"{call.args[0]} is one model too many; {advice}")


@app.command(context_settings=_TAKES_MORE)
@taking(_SHOW_FORMATS, COUNTING)
def show(
    call: Context,
    model: Annotated[
        str, Argument(help="A model, an archive or C file that holds one, a URL, or -.")
    ],
    by: Annotated[
        str | None,
        Option(metavar="GROUP", help="op (the default), type, kind, scope or precision."),
    ] = None,
    depth: Depth = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="Fold all but the N costliest rows into one.")
    ] = None,
    wide: Annotated[
        bool, Option("--wide", help="Add names, options, moved bytes and memory.")
    ] = False,
    **shared: Any,
) -> None:
    """Print the cost of each operator, and the total.

    \b
    Examples:
      tflops show model.tflite --top 10
      tflops show model.tflite --input-shape 1x320x320x3 --by kind
      tflops show model.tflite -o report.html
    """
    from tflops.cli.show import show

    _refuse_more(call, "`tflops scan` counts several, and `tflops diff` compares two")
    raise Exit(show(model, by, depth, top, wide, **shared))


@app.command()
@taking(LIMITS, _SUMMARY_FORMATS, COUNTING)
def check(
    models: Annotated[
        list[str] | None, Argument(help="Files, folders or globs. By default, the budget file's.")
    ] = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="The budget file, if not the nearest tflops.toml.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="OLD", help="A model, a folder, or a saved report or scan.")
    ] = None,
    max_increase: Annotated[
        list[str] | None,
        Option(
            metavar="[FIGURE=]N",
            help="Limit on growth, such as 5% for FLOPs, or size=10%. Repeatable.",
        ),
    ] = None,
    allow_incomplete: AllowIncomplete = False,
    **shared: Any,
) -> None:
    """Fail if a model is over its budget.

    Exits 0 within budget, 1 over it, 2 on bad input, and 3 if the count is incomplete. With
    several models, 2 wins over 1, and 1 over 3.

    \b
    Examples:
      tflops check model.tflite --max-flops 600M --max-size 4MB
      tflops check model.tflite --baseline main.json --max-increase 5%
      tflops check
    """
    from tflops.cli.check import check

    shared |= {"max_increase": max_increase, "allow_incomplete": allow_incomplete or None}
    raise Exit(check(models or [], config, baseline=baseline, **shared))


@app.command(context_settings=_TAKES_MORE)
@taking(_SUMMARY_FORMATS, COUNTING)
def diff(
    call: Context,
    old: Annotated[str, Argument(help="A model or a saved JSON report.")],
    new: Annotated[str, Argument(help="Another.")],
    by: Annotated[str, Option(metavar="GROUP", help="type, kind, scope or precision.")] = "type",
    depth: Depth = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List only the N largest changes.")
    ] = None,
    **shared: Any,
) -> None:
    """Show what changed between two models.

    \b
    Examples:
      tflops diff old.tflite new.tflite
      tflops diff main.json model.tflite --format markdown
    """
    from tflops.compare import diff
    from tflops.render import diff as render

    _refuse_more(call, "a diff compares two, and `tflops scan` counts several")
    out = output_for(shared.pop("format"), shared.pop("output"), SUMMARIES, [old, new])
    found = diff(old, new, by=by, depth=depth, **shared)
    if out.format == "json":
        out.document(found.to_dict())
    else:
        out.show(render.parts(found, top, out.style))


@app.command()
@taking(_ALL_FORMATS, COUNTING)
def scan(
    paths: Annotated[list[str], Argument(help="Files, folders or globs, which may be URLs.")],
    jobs: Annotated[
        int | None, Option("--jobs", "-j", metavar="N", help="Processes. By default, one per core.")
    ] = None,
    sort: Annotated[
        str | None, Option(metavar="COLUMN", help="Such as flops, params, size or model.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="GROUP", help="A row for each type, kind or precision in each model."),
    ] = None,
    **shared: Any,
) -> None:
    """Count every model in files, folders and archives.

    \b
    Examples:
      tflops scan models/ --sort flops
      tflops scan "zoo/**/*.tflite" app.apk -o zoo.csv
    """
    from tflops.cli.scan import scan

    raise Exit(scan(paths, jobs, sort, by, **shared))


@app.command(context_settings=_TAKES_MORE)
@taking(LIMITS, _ALL_FORMATS, SWEPT)
def sweep(
    call: Context,
    model: Annotated[
        str, Argument(help="A model, an archive or C file that holds one, a URL, or -.")
    ],
    sizes: Annotated[
        str, Option(metavar="LIST", help="What N stands for: 96,128,224 or 96..512:32.")
    ],
    allow_incomplete: AllowIncomplete = False,
    **shared: Any,
) -> None:
    """Count at several sizes, and find the largest that fits the limits.

    Write N for the size in --input-shape, --batch or --context. Exits 1 if no size fits.

    \b
    Examples:
      tflops sweep model.tflite --input-shape 1xNxNx3 --sizes 96..512:32 --max-flops 1G
      tflops sweep model.tflite --batch N --sizes 1,2,4,8
    """
    from tflops.cli.sweep import run_sweep

    _refuse_more(call, "a sweep takes one")
    raise Exit(run_sweep(model, sizes, allow_incomplete=allow_incomplete or None, **shared))


@app.command()
@taking(output_options("table, json, jsonl, csv or markdown"))
def ops(
    name: Annotated[str | None, Argument(help="An operator's name, or a part of one.")] = None,
    **shared: Any,
) -> None:
    """List the operators, with their kinds and formulas.

    \b
    Examples:
      tflops ops
      tflops ops conv
    """
    from tflops.render import rules as render

    out = output_for(shared["format"], shared["output"], (*SUMMARIES, "jsonl", "csv"))
    records = render.records(name)
    if out.format in FOR_PROGRAMS:
        out.records(records, render.COLUMNS)
    else:
        out.show(render.parts(records))

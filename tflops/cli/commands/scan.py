"""`tflops scan`."""

from typing import Annotated, Any

from typer import Argument, Exit

from tflops.cli.options import counting_options, limit_options, option, output_options, taking
from tflops.cli.scan_models import WRITERS, scan_models

_OPTIONS = (
    option("Options", "jobs --jobs -j", int, "Processes. By default, one per core."),
    option("Options", "sort", str, "Sort by a column, such as flops, size or model.", "COLUMN"),
    option("Options", "reverse", bool, "Reverse the order: smallest first, or Z to A."),
    option("Options", "top", int, "Keep only the first N rows. Alone, it sorts by FLOPs."),
    option(
        "Options", "by", str,
        "Give a row for each type, kind, precision or stage in each model.", "GROUP",
    ),
    option(
        "Options", "columns", list[str], "Work out and show only these, such as flops,precision.",
        "LIST",
    ),
)  # fmt: skip


@taking(
    _OPTIONS,
    limit_options(),
    counting_options(),
    output_options(
        WRITERS, "Add the MACs, the peak activations and the arena's non-persistent part."
    ),
)
def scan(
    paths: Annotated[list[str], Argument(help="Files, folders or globs, which may be URLs.")],
    **options: Any,
) -> None:
    """Count every model in files, folders and archives.

    With limits, it says which models fit. It exits 0 even if some do not, so use `check` in CI.

    \b
    Examples:
      tflops scan models/ --sort flops
      tflops scan models/ --target cortex-m4 --max-memory 256KiB
      tflops scan "zoo/**/*.tflite" app.apk -o zoo.csv
    """
    raise Exit(scan_models(paths, options))

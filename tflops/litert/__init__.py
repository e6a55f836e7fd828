"""What LiteRT, the runtime for phones and desktops, does with a model.

The package follows LiteRT 2.4 with its default XNNPACK delegate. Each question has a stage:

| Question                               | Stage                        |
|----------------------------------------|------------------------------|
| Does the model load at all?            | `loading.py`                 |
| Is this operator delegated?            | `delegate/`                  |
| What are the partitions?               | `partitions.py`              |
| Where does each tensor lie?            | `arena.py` and `workspace/`  |
| What does each kernel hold?            | `kernels/`                   |

`subgraph.py` runs these stages for one subgraph. `interpreter.py` adds the subgraphs up for a
`.tflite` file, and `language_model.py` does so for a `.litertlm` file.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tflops.base.cost import Status
from tflops.base.errors import Unknown
from tflops.base.graph import Model
from tflops.base.text import some_of
from tflops.count.walk.trace import Run
from tflops.litert.interpreter import Interpreter
from tflops.litert.language_model import LanguageEngine, is_run_by_litert_lm
from tflops.litert.sizes import NO_BYTES, exactly, total
from tflops.results.records import ReadOnly
from tflops.results.report import LANGUAGE_RAM_PARTS, RAM_PARTS, LiteRT, Range
from tflops.results.row import Row

Runtime = Interpreter | LanguageEngine
# XNNPACK has kernels for these custom operators, and their memory is known.
_SIZED_CUSTOM_OPS = (
    *("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"),
    "odml.scaled_dot_product_attention",
)
_DOMINANT_SHARE = 1 / 3  # of the RAM's high end


def runtime_for(model: Model) -> Runtime:
    """Return the runtime that an app would run this model with."""
    return LanguageEngine(model) if is_run_by_litert_lm(model) else Interpreter(model)


def with_ram(
    found: LiteRT,
    runtime: Runtime,
    entry: Run,
    all_entries: Callable[[], Sequence[Run]],
    state_bytes: int,
) -> LiteRT:
    """Add the RAM of one signature to `found`. Raises `Unknown` if it cannot be worked out.

    The runtime loads every signature, so `all_entries` must give a run of each.
    """
    _require_known_kernels(found, entry)
    parts = runtime.ram(entry, all_entries()) | {"state": exactly(state_bytes)}
    names = LANGUAGE_RAM_PARTS if isinstance(runtime, LanguageEngine) else RAM_PARTS
    ranges = {name: Range(*parts.get(name, NO_BYTES)) for name in names}
    low, high = total(parts.values())
    return replace(
        found,
        ram_low_bytes=low,
        ram_high_bytes=high,
        parts=ReadOnly(ranges),
        weight_cache_bytes=ranges.get("weight_cache"),
    )


def _require_known_kernels(found: LiteRT, entry: Run) -> None:
    if found.version_reason:
        raise Unknown(found.version_reason)
    added_by_app = (*(found.flex_ops or ()), *(found.custom_ops or ()))
    if unknown := [name for name in added_by_app if name not in _SIZED_CUSTOM_OPS]:
        raise Unknown(f"tflops does not know what a kernel for {some_of(unknown, 3)} holds")
    if not entry.complete:
        statuses = (outcome.status for run in entry.with_callees() for outcome in run.outcomes)
        if Status.UNKNOWN in statuses:
            raise Unknown("not every operator could be sized")


def with_delegation(rows: Sequence[Row], runtime: Runtime, entry: Run) -> list[Row]:
    """Mark each row with whether XNNPACK takes its operator, and with the reason if not."""
    refusals = runtime.refusals(entry)
    marked = []
    for row in rows:
        place = row.subgraph, row.index
        if place in refusals and not row.is_npu_layer:
            row = row._replace(xnnpack=refusals[place] is None, xnnpack_reason=refusals[place])
        marked.append(row)
    return marked


def costliest_row(found: LiteRT, runtime: Runtime, entry: Run, rows: Sequence[Row]) -> int | None:
    """Return the position of the row whose kernel holds a third or more of the RAM, if any."""
    if not found.ram_high_bytes:
        return None
    kernel_bytes = runtime.kernel_bytes(entry)
    sizes = [kernel_bytes.get((row.subgraph, row.index), 0) for row in rows]
    most = max(sizes, default=0)
    return sizes.index(most) if most >= _DOMINANT_SHARE * found.ram_high_bytes else None

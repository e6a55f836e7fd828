"""The figures that a budget can limit. Flags and budget keys are made from this file."""

from typing import NamedTuple, TypedDict

Quantity = int | float | str


class Figure(NamedTuple):
    label: str
    total: str  # its name in `Report.totals`
    unit: str
    example: str


FIGURES = {
    "max_flops": Figure("FLOPs", "flops", "FLOPs", "600M"),
    "max_macs": Figure("MACs", "macs", "MACs", "300M"),
    "max_params": Figure("parameters", "params", "parameters", "3.5M"),
    "max_size": Figure("file size", "file_bytes", "bytes", "4MB"),
    "max_memory": Figure("peak activations", "peak_activation_bytes", "bytes", "256KiB"),
    "max_arena": Figure("arena head", "arena_head_bytes", "bytes", "96KiB"),
}


class Limits(TypedDict, total=False):
    """The same names, for type checkers."""

    max_flops: Quantity | None
    max_macs: Quantity | None
    max_params: Quantity | None
    max_size: Quantity | None
    max_memory: Quantity | None
    max_arena: Quantity | None

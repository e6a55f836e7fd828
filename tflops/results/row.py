"""One operator of a report."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tflops.cost import Cost, Kind, Status
from tflops.graph import OptionValue, Shape
from tflops.results.certainty import Certainty

_HIDING_WEIGHTS = (Kind.COMPILED, Kind.OPAQUE)


class RowOptions(Mapping[str, OptionValue]):
    """An operator's options by name. Read-only, because equal operators share them."""

    def __init__(self, items: Iterable[tuple[str, OptionValue]]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> OptionValue:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, schema_of: Any) -> Any:
        from pydantic_core.core_schema import no_info_after_validator_function

        saved = schema_of.generate_schema(dict[str, str | bool | int | tuple[int, ...]])
        return no_info_after_validator_function(lambda options: cls(options.items()), saved)


class Row(NamedTuple):
    """One operator, over all its runs. The rows of a subgraph follow their caller's."""

    # A tuple, because a frozen dataclass takes several times as long to make.
    subgraph: int
    index: int  # type: ignore[assignment]
    type: str
    name: str
    scope: str  # the module that it came from, with `/` between levels
    kind: Kind
    status: Status
    reason: str | None
    flops: int | None
    macs: int | None
    other_ops: int | None
    bias_ops: int | None
    converter_ops: int | None
    inputs: tuple[Shape | None, ...]
    outputs: tuple[Shape | None, ...]
    precision: str
    options: RowOptions
    runs: int
    depth: int  # how many callers it has above it
    params: int
    live_bytes: int | None
    composite: str | None  # the composite operator that it is, or is part of
    certainty: Certainty = Certainty.UNKNOWN  # of its FLOPs and MACs
    weight_type: str | None = None  # as the file stores a layer's weights or a lookup's table
    moved_bytes: int | None = None  # its operands read and its outputs written

    @property
    def is_npu_layer(self) -> bool:
        return self.type.startswith("NPU_") and self.depth > 0

    @property
    def is_inside_a_composite(self) -> bool:
        return self.composite is not None and self.type != self.composite

    @property
    def hides_weights(self) -> bool:
        """Whether it may hold more parameters than could be counted."""
        return self.kind in _HIDING_WEIGHTS

    @property
    def cost(self) -> Cost:
        """What it adds to the totals."""
        return cost_from(self.macs, self.other_ops, self.bias_ops, self.converter_ops)


def number_of(row: Row) -> str:
    """As the table shows it: a called subgraph numbers its operators from 0 again."""
    if not row.depth:
        return str(row.index)
    return f"{'npu' if row.is_npu_layer else row.subgraph}:{row.index}"


def label_of(row: Row) -> str:
    return f"{row.type} #{number_of(row)}"


def cost_from(macs: int | None, other: int | None, bias: int | None, converter: int | None) -> Cost:
    return Cost(macs or 0, bias or 0, (other or 0) - (bias or 0), converter or 0)

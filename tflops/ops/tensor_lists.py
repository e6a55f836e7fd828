"""Tensor lists. A list's shape is its length, followed by the shape of its usual element."""

from collections.abc import Callable
from typing import NamedTuple

from tflops.base import bounds
from tflops.base.cost import Cost, Kind, Status
from tflops.base.graph import Shape, is_known
from tflops.ops.node import Node, require
from tflops.ops.operand import ListContent, Operand, with_sizes
from tflops.ops.rule import Output, Rule, Traffic, moves, picks
from tflops.ops.shapes import same
from tflops.ops.symbolic import Undetermined, is_plain, is_unknown, larger, surely, unknown


class TensorList(NamedTuple):
    length: int
    usual: Shape
    is_blank: bool  # nothing is written yet, so `usual` is only what was announced
    exceptions: dict[int, Shape]  # as operands store shapes

    def operand(self) -> Operand:
        if len(self.exceptions) > bounds.FOLDED_VALUES:
            raise Undetermined
        content = ListContent(self.is_blank, tuple(sorted(self.exceptions.items())))
        stacked = with_sizes((self.length, *self.usual), "variant")
        return stacked._replace(content=content if any(content) else None)

    def written(self, index: int, item: Shape) -> "TensorList":
        if self.is_blank:
            return self._replace(usual=item, is_blank=False)
        is_usual = len(item) == len(self.usual) and all(map(_covers, self.usual, item))
        if is_usual and not self.exceptions:
            return self
        if not is_plain(index):
            raise Undetermined
        exceptions = {i: shape for i, shape in self.exceptions.items() if i != index}
        if not is_usual:
            exceptions[index] = with_sizes(item, "variant").shape
        if surely(self.length == len(exceptions)) and len(set(exceptions.values())) == 1:
            return self._replace(usual=item, exceptions={})  # every element is now of this shape
        return self._replace(exceptions=exceptions)

    def element(self, index: int) -> Shape:
        if self.is_blank or (self.exceptions and not is_plain(index)):
            raise Undetermined
        if self.exceptions and index in self.exceptions:
            return Operand(self.exceptions[index], "variant").sizes
        return self.usual


def _covers(usual: int, size: int) -> bool:
    return is_unknown(usual) or surely(usual == size)


def list_in(node: Node, i: int = 0) -> TensorList:
    length, *usual = node.shape(i, at_least=1)
    content = node.operand(i).content or ListContent()
    return TensorList(length, tuple(usual), content.is_blank, dict(content.exceptions))


def announced(node: Node, i: int) -> Shape | None:
    """The element shape in an operand, if it is whole. A scalar stands for any rank."""
    sizes = node.indices(i) if node.has(i) and node.shape(i) else None
    return sizes if sizes is not None and all(surely(size >= 0) for size in sizes) else None


def new_list(node: Node, length: int) -> Operand:
    element = announced(node, 0)
    return TensorList(length, element or (), element is None, {}).operand()


def set_item(node: Node, *, grows: bool) -> Operand:
    items, (index,) = list_in(node), node.indices(1, 1)
    if grows:
        items = items._replace(length=larger(items.length, index + 1))
    require(index < items.length, "it writes past the end of the list")
    return items.written(index, node.shape(2)).operand()


def push_back(node: Node) -> Operand:
    items = list_in(node)
    return items._replace(length=items.length + 1).written(items.length, node.shape(1)).operand()


def pop_back(node: Node) -> list[Output]:
    items = list_in(node)
    require(items.length > 0, "the list is empty")
    last = items.length - 1
    kept = {i: shape for i, shape in items.exceptions.items() if not surely(i == last)}
    rest = items._replace(length=last, exceptions=kept)
    return [rest.operand(), announced(node, 1) or items.element(last)]


def stack(node: Node) -> Shape:
    items = list_in(node)
    return (items.length, *(announced(node, 1) or items.element(unknown())))


def concatenate(node: Node) -> list[Shape]:
    items = list_in(node)
    if is_plain(items.length) and items.length <= bounds.FOLDED_VALUES and items.exceptions:
        elements = [items.element(i) for i in range(items.length)]
        require(all(elements), "it joins scalars")
        rows, rest = sum(shape[0] for shape in elements), elements[0][1:] if elements else ()
    else:
        require(usual := items.element(unknown()), "it joins scalars")
        rows, rest = items.length * usual[0], usual[1:]
    return [(rows, *rest), (items.length,)]


def element_shape(node: Node) -> Shape:
    """The shape of its output. It has no fold, as it returns what was announced for the list."""
    return node.output.shape if is_known(node.output.shape) else (len(list_in(node).usual),)


def sum_of_lists(node: Node) -> Operand:
    """Elements that were never written are left out of the sum."""
    lists = [list_in(node, i) for i in range(len(node.inputs) or 1)]
    return next((each for each in lists if not each.is_blank), lists[0]).operand()


def handles(shape: Callable[[Node], Output | list[Output]], data: tuple[int, ...] = ()) -> Rule:
    """A list holds references to its elements, so changing it copies none."""
    return moves(shape, data=data, traffic=Traffic.NONE)


_SHARED = {
    "EmptyTensorList": handles(lambda node: new_list(node, 0)),
    "TensorListReserve": handles(lambda node: new_list(node, *node.sizes(1, 1))),
    "TensorListFromTensor": handles(same, data=(0,)),
    "TensorListGetItem": picks(
        lambda node: announced(node, 2) or list_in(node).element(*node.indices(1, 1))
    ),
    "TensorListPushBack": handles(push_back, data=(0, 1)),
    "TensorListPopBack": handles(pop_back, data=(0,)),
    "TensorListStack": picks(stack),
    "TensorListConcatV2": picks(concatenate),
    "TensorListElementShape": handles(element_shape),
    "TensorListLength": handles(lambda _: ())._replace(fold=lambda node: list_in(node).length),
}

# LiteRT also has them as custom operators of its own, with no prefix, whose lists always grow.
RULES = {
    **_SHARED,
    **{f"Flex{name}": rule for name, rule in _SHARED.items()},
    "VariantZerosLike": handles(lambda node: list_in(node).operand()),
    "VariantAddN": Rule(
        Kind.ELEMENTWISE,
        "about (inputs - 1) · out",
        sum_of_lists,
        lambda node: Cost(rest=len(node.inputs[1:]) * node.out),
        status=Status.ESTIMATED,
    ),
    "TensorListSetItem": handles(lambda node: set_item(node, grows=True), data=(0, 2)),
    "FlexTensorListSetItem": handles(
        lambda node: set_item(
            node, grows=bool(node.options.number("resize_if_index_out_of_bounds"))
        ),
        data=(0, 2),
    ),
}

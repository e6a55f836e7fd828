"""Tensor lists, which TensorFlow's loops use to collect a result from each iteration.

A list is tracked as an operand whose shape is its length, followed by the shape of its default
element. So 10 elements of [1, 4] are [10, 1, 4]. The default shape is the one that the list was
created with, or else that of the first element written. Elements of any other shape are recorded as
exceptions, by index.
"""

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
    """A tensor list, in the form that the rules compute with."""

    length: int
    default_shape: Shape  # the shape of all elements but the exceptions
    is_blank: bool  # no shape was stated and nothing is written yet, so there is no default
    exceptions: dict[int, Shape]  # by index, with OPEN for each unknown size

    def operand(self) -> Operand:
        """Return the list as an operand. It reverses `list_in`."""
        if len(self.exceptions) > bounds.FOLDED_VALUES:
            raise Undetermined
        content = ListContent(self.is_blank, tuple(sorted(self.exceptions.items())))
        stacked = with_sizes((self.length, *self.default_shape), "variant")
        return stacked._replace(content=content if any(content) else None)

    def with_item(self, index: int, item: Shape) -> "TensorList":
        """Return the list after an element of this shape is written at `index`."""
        if self.is_blank:
            return self._replace(default_shape=item, is_blank=False)
        is_default = len(item) == len(self.default_shape) and all(
            map(_size_matches, self.default_shape, item)
        )
        if is_default and not self.exceptions:
            return self
        if not is_plain(index):
            raise Undetermined
        exceptions = {i: shape for i, shape in self.exceptions.items() if i != index}
        if not is_default:
            exceptions[index] = with_sizes(item, "variant").shape
        if surely(self.length == len(exceptions)) and len(set(exceptions.values())) == 1:
            return self._replace(
                default_shape=item, exceptions={}
            )  # every element is now of this shape
        return self._replace(exceptions=exceptions)

    def element(self, index: int) -> Shape:
        """Return the shape of the element at `index`."""
        if self.is_blank or (self.exceptions and not is_plain(index)):
            raise Undetermined
        if self.exceptions and index in self.exceptions:
            return Operand(self.exceptions[index], "variant").sizes
        return self.default_shape


def _size_matches(default_shape: int, size: int) -> bool:
    return is_unknown(default_shape) or surely(default_shape == size)


def list_in(node: Node, i: int = 0) -> TensorList:
    """Return the tensor list that input `i` is."""
    length, *default_shape = node.shape(i, at_least=1)
    content = node.operand(i).content or ListContent()
    return TensorList(length, tuple(default_shape), content.is_blank, dict(content.exceptions))


def stated_element_shape(node: Node, i: int) -> Shape | None:
    """Return the element shape that input `i` states, or None unless all its sizes are known."""
    if not (node.has(i) and node.shape(i)):  # a scalar stands for any rank
        return None
    sizes = node.indices(i)
    return sizes if all(surely(size >= 0) for size in sizes) else None


def new_list(node: Node, length: int) -> Operand:
    element = stated_element_shape(node, 0)
    return TensorList(length, element or (), element is None, {}).operand()


def set_item(node: Node, *, grows: bool) -> Operand:
    """Return the list after a write. With `grows`, a write past its end makes it longer."""
    items = list_in(node)
    (index,) = node.indices(1, 1)
    if grows:
        items = items._replace(length=larger(items.length, index + 1))
    require(index < items.length, "it writes past the end of the list")
    return items.with_item(index, node.shape(2)).operand()


def push_back(node: Node) -> Operand:
    items = list_in(node)
    return items._replace(length=items.length + 1).with_item(items.length, node.shape(1)).operand()


def pop_back(node: Node) -> list[Output]:
    items = list_in(node)
    require(items.length > 0, "the list is empty")
    last = items.length - 1
    kept = {i: shape for i, shape in items.exceptions.items() if not surely(i == last)}
    rest = items._replace(length=last, exceptions=kept)
    return [rest.operand(), stated_element_shape(node, 1) or items.element(last)]


def stack(node: Node) -> Shape:
    items = list_in(node)
    return (items.length, *(stated_element_shape(node, 1) or items.element(unknown())))


def concatenate(node: Node) -> list[Shape]:
    """Return the shapes of the concatenated elements, and of the vector of their lengths."""
    items = list_in(node)
    if is_plain(items.length) and items.length <= bounds.FOLDED_VALUES and items.exceptions:
        elements = [items.element(i) for i in range(items.length)]
        require(all(elements), "it joins scalars")
        rows = sum(shape[0] for shape in elements)
        rest = elements[0][1:] if elements else ()
    else:
        default_shape = items.element(unknown())
        require(default_shape, "it joins scalars")
        rows = items.length * default_shape[0]
        rest = default_shape[1:]
    return [(rows, *rest), (items.length,)]


def element_shape(node: Node) -> Shape:
    """The shape rule of TensorListElementShape.

    Its value is not folded into a constant. The kernel returns the shape that was stated for the
    list, and that may be less specific than the shape that tflops has inferred.
    """
    return node.output.shape if is_known(node.output.shape) else (len(list_in(node).default_shape),)


def sum_of_lists(node: Node) -> Operand:
    """Return the first list that is not blank, since the sum leaves out unwritten elements."""
    lists = [list_in(node, i) for i in range(len(node.inputs) or 1)]
    return next((each for each in lists if not each.is_blank), lists[0]).operand()


def list_rule(shape: Callable[[Node], Output | list[Output]], data: tuple[int, ...] = ()) -> Rule:
    """Return the rule for an operator that changes or describes a list.

    A list has only references to its elements, so such an operator moves no bytes.
    """
    return moves(shape, data=data, traffic=Traffic.NONE)


_SHARED = {
    "EmptyTensorList": list_rule(lambda node: new_list(node, 0)),
    "TensorListReserve": list_rule(lambda node: new_list(node, *node.sizes(1, 1))),
    "TensorListFromTensor": list_rule(same, data=(0,)),
    "TensorListGetItem": picks(
        lambda node: stated_element_shape(node, 2) or list_in(node).element(*node.indices(1, 1))
    ),
    "TensorListPushBack": list_rule(push_back, data=(0, 1)),
    "TensorListPopBack": list_rule(pop_back, data=(0,)),
    "TensorListStack": picks(stack),
    "TensorListConcatV2": picks(concatenate),
    "TensorListElementShape": list_rule(element_shape),
    "TensorListLength": list_rule(lambda _: ())._replace(fold=lambda node: list_in(node).length),
}

# LiteRT also has them as custom operators of its own, with no prefix, whose lists always grow.
RULES = {
    **_SHARED,
    **{f"Flex{name}": rule for name, rule in _SHARED.items()},
    "VariantZerosLike": list_rule(lambda node: list_in(node).operand()),
    "VariantAddN": Rule(
        Kind.ELEMENTWISE,
        "about (inputs - 1) · out",
        sum_of_lists,
        lambda node: Cost(rest=len(node.inputs[1:]) * node.out),
        status=Status.ESTIMATED,
    ),
    "TensorListSetItem": list_rule(lambda node: set_item(node, grows=True), data=(0, 2)),
    "FlexTensorListSetItem": list_rule(
        lambda node: set_item(
            node, grows=bool(node.options.number("resize_if_index_out_of_bounds"))
        ),
        data=(0, 2),
    ),
}

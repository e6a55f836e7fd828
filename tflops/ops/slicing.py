"""The operands of a slice, as a numpy index that names every axis."""

from tflops.ops.node import Node, require

Index = list[slice | int | None]


def slice_index(node: Node) -> Index:
    spans = zip(node.ints(1), node.ints(2), strict=True)
    return [slice(begin, None if size == -1 else begin + size) for begin, size in spans]


def strided_index(node: Node) -> Index:
    begins, ends, strides = node.indices(1), node.indices(2), node.ints(3)
    require(len(begins) == len(ends) == len(strides), "begin, end and strides differ in length")
    require(0 not in strides, "a stride is zero")
    begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask = (
        node.options.number(f"{name}_mask")
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    index: Index = []
    ellipsis = None
    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        if ellipsis_mask >> i & 1:
            ellipsis = len(index)
        elif new_axis_mask >> i & 1:
            index.append(None)
        elif shrink_axis_mask >> i & 1:
            index.append(0 if begin_mask >> i & 1 else begin)
        else:
            to_end = end_mask >> i & 1 and not node.options.number("offset")
            index.append(
                slice(None if begin_mask >> i & 1 else begin, None if to_end else end, stride)
            )
    missing = len(node.shape(0)) - sum(entry is not None for entry in index)
    require(missing >= 0, "the slice has more axes than its input")
    at = len(index) if ellipsis is None else ellipsis
    return [*index[:at], *[slice(None)] * missing, *index[at:]]

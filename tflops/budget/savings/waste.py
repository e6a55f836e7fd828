"""Savings from bytes that the file does not need. The weights are read in a stream, if at all."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from math import prod

from tflops.base.graph import BITS, Constant, Model, Subgraph, Tensor, byte_size
from tflops.base.text import plural
from tflops.base.units import rounded_up
from tflops.budget.savings.subject import ALIGNMENT, MEMORY, Candidate, Subject, with_estimated_size
from tflops.count.walk.call_graph import reachable
from tflops.ops import RuleTable
from tflops.ops.rule import Flow
from tflops.reading.contents import read_contents
from tflops.reading.data import Bytes
from tflops.reading.values import repeats_along
from tflops.results.figures import RAM_FIGURES

_BROADCASTING = ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "POW", "SQUARED_DIFFERENCE")
_DEBUGGING_METADATA = ("CONVERSION_METADATA", "debug_metadata")
_FIRST_BYTES = 64  # two different constants nearly always differ within these
# What a flatbuffer takes for a tensor or an operator, besides its name and its lists.
_TENSOR_BYTES = 28
_OPERATOR_BYTES = 36


def duplicate_weights(subject: Subject, data: Bytes) -> Candidate | None:
    """Store equal constants only once."""
    model = subject.side.model
    in_use = _used_constants(model, _used_subgraphs(subject))
    groups = [list(_bytes_of(in_use.values(), data))]
    # Each test is costlier than the one before, and sees only what that one could not tell apart.
    keys: list[Callable[[Bytes], Hashable]] = [
        lambda each: each.size,
        lambda each: each.read(0, min(each.size, _FIRST_BYTES)),
        lambda each: each.digest(),
    ]
    for key in keys:
        groups = [equal for group in groups for equal in _several_alike(group, key)]
    copies = [each for group in groups for each in group[1:]]
    how = f"store each constant once, and drop {plural(len(copies), 'duplicate')}"
    saved = sum(each.size for each in copies)
    return _smaller_file(subject, "duplicate-weights", how, saved, len(copies), RAM_FIGURES)


def _several_alike(constants: list[Bytes], key: Callable[[Bytes], Hashable]) -> list[list[Bytes]]:
    groups = defaultdict[Hashable, list[Bytes]](list)
    for each in constants:
        groups[key(each)].append(each)
    return [group for group in groups.values() if len(group) > 1]


def repeated_constant(subject: Subject, data: Bytes) -> Candidate | None:
    """Cut each constant down to one slice along the axes where its operators would broadcast it."""
    model = subject.side.model
    axes_by_location: dict[Hashable, set[int]] = {}
    tensors: dict[Hashable, Tensor] = {}
    for index in _used_subgraphs(subject):
        for tensor, axes in _broadcast_axes(model.subgraphs[index]):
            assert tensor.constant
            first = tensors.setdefault(location := tensor.constant.location, tensor)
            usable = axes if first.shape == tensor.shape else set()
            axes_by_location[location] = axes_by_location.get(location, usable) & usable
    savings = []
    for location, axes in axes_by_location.items():
        tensor = tensors[location]
        repeats = prod(tensor.shape[axis] for axis in axes if repeats_along(data, tensor, axis))
        if repeats > 1 and tensor.constant:
            savings.append(tensor.constant.size - tensor.constant.size // repeats)
    how = f"let the operator broadcast {plural(len(savings), 'tiled constant')}"
    return _smaller_file(subject, "repeated-constant", how, sum(savings), len(savings), MEMORY)


def _broadcast_axes(graph: Subgraph) -> Iterator[tuple[Tensor, set[int]]]:
    """Yield each use of a constant, with the axes that the operator's other input has in full."""
    stored = {i: tensor for i, tensor in enumerate(graph.tensors) if tensor.constant}
    yield from ((stored[i], set()) for i in graph.outputs if i in stored)
    for op in graph.ops:
        if op.type == "DEQUANTIZE" and op.outputs and op.input(0) in stored:
            stored[op.outputs[0]] = stored[op.inputs[0]]
            continue
        for position, i in enumerate(op.inputs):
            if i not in stored:
                continue
            is_binary = op.type in _BROADCASTING and len(op.inputs) == 2
            other = graph.input_of(op, 1 - position) if is_binary else None
            is_usable = other is not None and op.inputs[1 - position] not in stored
            yield stored[i], _shared_axes(stored[i], other) if other and is_usable else set()


def _shared_axes(constant: Tensor, other: Tensor) -> set[int]:
    has_whole_bytes = (BITS.get(constant.dtype) or 1) % 8 == 0
    has_one_scale = not constant.quantization or constant.quantization.scales == 1
    is_whole = constant.constant and constant.constant.size == byte_size(
        constant.shape, constant.dtype
    )
    if not (has_whole_bytes and has_one_scale and is_whole):
        return set()
    axes = range(len(constant.shape))
    pairs = zip(reversed(axes), reversed(other.declared or other.shape), strict=False)
    return {axis for axis, size in pairs if constant.shape[axis] == size > 1}


def unused_data(subject: Subject, data: Bytes) -> Candidate | None:
    """Drop the buffers and the subgraphs that nothing uses."""
    model = subject.side.model
    contents = read_contents(data)
    used = _used_subgraphs(subject)
    needed = {*_used_constants(model, used), *(each.location for _, each in contents.metadata)}
    buffers = {e.location: e.size for e in contents.buffers if e.location not in needed}
    graphs = [graph for index, graph in enumerate(model.subgraphs) if index not in used]
    saved = sum(buffers.values()) + sum(map(_table_bytes, graphs))
    found = [
        plural(len(each), noun)
        for each, noun in ((buffers, "buffer"), (graphs, "subgraph"))
        if each
    ]
    pieces = len(buffers) + sum(len(graph.tensors) + len(graph.ops) for graph in graphs)
    how = f"remove {' and '.join(found)} that nothing uses"
    return _smaller_file(subject, "unused-data", how, saved, pieces, MEMORY if graphs else ())


def _table_bytes(graph: Subgraph) -> int:
    """Return roughly what a subgraph takes in the file, without its constants."""
    tensors = (
        _TENSOR_BYTES + _string_bytes(each.name) + 4 * len(each.shape) + _scale_bytes(each)
        for each in graph.tensors
    )
    operators = (_OPERATOR_BYTES + 4 * len(op.inputs + op.outputs) for op in graph.ops)
    return sum(tensors) + sum(operators)


def _scale_bytes(tensor: Tensor) -> int:
    found = tensor.quantization
    return 4 * found.scales + 8 * found.zero_points if found else 0


def names(subject: Subject, data: Bytes) -> Candidate | None:
    """Strip the names and the debugging metadata. The signatures stay."""
    model = subject.side.model
    contents = read_contents(data)
    texts = [contents.description, *(graph.name for graph in model.subgraphs)]
    texts += [tensor.name for graph in model.subgraphs for tensor in graph.tensors]
    metadata = [each.size for name, each in contents.metadata if name in _DEBUGGING_METADATA]
    saved = sum(map(_string_bytes, texts)) + sum(metadata)
    how = "strip tensor names and debugging metadata, as TFLite's strip_strings tool does"
    # A name is aligned to 4 bytes, which its size allows for, but the buffers after it may shift.
    return _smaller_file(subject, "names", how, saved, len(contents.buffers))


def _string_bytes(text: str) -> int:
    """Return a string's size with its offset, its length, its terminator and its padding."""
    return 8 + rounded_up(len(text.encode(errors="replace")) + 1, 4) if text else 0


def _smaller_file(
    subject: Subject,
    change: str,
    how: str,
    saved: int,
    pieces: int,
    estimates: tuple[str, ...] = (),
) -> Candidate | None:
    """Describe a change that takes bytes out of the file, in so many aligned pieces."""
    size = subject.report.file_bytes
    if size is None or not 0 < saved < size:
        return None
    report = with_estimated_size(subject.report, size - saved, slack=ALIGNMENT * (pieces + 1))
    return Candidate(change, how, subject.side, report, saved, estimates, saved / size)


def _used_subgraphs(subject: Subject) -> set[int]:
    """Return the subgraphs that a signature can reach. A runtime also runs the first by default."""
    model = subject.side.model
    rules = RuleTable(subject.budget.settings.rules)
    entries = {0, *(signature.subgraph for signature in model.signatures)}
    return reachable(model, rules, entries.intersection(range(len(model.subgraphs))), set(Flow))


def _used_constants(model: Model, subgraphs: Iterable[int]) -> dict[Hashable, Constant]:
    found: dict[Hashable, Constant] = {}
    for graph in (model.subgraphs[index] for index in subgraphs):
        read = {i for op in graph.ops for i in op.inputs if i >= 0}.union(
            graph.outputs, graph.inputs
        )
        constants = [each for i in read if (each := graph.tensors[i].constant)]
        scales = [graph.tensors[i].constant for each in constants for i in each.scales]
        found |= {each.location: each for each in (*constants, *scales) if each}
    return found


def _bytes_of(constants: Iterable[Constant], data: Bytes) -> Iterator[Bytes]:
    for each in constants:
        if isinstance(each.location, int) and not each.is_sparse:
            yield data.part(each.location, each.size)

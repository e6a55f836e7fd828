"""One subgraph as LiteRT loads it. This runs the four stages in turn, each when it is needed."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from tflops.base.errors import Unknown
from tflops.litert.arena import InterpreterTensors, interpreter_tensors
from tflops.litert.bookkeeping import Records, bookkeeping_bytes
from tflops.litert.delegate import Delegation, delegation_of
from tflops.litert.delegate.checks import LACKS_AN_OPERAND
from tflops.litert.kernels.builtin import builtin_memory
from tflops.litert.kernels.memory import NO_MEMORY, KernelCall, KernelMemory
from tflops.litert.partitions import Step, count_partitions, execution_plan
from tflops.litert.sizes import ByteRange, SizedGraph, largest
from tflops.litert.workspace import workspace_bytes
from tflops.litert.workspace.fusion import fused
from tflops.litert.workspace.nodes import node_graph_of

_WITHOUT_OUTPUTS = ("ASSIGN_VARIABLE", "CALL_ONCE", "HASHTABLE_IMPORT", "IF", "WHILE")


class SubgraphMemory(NamedTuple):
    xnnpack_kernels: dict[int, KernelMemory]  # by operator, for those that hold anything
    builtin_kernels: dict[int, KernelMemory]
    expanded_weights: int  # the float32 or dense copies that the delegate keeps
    workspace: ByteRange  # what its largest partition needs
    tensors: InterpreterTensors
    bookkeeping: ByteRange

    @property
    def kernels(self) -> dict[int, KernelMemory]:
        return self.xnnpack_kernels | self.builtin_kernels


class LoadedSubgraph:
    """A subgraph with XNNPACK applied. Its `external` tensors are in buffers of the caller's."""

    def __init__(self, sized: SizedGraph, external: Collection[int] = ()) -> None:
        self.sized = sized
        self._external = external

    @cached_property
    def delegation(self) -> Delegation:
        return delegation_of(self.sized.graph)

    @cached_property
    def plan(self) -> list[Step]:
        is_delegated = [refusal is None for refusal in self.delegation.refusals]
        return execution_plan(self.sized.graph, is_delegated)

    @property
    def partitions(self) -> int:
        return count_partitions(self.plan)

    @cached_property
    def memory(self) -> SubgraphMemory:
        """What it holds once it has run. Raises `Unknown` if an operator cannot be sized."""
        sized, delegation = self.sized, self.delegation
        xnnpack_kernels: dict[int, KernelMemory] = {}
        builtin_kernels: dict[int, KernelMemory] = {}
        temporaries: list[tuple[int, ByteRange]] = []
        workspaces = []
        node_count = 0
        for position, step in enumerate(self.plan):
            if step.is_partition:
                graph = fused(node_graph_of(sized, step, delegation.expanded), sized.operands)
                workspaces.append(workspace_bytes(graph))
                node_count += len(graph.nodes)
                for node in graph.nodes:
                    if node.op is not None and node.memory is not NO_MEMORY:
                        xnnpack_kernels[node.op] = node.memory
            elif (memory := self._builtin_kernel(step.ops[0])) is not NO_MEMORY:
                builtin_kernels[step.ops[0]] = memory
                temporaries += [(position, size) for size in memory.temporaries]
        if delegation.has_sparse_weights:
            xnnpack_kernels = {op: _if_sparse(each) for op, each in xnnpack_kernels.items()}
        records = Records(
            partitions=len(workspaces),
            nodes=node_count,
            kernels=[*xnnpack_kernels.values(), *builtin_kernels.values()],
            float16_weights=len(delegation.kept_as_float16),
        )
        return SubgraphMemory(
            xnnpack_kernels=xnnpack_kernels,
            builtin_kernels=builtin_kernels,
            expanded_weights=self._expanded_bytes(),
            workspace=largest(workspaces),
            tensors=interpreter_tensors(sized, self.plan, temporaries, self._external),
            bookkeeping=bookkeeping_bytes(sized.graph, records),
        )

    def _builtin_kernel(self, index: int) -> KernelMemory:
        op = self.sized.graph.ops[index]
        outcome = self.sized.outcomes[index]
        if not op.outputs and op.type not in _WITHOUT_OUTPUTS:
            raise Unknown(f"a {op.type} has no output")
        if self.delegation.refusals[index] == LACKS_AN_OPERAND:
            raise Unknown(f"a {op.type} lacks an operand")
        return builtin_memory(KernelCall(op.type, op.options, outcome.inputs, outcome.outputs))

    def _expanded_bytes(self) -> int:
        """Return the bytes of the weights that the delegate expands, and keeps after packing."""
        delegation = self.delegation
        if not delegation.expanded:
            return 0
        expanding_ops = set(delegation.expanded.values())
        read: set[int] = set()
        for index, op in enumerate(self.sized.graph.ops):
            if delegation.refusals[index] is None or index in expanding_ops:
                read.update(op.inputs)
        copied = (read & delegation.expanded.keys()) - delegation.kept_as_float16
        return sum(map(self.sized.bytes_of, copied))


def _if_sparse(memory: KernelMemory) -> KernelMemory:
    """On Arm, a sparse network runs channels first. It then keeps no zeros and no pointers."""
    return memory._replace(
        weights=ByteRange(0, memory.weights.high), indirection=ByteRange(0, memory.indirection.high)
    )

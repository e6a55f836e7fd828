"""The parameters that an entry subgraph uses."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tflops.base.cost import Kind
from tflops.count.masks import Mask


class User(NamedTuple):
    """An operator that computes with a tensor, or calls a subgraph."""

    subgraph: int
    operator: int
    takes_integers: bool = False  # a layer or a lookup, to which even plain integers are weights


class Weight(NamedTuple):
    """One tensor of parameters."""

    elements: int
    bytes: int  # as stored
    dtype: str
    user: User  # the first operator that computes with it


class Parameters(NamedTuple):
    """The weights of one entry subgraph, and what else the search for them found."""

    weights: dict[Hashable, Weight]  # by buffer, so that a shared one counts once
    callers: dict[int, User]  # the first operator that calls each subgraph
    kinds: frozenset[Kind]  # of all operators that can run
    masks: dict[Hashable, Mask]  # attention masks, which were left out of the weights
    has_hidden_weights: bool = False  # a compiled operator has weights that cannot be measured

    @property
    def elements(self) -> int:
        return sum([weight.elements for weight in self.weights.values()])

    @property
    def bytes(self) -> int:
        return sum([weight.bytes for weight in self.weights.values()])

    @property
    def commonest_type(self) -> str | None:
        """The type that has the most parameters."""
        elements: dict[str, int] = {}
        for weight in self.weights.values():
            elements[weight.dtype] = elements.get(weight.dtype, 0) + weight.elements
        return max(elements, key=lambda dtype: elements[dtype], default=None)

    def by_operator(self, shown: set[int]) -> dict[tuple[int, int], tuple[int, int]]:
        """Return the number of parameters and their bytes, by subgraph and operator.

        `shown` has the subgraphs that get rows. The parameters of any other go to its caller.
        """
        counts = dict[tuple[int, int], tuple[int, int]]()
        for weight in self.weights.values():
            user = weight.user
            while user.subgraph not in shown:
                user = self.callers[user.subgraph]
            elements, size = counts.get((user.subgraph, user.operator), (0, 0))
            counts[user.subgraph, user.operator] = elements + weight.elements, size + weight.bytes
        return counts


def merge_parameters(by_signature: Iterable[Parameters]) -> Parameters:
    """Return the weights of several signatures together, with each shared buffer once."""
    weights: dict[Hashable, Weight] = {}
    for parameters in by_signature:
        weights |= parameters.weights
    return Parameters(weights, {}, frozenset(), {})

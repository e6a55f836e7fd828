"""The parameters of an entry point, as the search leaves them."""

from collections import Counter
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
    elements: int
    bytes: int  # as stored
    dtype: str
    user: User  # the first


class Parameters(NamedTuple):
    weights: dict[Hashable, Weight]  # by buffer, so that a shared one counts once
    callers: dict[int, User]  # the first operator that calls each subgraph
    kinds: frozenset[Kind]  # of all operators that can run
    masks: dict[Hashable, Mask]  # the constants that would be weights if not for this
    hides_bytes: bool = False  # a compiled operator keeps weights where they cannot be measured

    @property
    def elements(self) -> int:
        return sum([weight.elements for weight in self.weights.values()])

    @property
    def bytes(self) -> int:
        return sum([weight.bytes for weight in self.weights.values()])

    @property
    def commonest_type(self) -> str | None:
        elements: dict[str, int] = {}
        for weight in self.weights.values():
            elements[weight.dtype] = elements.get(weight.dtype, 0) + weight.elements
        return max(elements, key=lambda dtype: elements[dtype], default=None)

    def by_operator(self, shown: set[int]) -> dict[tuple[int, int], int]:
        """The parameters by subgraph and operator. Those of a hidden subgraph go to its caller."""
        counts = Counter[tuple[int, int]]()
        for weight in self.weights.values():
            user = weight.user
            while user.subgraph not in shown:
                user = self.callers[user.subgraph]
            counts[user.subgraph, user.operator] += weight.elements
        return counts


def merged(each: Iterable[Parameters]) -> Parameters:
    weights = {key: weight for found in each for key, weight in found.weights.items()}
    return Parameters(weights, {}, frozenset(), {})

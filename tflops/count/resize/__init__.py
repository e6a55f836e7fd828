"""Give a graph other sizes, for `--rescale` and `--context` alike.

`follow` takes the inputs' axes through each operator's rule, and `rewrite` makes a new graph of
what it found. That graph is counted like any other, so the walk checks every shape again.
"""

from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from tflops.base.graph import Model
from tflops.count.resize.follow import Follower
from tflops.count.resize.rewrite import Grown, grown_in, rewritten
from tflops.count.walk.trace import Run
from tflops.ops import RuleTable
from tflops.ops.axes.axis import Axes


class Resized(NamedTuple):
    model: Model
    grown: list[Grown]  # the constants that have another size
    choices: dict[str, list[str]]  # the places where each reading was one of two


def resized(
    model: Model, rules: RuleTable, stored: Run, inputs: Sequence[Axes], masks: Container[Hashable]
) -> Resized:
    """The model with the new sizes of `inputs`. `stored` is a walk at the stored sizes."""
    follower = Follower(rules)
    follower.follow(stored, inputs)
    follower.settle()
    graphs, grown, choices = list(model.subgraphs), list[Grown](), dict[str, list[str]]()
    for index, followed in follower.graphs.items():
        grown += grown_in(followed, rules)
        graphs[index] = rewritten(followed, masks)
        for site in followed.sites:
            for reading in site.choices:
                choices.setdefault(reading, []).append(site.place)
    # An offline memory plan is for the stored sizes.
    return Resized(model._replace(subgraphs=tuple(graphs), offline_plan=None), grown, choices)

"""Axis rules: how each operator passes a change of size on from its inputs to its outputs.

A static export has its input size built into its constants, such as the target shape of a RESHAPE.
To count it at another size, tflops follows each axis of the inputs through the graph, and works out
what the converter would have written. Here an 8x8 image is rescaled to 16x16, and `4→8` is a size
that is stored as 4 and becomes 8:

    input                       [1, 8→16, 8→16, 3]
    CONV_2D, stride 2           [1, 4→8, 4→8, 32]
    RESHAPE to [1, 16, 32]      [1, (4→8)·(4→8), 32]
    ADD a constant [1, 16, 32]  [1, 16→64, 32]

1. The convolution's rule applies the usual formula for output sizes to the new height and width.
2. The reshape merges two axes. The merged axis keeps both as its *factors*, so that a later reshape
   can split it again. Its new size is 8·8, so the rule asks for the target shape [1, 64, 32].
3. The added constant is a position embedding. Its axes start out *unresolved*, with no new size.
   ADD *unifies* them with the axes of its other input, and so the constant becomes [1, 64, 32].

Sometimes the file does not show what the network's author meant. A resize from 4x4 to 8x8 may
double its input, or always make 8x8. A rule then either records the choice that it made, which the
user sees in a note, or refuses.

An axis rule is a function that takes an `AxisContext` and returns the axes of the outputs. An
operator's `Rule` names it with `.along(...)`, and `count/resize/` applies it. `factors`, `axis` and
`context` define the types, and the other modules have the rules.
"""

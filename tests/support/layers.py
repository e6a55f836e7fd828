"""Generate networks of real layers, and hold the MACs, the peak and the moved bytes to numpy.

The twin runs on arrays. It counts MACs from what it multiplies, drops an array once nothing will
read it, and adds up the bytes that are alive and that each step touches. All must match exactly.
"""

import random
from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tflops
from support.builder import SAME, VALID, graph

# The types of the activations and of the stored weights.
PRECISIONS = {
    "float32": ("float32", "float32"),
    "int8": ("int8", "int8"),
    "dynamic-range": ("float32", "int8"),
    "float16": ("float32", "float16"),
}


def windows(x, size, stride, padding):
    """Batch, rows, columns, channels, and then the window."""
    if padding == SAME:
        lacking = [max(0, (-(-n // stride) - 1) * stride + size - n) for n in x.shape[1:3]]
        x = np.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in lacking), (0, 0)])
    return sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]


class Layers:
    def __init__(self, seed, side=(6, 12), channels=(1, 8)):
        self.draw = draw = random.Random(seed)
        self.precision, self.channels = draw.choice(list(PRECISIONS)), channels
        self.dtype, self.stored = PRECISIONS[self.precision]
        self.g, self.arrays, self.steps, self.macs = graph(), {}, [], 0
        self.activations = set()
        shape = (1, draw.randint(*side), draw.randint(*side), self.depth())
        maps = [self.activation(np.zeros(shape, self.dtype), self.g.input)]
        kinds = [self.conv, self.conv, self.depthwise, self.pool, self.residual, self.joined]
        for _ in range(draw.randint(1, 8)):
            maps.append(draw.choice(kinds)(draw.choice(maps[-2:])))
        is_recurrent = self.precision == "float32" and draw.random() < 0.5
        read = {i for inputs, _, _ in self.steps for i in inputs}
        head = (draw.choice([self.rnn, self.lstm]) if is_recurrent else self.dense)(maps[-1])
        self.g.returns(head, *(each for each in maps[:-1] if each not in read))

    def depth(self):
        return self.draw.randint(*self.channels)

    def activation(self, array, declare):
        zero_point = 0 if array.dtype == np.int8 else None
        tensor = declare(array.shape, str(array.dtype), zero_point=zero_point)
        self.arrays[tensor] = array
        self.activations.add(tensor)
        return tensor

    def constant(self, array):
        zero_point = 0 if array.dtype.kind == "i" and self.stored == "int8" else None
        tensor = self.g.constant(array, str(array.dtype), zero_point=zero_point)
        self.arrays[tensor] = array
        return tensor

    def weights(self, *shape):
        tensor = self.constant(np.ones(shape, self.stored))
        if self.stored == "float16":  # it is expanded once, and then is a constant
            tensor = self.g.op("DEQUANTIZE", [tensor], shape)
            self.arrays[tensor] = np.ones(shape, "float32")
        return tensor

    def bias(self, count):
        return self.constant(np.zeros(count, "int32" if self.dtype == "int8" else "float32"))

    def step(self, name, inputs, result, is_a_view=False, **options):
        output = self.activation(np.zeros(result.shape, self.dtype), self.g.tensor)
        self.g.connect(name, inputs, [output], **options)
        self.steps.append(([i for i in inputs if i >= 0], output, is_a_view))
        return output

    def product(self, equation, a, b):
        sizes = {}
        for letters, array in zip(equation.split("->")[0].split(","), (a, b), strict=True):
            sizes |= zip(letters, array.shape, strict=True)
        self.macs += int(np.prod(list(sizes.values())))
        return np.einsum(equation, a, b, optimize=True)

    def window(self, x):
        size = self.draw.choice(
            [each for each in (1, 2, 3, 5) if each <= min(self.arrays[x].shape[1:3])]
        )
        stride, padding = self.draw.choice([1, 1, 2]), self.draw.choice([SAME, VALID])
        options = {"strideH": stride, "strideW": stride, "padding": padding}
        return windows(self.arrays[x].astype("float32"), size, stride, padding), size, options

    def conv(self, x):
        patches, size, options = self.window(x)
        w = self.weights(count := self.depth(), size, size, patches.shape[3])
        y = self.product("nhwcij,oijc->nhwo", patches, self.arrays[w])
        return self.step("CONV_2D", [x, w, self.bias(count)], y, **options)

    def depthwise(self, x):
        patches, size, options = self.window(x)
        w = self.weights(1, size, size, count := patches.shape[3])
        y = self.product("nhwcij,ijc->nhwc", patches, self.arrays[w][0])
        inputs = [x, w, self.bias(count)]
        return self.step("DEPTHWISE_CONV_2D", inputs, y, depthMultiplier=1, **options)

    def pool(self, x):
        patches, size, options = self.window(x)
        options |= {"filterHeight": size, "filterWidth": size}
        return self.step("MAX_POOL_2D", [x], patches.max(axis=(4, 5)), **options)

    def twin_of(self, x):
        """An activation of the same shape, perhaps from long ago."""
        alike = [
            i for i in sorted(self.activations) if self.arrays[i].shape == self.arrays[x].shape
        ]
        return self.draw.choice(alike)

    def residual(self, x):
        other = self.twin_of(x)
        total = self.arrays[x] + self.arrays[other]
        return self.step("ADD", [x, other], total, fusedActivationFunction=0)

    def joined(self, x):
        other = self.twin_of(x)
        both = np.concatenate([self.arrays[x], self.arrays[other]], axis=3)
        return self.step("CONCATENATION", [x, other], both, axis=3)

    def rows(self, x, *lead):
        flat = self.arrays[x].reshape(*lead, -1, self.arrays[x].shape[-1])
        shape = self.g.constant(flat.shape)
        self.arrays[shape] = np.array(flat.shape, "int32")
        return self.step("RESHAPE", [x, shape], flat, is_a_view=True)

    def dense(self, x):
        x = self.rows(x)
        w = self.weights(count := self.depth(), self.arrays[x].shape[-1])
        y = self.product("ri,oi->ro", self.arrays[x].astype("float32"), self.arrays[w])
        return self.step("FULLY_CONNECTED", [x, w, self.bias(count)], y, keepNumDims=False)

    def state(self, cells):
        self.arrays[tensor := self.g.state(1, cells)] = np.zeros((1, cells), "float32")
        return tensor

    def recur(self, x, gates):
        """Each gate's two matrices, and the states of all steps."""
        cells, sequence = self.depth(), self.arrays[x]
        pairs = [
            (self.weights(cells, sequence.shape[-1]), self.weights(cells, cells))
            for _ in range(gates)
        ]
        states = [np.zeros((1, cells), "float32")]
        for t in range(sequence.shape[1]):
            for w, r in pairs:
                new = self.product("bi,oi->bo", sequence[:, t], self.arrays[w])
                new = new + self.product("bi,oi->bo", states[-1], self.arrays[r])
            states.append(new)
        return cells, pairs, np.stack(states[1:], axis=1)

    def rnn(self, x):
        cells, ((w, r),), y = self.recur(x := self.rows(x, 1), gates=1)
        inputs = [x, w, r, self.bias(cells), self.state(cells)]
        return self.step("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, y, timeMajor=False)

    def lstm(self, x):
        cells, pairs, y = self.recur(x := self.rows(x, 1), gates=4)
        inputs = [x, *(w for w, _ in pairs), *(r for _, r in pairs), -1, -1, -1]
        inputs += [*(self.bias(cells) for _ in pairs), -1, -1, self.state(cells), self.state(cells)]
        return self.step("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, timeMajor=False)

    def peak_and_moved(self):
        readers = Counter(i for inputs, _, _ in self.steps for i in inputs)
        readers.update(self.g.table.outputs)
        alive, peak, moved = set(self.g.table.inputs), 0, 0
        for inputs, output, is_a_view in self.steps:
            alive.add(output)
            peak = max(peak, sum(self.arrays[i].nbytes for i in alive))
            moved += 0 if is_a_view else sum(self.arrays[i].nbytes for i in (*inputs, output))
            readers.subtract(inputs)
            alive = {i for i in alive if readers[i]}
        return peak, moved


def trial(seed):
    twin = Layers(seed)
    totals = tflops.analyze(twin.g.build()).totals
    expected = dict(
        zip(("peak_activation_bytes", "moved_bytes"), twin.peak_and_moved(), strict=True)
    )
    faults = [
        f"{name}: {getattr(totals, name, None)} in layers, and the twin has {due}"
        for name, due in (expected | {"macs": twin.macs}).items()
        if getattr(totals, name, due) != due
    ]
    return [twin.precision], faults

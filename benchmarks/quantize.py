"""Compare `--quantize` with the real converter, on generated networks.

    python benchmarks/quantize.py [COUNT] [FIRST_SEED]

Each network is a random graph of common layers, and follows from its seed alone. It is exported as
float32 and in each of the three modes. This needs `tensorflow-cpu` beside tflops.
"""

import random
import sys
from collections import Counter

import numpy as np
import tensorflow as tf

import tflops

MODES = ("float16", "dynamic-range", "int8")
EXACT = ("macs", "peak_activation_bytes", "arena_bytes", "precision")
ACTIVATIONS = (
    *(tf.nn.relu, tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.silu),
    *(tf.sigmoid, tf.tanh, tf.nn.elu, tf.nn.gelu, tf.identity),
)


class Network:
    """Draws the layers while TensorFlow traces them."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.values = np.random.default_rng(seed)
        self.shape = (1, *[self.draw.choice([16, 24, 32])] * 2, self.draw.choice([1, 3]))

    def weights(self, *shape):
        return tf.constant(self.values.normal(0, 0.2, shape), tf.float32)

    def conv(self, x, channels=None, stride=1):
        side, channels = self.draw.choice([1, 3]), channels or self.draw.choice([8, 16, 24, 32])
        y = tf.nn.conv2d(x, self.weights(side, side, x.shape[-1], channels), stride, "SAME")
        return self.draw.choice(ACTIVATIONS)(y + self.weights(channels))

    def depthwise(self, x):
        y = tf.nn.depthwise_conv2d(x, self.weights(3, 3, x.shape[-1], 1), [1] * 4, "SAME")
        return tf.nn.relu6(y + self.weights(x.shape[-1]))

    def squeeze_and_excite(self, x):
        pooled = self.conv(tf.reduce_mean(x, (1, 2), keepdims=True), 8)
        return x * tf.sigmoid(tf.nn.conv2d(pooled, self.weights(1, 1, 8, x.shape[-1]), 1, "SAME"))

    def down_and_up(self, x):
        method = self.draw.choice(["nearest", "bilinear"])
        return tf.concat([x, tf.image.resize(self.conv(x, stride=2), x.shape[1:3], method)], 3)

    def dense(self, x, units):
        return x @ self.weights(x.shape[-1], units) + self.weights(units)

    def __call__(self, x):
        blocks = [
            self.conv,
            self.depthwise,
            self.squeeze_and_excite,
            self.down_and_up,
            lambda x: self.conv(x, stride=2),
            lambda x: x + self.conv(self.conv(x), x.shape[-1]),
            lambda x: tf.concat([self.conv(x), self.conv(x)], 3),
            lambda x: tf.concat([x, self.conv(x)], 3),
            lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"),
            lambda x: tf.nn.avg_pool2d(x, 3, 1, "SAME"),
            lambda x: tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]),
            lambda x: x * self.weights(x.shape[-1]) + self.weights(x.shape[-1]),
        ]
        x = self.conv(x)
        for _ in range(self.draw.randint(3, 9)):
            x = self.draw.choice(blocks)(x)
        x = tf.reduce_mean(x, (1, 2)) if self.draw.random() < 0.6 else tf.reshape(x, (1, -1))
        return tf.nn.softmax(self.dense(tf.nn.relu(self.dense(x, 32)), 10))


def exports(network):
    traced = tf.function(lambda x: network(x), autograph=False)
    function = traced.get_concrete_function(tf.TensorSpec(network.shape))
    samples = network.values.normal(size=(4, *network.shape)).astype("float32")
    for mode in ("float32", *MODES):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
        if mode != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if mode == "float16":
            converter.target_spec.supported_types = [tf.float16]
        if mode == "int8":
            converter.representative_dataset = lambda: ([each] for each in samples)
            converter.inference_input_type = converter.inference_output_type = tf.int8
        yield mode, converter.convert()


def differences(original, mode, export):
    found = tflops.analyze(original, quantize=mode, target="cortex-m4")
    real = tflops.analyze(export, target="cortex-m4")
    for name in EXACT:
        if getattr(found, name) != getattr(real, name):
            yield f"{name} is {getattr(found, name)}, and really {getattr(real, name)}"
    size = found.estimated_file_bytes
    if not size.low_bytes <= len(export) <= size.high_bytes:
        yield f"the size is {size}, and really {len(export)}"


def main(count=100, first=0):
    right = Counter()
    for seed in range(int(first), int(first) + int(count)):
        files = dict(exports(Network(seed)))
        for mode in MODES:
            faults = list(differences(files["float32"], mode, files[mode]))
            right[mode] += not faults
            for fault in faults:
                print(f"seed {seed}, {mode}: {fault}", flush=True)
    for mode in MODES:
        print(f"{mode}: {right[mode]} of {count} agree with the converter")


if __name__ == "__main__":
    main(*sys.argv[1:])

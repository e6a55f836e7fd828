"""Write the models that the manual uses: `python examples/make.py`. It needs `tensorflow-cpu`.

They are two well-known architectures from the MLPerf Tiny benchmark. They are not trained. Their
weights repeat a short random pattern, so that they take little room in the repository.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def separable_block(filters, stride, name):
    return keras.Sequential(
        [
            layers.DepthwiseConv2D(3, stride, "same", activation="relu", name="depthwise"),
            layers.Conv2D(filters, 1, activation="relu", name="pointwise"),
        ],
        name=name,
    )


def classifier(shape, stem, blocks, classes, name):
    body = [separable_block(*block, name=f"block_{i}") for i, block in enumerate(blocks, 1)]
    return keras.Sequential(
        [
            keras.Input(shape, batch_size=1, name="x"),
            stem,
            *body,
            layers.GlobalAveragePooling2D(name="pool"),
            layers.Dense(classes, activation="softmax", name="head"),
        ],
        name=name,
    )


def person_detector():
    """MobileNetV1 with a width multiplier of 0.25, on a 96x96 image."""
    stem = layers.Conv2D(8, 3, 2, "same", activation="relu", name="stem")
    early = [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]
    blocks = [*early, *[(128, 1)] * 5, (256, 2), (256, 1)]
    return classifier((96, 96, 3), stem, blocks, 2, "mobilenet")


def keyword_spotter(width):
    """DS-CNN, on one second of audio as 49 frames of 10 MFCCs."""
    stem = layers.Conv2D(width, (10, 4), 2, "same", activation="relu", name="stem")
    return classifier((49, 10, 1), stem, [(width, 1)] * 4, 12, "ds_cnn")


def export(model, name, *, int8):
    random = np.random.default_rng(0)
    weights = [np.resize(random.normal(0.02, 0.1, 61), w.shape) for w in model.get_weights()]
    model.set_weights(weights)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if int8:
        samples = random.random((4, *model.input_shape), "float32")
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([each] for each in samples)
        converter.inference_input_type = converter.inference_output_type = tf.int8
    Path(__file__).with_name(f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    export(person_detector(), "person", int8=False)
    export(person_detector(), "person_int8", int8=True)
    export(keyword_spotter(64), "keyword", int8=True)
    export(keyword_spotter(96), "keyword_wide", int8=True)

"""Convert distinct models for the scan benchmark: `python benchmarks/make_zoo.py FOLDER COUNT`.

Needs `tensorflow-cpu`. Each model is a seeded draw from a common on-device family, with random
weights, written by the real converter in float, fp16, dynamic-range or int8 form.
"""

import random
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def inverted_residuals(draw):
    size = draw.choice([64, 96, 128, 160, 192, 224])
    x = image = keras.Input((size, size, 3), batch_size=draw.choice([1, None]))
    x = layers.Conv2D(16, 3, strides=2, padding="same", activation="relu6")(x)
    for stage in range(draw.randint(3, 5)):
        width = 8 * (stage + draw.randint(2, 5))
        for repeat in range(draw.randint(2, 4)):
            y = layers.Conv2D(width * draw.choice([3, 4, 6]), 1, activation="relu6")(x)
            y = layers.DepthwiseConv2D(draw.choice([3, 5]), 1 if repeat else 2, "same")(y)
            y = layers.Conv2D(width, 1)(layers.ReLU(6)(y))
            x = x + y if repeat else y
    return keras.Model(image, classifier(x, draw))


def residuals(draw):
    size = draw.choice([32, 48, 64, 96])
    x = image = keras.Input((size, size, 3), batch_size=1)
    for stage in range(draw.randint(2, 4)):
        width = 8 * (stage + draw.randint(1, 4))
        x = layers.Conv2D(width, 3, strides=2, padding="same")(x)
        for _ in range(draw.randint(1, 4)):
            y = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
            x = layers.ReLU()(x + layers.Conv2D(width, 3, padding="same")(y))
    return keras.Model(image, classifier(x, draw))


def encoder_decoder(draw):
    size = 32 * draw.randint(2, 8)
    x = image = keras.Input((size, size, 3), batch_size=1)
    skips = []
    for stage in range(draw.randint(2, 4)):
        x = layers.SeparableConv2D(8 * (stage + draw.randint(1, 4)), 3, padding="same")(x)
        skips.append(x)
        x = layers.MaxPooling2D()(x)
    for skip in reversed(skips):
        x = layers.Concatenate()([layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x), skip])
        x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
    return keras.Model(image, x)


def keyword_spotter(draw):
    x = features = keras.Input((draw.randint(30, 100), draw.randint(10, 40), 1), batch_size=1)
    width = 8 * draw.randint(2, 12)
    x = layers.Conv2D(width, (10, 4), strides=2, padding="same", activation="relu")(x)
    for _ in range(draw.randint(2, 6)):
        x = layers.SeparableConv2D(width, 3, padding="same", activation="relu")(x)
    return keras.Model(features, classifier(x, draw))


def transformer(draw):
    width = 16 * draw.randint(2, 6)
    x = tokens = keras.Input((draw.randint(16, 128), width), batch_size=1)
    for _ in range(draw.randint(1, 3)):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, width // 4)(x, x))
        x = x + layers.Dense(width)(layers.Dense(2 * width, activation="gelu")(x))
    return keras.Model(tokens, x)


def classifier(x, draw):
    pooled = layers.GlobalAveragePooling2D()(x)
    return layers.Dense(draw.randint(2, 1000), activation="softmax")(pooled)


FAMILIES = [inverted_residuals, residuals, encoder_decoder, keyword_spotter, transformer]


def convert(model, form):
    model.set_weights([np.random.uniform(-0.1, 0.1, w.shape) for w in model.get_weights()])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if form == "int8":
        sample = np.random.rand(1, *model.input_shape[1:]).astype(np.float32)
        converter.representative_dataset = lambda: [[sample]]
    return converter.convert()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(int(sys.argv[2])):
        draw = random.Random(seed)
        family = FAMILIES[seed % len(FAMILIES)]
        form = draw.choice(["float", "fp16", "dynamic", "int8"])
        path = folder / f"{seed:03}_{family.__name__}_{form}.tflite"
        if not path.exists():
            keras.backend.clear_session()
            path.write_bytes(convert(family(draw), form))

"""Keras models with random weights. Each function gives one, and its input's shape."""
import keras
from keras import layers


def chain(declared, *stages):
    return keras.Sequential([keras.Input(declared), *stages])


def dilated():
    return chain(
        (None, None, 3),
        layers.Conv2D(4, 3, dilation_rate=2, padding="same", activation="selu"),
        layers.DepthwiseConv2D(3, dilation_rate=(2, 3), depth_multiplier=2, activation="softsign"),
        layers.SeparableConv2D(5, 2, dilation_rate=3, padding="same"),
        layers.Conv2DTranspose(2, 3, dilation_rate=2, padding="same"),
    ), (2, 13, 16, 3)


def grouped():
    return chain(
        (11, 10, 6),
        layers.Conv2D(12, 3, groups=3, padding="same", activation="relu"),
        layers.BatchNormalization(),
        layers.ZeroPadding2D(((1, 0), (2, 1))),
        layers.Conv2D(8, 3, groups=4, strides=2, activation="swish"),
        layers.Conv2D(4, 2, groups=2, dilation_rate=2),
        layers.GlobalAveragePooling2D(),
        layers.Dense(5, activation="softmax"),
    ), (3, 11, 10, 6)


def upsampling():
    image = keras.Input((8, 12, 2))
    skip = layers.Conv2D(4, 3, padding="same", activation="gelu")(image)
    low = layers.Conv2D(4, 3, padding="same")(layers.MaxPooling2D()(skip))
    joined = layers.Concatenate()([
        skip,
        layers.UpSampling2D()(low),
        layers.UpSampling2D(interpolation="bilinear")(low),
        layers.Conv2DTranspose(3, 3, strides=2, padding="same")(low),
    ])
    resized = [layers.Resizing(7, 17, interpolation=way)(joined) for way in ("nearest", "bilinear")]
    return keras.Model(image, layers.Add()(resized)), (2, 8, 12, 2)


def sequence():
    x = keras.Input((12, 4))
    y = layers.Conv1D(8, 3, dilation_rate=2, padding="causal", activation="elu")(x)
    y = layers.UpSampling1D()(layers.Conv1D(8, 3, groups=2)(y))
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 4)(y, y))
    y = layers.GRU(3, unroll=True)(layers.AveragePooling1D(4)(layers.GroupNormalization(2)(y)))
    return keras.Model(x, y), (2, 12, 4)


def mobilenet():
    model = keras.applications.MobileNetV3Small(
        (32, 32, 3), alpha=0.25, weights=None, classes=7, classifier_activation=None,
        include_preprocessing=False)
    # Its normalizations learn their statistics from one batch, or the input would fade with depth.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(keras.random.normal((16, 32, 32, 3)), training=True)
    return model, (1, 32, 32, 3)


MODELS = [dilated, grouped, upsampling, sequence, mobilenet]

"""Single nodes whose meaning is easy to get wrong, as name: (function, its arguments)."""
import numpy as np
import tensorflow as tf

ops = tf.raw_ops
random = np.random.default_rng(1)


def normal(*shape, dtype=np.float32):
    return random.normal(size=shape).astype(dtype)


def quotients(dtype):
    x = np.array([1, -1, 7.5, -7.5, 0, 6, 1, 0.3], dtype)
    return x, np.array([0.1, 0.1, 2, 2, -3, -3, 0, 0.1], dtype)


def ranges(dtype):
    """With limits that the last step may round to."""
    def run(start):
        return [ops.Range(start=start + first, limit=start + dtype(first + count * step), delta=dtype(step))
                for first in (0, 1) for step in (0.1, 0.3, -0.7) for count in (1, 3, 7, 10, 23)]
    return run, dtype(0)


def resizes(x):
    grids = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    return [op(images=x, size=size, **grid) for op in (ops.ResizeBilinear, ops.ResizeNearestNeighbor)
            for size in ([1, 3], [10, 21], [4, 14]) for grid in grids]


def explicit_padding(x, filters):
    window = {"strides": [1, 2, 2, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}
    return [ops.Conv2D(input=x, filter=filters, **window),
            ops.DepthwiseConv2dNative(input=x, filter=filters, **window),
            ops.MaxPool(input=x, ksize=[1, 3, 3, 1], **window)]


def blocks(x):
    y = ops.SpaceToBatchND(input=x, block_shape=[2, 3], paddings=[[1, 0], [0, 2]])
    return [y, ops.BatchToSpaceND(input=y, block_shape=[3, 2], crops=[[0, 2], [1, 1]]),
            ops.BatchToSpaceND(input=y, block_shape=[4], crops=[[1, 0]])]


def bad_indices(x, indices, updates):
    policy = {"indices": indices, "bad_indices_policy": "IGNORE"}
    return [ops.GatherNd(params=x, **policy),
            ops.ScatterNd(updates=updates, shape=tf.shape(x), **policy),
            ops.TensorScatterAdd(tensor=x, updates=updates, **policy),
            ops.TensorScatterUpdate(tensor=x, updates=updates, **policy)]


def batch_norm(x, v):
    return [y for training in (False, True) for y in ops.FusedBatchNormV2(
        x=x, scale=v, offset=-v, mean=v * 2, variance=v * v, is_training=training)[:3]]


@tf.function
def ranked(x):
    values, indices = tf.math.top_k(x, 2)
    return indices, values, tf.split(x, 3, axis=1)[2]


@tf.function
def named_outputs(x, unused):
    tf.debugging.Assert(tf.reduce_all(x < 100), ["too large"])
    matrix = tf.matmul(x, x, transpose_b=True)
    loss, slope = ops.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.nn.softmax(-x))
    return [*ranked(x), *ranked(-x), slope, loss, x, *tf.linalg.slogdet(matrix)[::-1],
            *batch_norm(x[None, None], x[0] + 4), tf.abs(tf.linalg.qr(matrix).r),
            tf.abs(tf.linalg.svd(matrix)[2]), tf.abs(tf.linalg.eigh(matrix)[1])]


complex_numbers = np.array([4j, 3, 0, -1.5 + 2j], np.complex64)

NODES = {
    "FloorDiv float32": (lambda x, y: ops.FloorDiv(x=x, y=y), *quotients(np.float32)),
    "FloorDiv float64": (lambda x, y: ops.FloorDiv(x=x, y=y), *quotients(np.float64)),
    "FloorDiv float16": (lambda x, y: ops.FloorDiv(x=x, y=y), *quotients(np.float16)),
    "TruncateDiv": (lambda x, y: ops.TruncateDiv(x=x, y=y), *quotients(np.float32)),
    "Div": (lambda x, y: ops.Div(x=x, y=y), np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])),
    "Cast of complex": (
        lambda z: [ops.Cast(x=z, DstT=to) for to in (tf.bool, tf.float32, tf.int32)], complex_numbers),
    "Cast with Truncate": (
        lambda x: [ops.Cast(x=x, DstT=to, Truncate=True) for to in (tf.float64, tf.int32)],
        normal(9) * 9),
    "EuclideanNorm": (
        lambda z, x: [ops.EuclideanNorm(input=y, axis=0) for y in (z, x)], complex_numbers, normal(3, 2)),
    "SoftmaxCrossEntropyWithLogits": (
        lambda x, y: ops.SoftmaxCrossEntropyWithLogits(features=x, labels=y), normal(3, 4), normal(3, 4)),
    "SparseSoftmaxCrossEntropyWithLogits": (
        lambda x, y: ops.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=y),
        normal(3, 4), np.int32([3, 0, 1])),
    "Range float32": ranges(np.float32),
    "Range float64": ranges(np.float64),
    "incompatible_shape_error": (
        lambda x, y: [op(x=x, y=other, incompatible_shape_error=False)
                      for op in (ops.Equal, ops.NotEqual) for other in (y, x[:1])],
        normal(2), normal(3)),
    "Reshape": (
        lambda x: [tf.shape(tf.reshape(x, to)) for to in ([0, -1], [-1, 0, 2], [-1, 3], [0, 4, -1])],
        normal(0, 3, 2)),
    "input_sizes": (
        lambda y, filters: ops.Conv2DBackpropInput(
            input_sizes=[7, 6], filter=filters, out_backprop=y, strides=[1, 2, 2, 1], padding="SAME"),
        normal(2, 4, 3, 5), normal(3, 3, 2, 5)),
    "explicit_paddings": (explicit_padding, normal(2, 6, 7, 3), normal(3, 3, 3, 2)),
    "resizing float32": (resizes, normal(2, 6, 7, 2)),
    "resizing float64": (resizes, normal(1, 6, 7, 1, dtype=np.float64)),
    "resizing uint8": (resizes, random.integers(0, 256, (1, 6, 7, 1), np.uint8)),
    "SpaceToBatchND": (blocks, normal(2, 5, 7, 2)),
    "bad_indices_policy": (
        bad_indices, normal(3, 4, 2), np.int32([[0, 1], [3, 0], [2, 3], [1, -1], [0, 4]]), normal(5, 2)),
    "FusedBatchNormV2": (batch_norm, normal(2, 3, 4, 5), normal(5)),
    "activations": (
        lambda x: [tf.nn.selu(x), tf.nn.softsign(x)],
        np.float32([0, 1e-9, -1e-9, 0.5, -1, 3, -40, 1e30, np.nan])),
    "Where": (
        lambda x: [tf.where(x), tf.where(x > 9), tf.boolean_mask(x, x > 0)],
        np.maximum(normal(2, 3, 4), 0)),
    "checks and shapes": (
        lambda x, y: [tf.ensure_shape(x, [None, 3]),
                      tf.debugging.check_numerics(x, "caf\u00e9"), *tf.shape_n([x, y], tf.int64)],
        normal(2, 3), normal(4)),
    "functions": (named_outputs, normal(3, 6, dtype=np.float32), normal(1)),
}

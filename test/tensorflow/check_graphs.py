"""check_graphs.py PROGRAMS [CASE...]: compares xtape with TensorFlow, on every case or on those named."""
import ctypes
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from models import MODELS
from nodes import NODES
from tensorflow.python.framework.convert_to_constants import (
    convert_variables_to_constants_v2,
)

programs = Path(sys.argv[1])


def with_named_outputs(function):
    """Its graph, whose results are the nodes out0, out1 and so on."""
    graph = function.graph.as_graph_def()
    for k, y in enumerate(function.outputs):
        graph.node.add(name=f"out{k}", op="Identity", input=[y.name])
    return graph


def compare(graph, feeds, expected, tolerance):
    """Each feed, and each array that a way of running is expected to give, has a row for each run."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = f"{folder}/feeds.npz", f"{folder}/results.npz"
        np.savez(given, **feeds)
        for as_text in (False, True):
            path = tf.io.write_graph(graph, folder, "graph", as_text=as_text)
            run = subprocess.run([programs / "run_graph", path, given, results],
                                 capture_output=True, text=True, check=False)
            assert run.returncode == 0, run.stderr
            got = dict(np.load(results))
            wanted = {f"{way} {k}": y for way, ys in expected.items() for k, y in enumerate(ys)}
            assert got.keys() == wanted.keys(), list(got)
            for name, y in wanted.items():
                scale = np.abs(y[np.isfinite(y)].astype(complex)).max(initial=0)
                np.testing.assert_allclose(got[name], y, rtol=0, atol=tolerance * scale, err_msg=name,
                                           strict=True)


def each_way(outputs):
    return {way: outputs for way in ("eager", "compile", "vmap")}


def check_model(make):
    keras.utils.set_random_seed(1)
    model, shape = make()
    random = np.random.default_rng(2)
    for weight in model.weights:  # as made, a bias or a normalization would do nothing
        if len(weight.shape) == 1:
            weight.assign(weight + random.uniform(0, 0.03, weight.shape))
    declared = tf.TensorSpec(model.input_shape, name="model_input")
    function = tf.function(lambda x: model(x)).get_concrete_function(declared)

    def with_gradient(x):
        x = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x)
            total = tf.reduce_sum(tf.sin(y))
        return y, tape.gradient(total, x)

    rows = random.normal(size=(2, *shape)).astype(np.float32)
    outputs, gradients = map(np.stack, zip(*map(with_gradient, rows)))
    assert np.abs(outputs[0] - outputs[1]).max() > 1e-3 * np.abs(outputs).max(), "it ignores its input"
    graph = with_named_outputs(convert_variables_to_constants_v2(function))
    compare(graph, {"model_input": rows}, each_way([outputs]) | {"gradient": [gradients]}, 2e-5)


def check_node(run, *arguments):
    # Unknown lengths keep TensorFlow from working anything out before its kernels run.
    specs = [tf.TensorSpec([None] * np.ndim(x), x.dtype, f"in{k}") for k, x in enumerate(arguments)]
    function = tf.function(lambda *xs: tf.nest.flatten(run(*xs)), autograph=False)
    graph = with_named_outputs(function.get_concrete_function(*specs))
    outputs = [np.stack([y, y]) for y in tf.nest.flatten(run(*map(tf.constant, arguments)))]
    feeds = {spec.name: np.stack([x, x]) for spec, x in zip(specs, arguments)}
    compare(graph, feeds, each_way(outputs), 1e-5)


def check_dlpack():
    export_row = ctypes.CDLL(str(programs / "libexport_row.so")).export_row
    export_row.restype = ctypes.c_void_p
    capsule = ctypes.pythonapi.PyCapsule_New
    capsule.restype = ctypes.py_object
    capsule.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
    for row in range(17):  # every alignment that a float can have
        x = tf.experimental.dlpack.from_dlpack(capsule(export_row(row), b"dltensor", None))
        np.testing.assert_array_equal(x + x, 2 * (3 * row + np.arange(3)))


cases = {make.__name__: partial(check_model, make) for make in MODELS}
cases |= {name: partial(check_node, *case) for name, case in NODES.items()}
cases["DLPack"] = check_dlpack
failures = 0
for name in sys.argv[2:] or cases:
    try:
        cases[name]()
        print(f"ok      {name}", flush=True)
    except (AssertionError, tf.errors.OpError) as error:
        failures += 1
        print(f"FAILED  {name}: {error}", flush=True)
print(f"{failures} differ from TensorFlow {tf.__version__} with Keras {keras.__version__}")
sys.exit(failures > 0)

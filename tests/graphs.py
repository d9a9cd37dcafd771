"""Builds small ONNX models, and checks nnkiln against a reference."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import nnkiln

BUILT_ENGINES = [pytest.param(name, marks=pytest.mark.toolchain) for name in ("c", "opencl")]


class Graph:
    """`g.Conv(x, w, strides=[2, 2])` adds a node. Arrays and lists become initialisers."""

    def __init__(self, opset=19, seed=0):
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers, self.outputs = [], [], [], []
        self.feed = {}

    def normal(self, *shape, scale=1.0):
        return np.asarray(scale * self.random.standard_normal(shape), np.float32)

    def input(self, *shape, value=None, declared=None, name=None):
        value = self.normal(*shape) if value is None else np.asarray(value)
        name = name or f"x{len(self.inputs)}"
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, declared or value.shape))
        self.feed[name] = value
        return name

    def constant(self, value, name=None):
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = name or f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)

        def add(*inputs, outputs=1, **attributes):
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            if isinstance(outputs, int):
                outputs = [f"{op_type}{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op_type, names, outputs, **attributes))
            return outputs[0] if len(outputs) == 1 else outputs

        return add

    def output(self, *names):
        self.outputs += names
        return self

    def graph(self):
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, outputs, self.initializers)

    def model(self):
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in sorted(domains)]
        return helper.make_model(self.graph(), opset_imports=opsets, ir_version=10)

    def bytes(self):
        return self.model().SerializeToString()

    def save(self, path):
        path.write_bytes(self.bytes())
        return path

    def session(self, **options):
        return nnkiln.InferenceSession(self.bytes(), **options)

    def run(self, **options):
        return self.session(**options).run(None, self.feed)

    def by_onnx(self):
        return ReferenceEvaluator(self.model()).run(None, self.feed)

    def by_ort(self):
        return run_ort(self.bytes(), self.feed)

    def instructions(self, **options):
        body = self.session(**options).bytecode().split("body:\n")[1]
        return [line.split()[1] for line in body.splitlines() if line.split()[0].isdigit()]

    def check(self, expected=None, **options):
        assert_close(self.run(**options), expected or self.by_ort(), self.outputs)
        return self


def run_ort(model, feed):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options).run(None, feed)


def assert_close(actual, expected, names=None, tolerance=2e-5):
    """Floats agree within `tolerance` of the largest finite value, and the rest exactly."""
    for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
        label = names[i] if names else f"output {i}"
        want = np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), label
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want, label)
            continue
        scale = np.abs(want[np.isfinite(want)]).max(initial=1e-30)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=label)


def small_network(seed=0, declared=None):
    """A convolution, a pool and a classifier, from input 'x' to output 'y'."""
    g = Graph(seed=seed)
    x = g.input(1, 3, 8, 8, name="x", declared=declared)
    x = g.Relu(g.Conv(x, g.normal(8, 3, 3, 3, scale=0.2), g.normal(8), pads=[1] * 4, name="stem"))
    x = g.Flatten(g.GlobalAveragePool(x))
    return g.output(g.Softmax(g.Gemm(x, g.normal(8, 5), g.normal(5)), outputs=["y"]))


def difference():
    """y = a - b on float32[2,3], which shows both the order and the layout of inputs."""
    g = Graph()
    return g.output(g.Sub(g.input(2, 3, name="a"), g.input(2, 3, name="b"), outputs=["y"]))


def save_with_external_data(g, path, location="weights.bin"):
    options = {"location": location, "size_threshold": 0}
    onnx.save(g.model(), path, save_as_external_data=True, **options)
    return path


def heavy_product():
    """Enough work to be shared between threads."""
    g = Graph()
    return g.output(g.MatMul(g.input(256, 256), g.normal(256, 256)))

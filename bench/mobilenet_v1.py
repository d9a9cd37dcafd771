"""MobileNetV1 1.0 for 224x224 images in float32, with seeded weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# The outputs and the stride of each separable block.
BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
BLOCKS += [(1024, 2), (1024, 1)]


def build() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def constant(value: object) -> str:
        name = f"constant{len(constants)}"
        constants.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def weights(*shape: int) -> list[str]:
        scale = np.sqrt(2 / np.prod(shape[1:]))
        return [constant(random.normal(0, scale, shape)), constant(random.normal(0, 0.1, shape[0]))]

    def add(op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{op}{len(nodes)}"]))
        nodes[-1].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        return str(nodes[-1].output[0])

    def conv(x: str, inputs: int, outputs: int, size: int, stride: int, group: int = 1) -> str:
        operands = weights(outputs, inputs // group, size, size)
        x = add("Conv", x, *operands, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        return add("Clip", x, constant(0), constant(6))

    x, channels = conv("image", 3, 32, 3, 2), 32
    for outputs, stride in BLOCKS:
        x = conv(x, channels, channels, 3, stride, group=channels)
        x, channels = conv(x, channels, outputs, 1, 1), outputs
    x = add("Flatten", add("GlobalAveragePool", x))
    x = add("Softmax", add("Gemm", x, *weights(1000, channels), transB=1))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "mobilenet_v1", [image], [scores], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

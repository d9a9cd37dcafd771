"""Train the demo's digit classifier, and write digits.onnx and sample.txt beside this script.

The data is the UCI "Optical Recognition of Handwritten Digits" set by E. Alpaydin and C. Kaynak
(CC BY 4.0), as scikit-learn ships it: 1,797 images of 8x8 pixels with values from 0 to 16.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits

Array = NDArray[Any]
Weights = dict[str, Array]

FILTERS = 32
FEATURES = FILTERS * 4 * 4
HELD_OUT = 297


def patches_of(images: Array) -> Array:
    padded = np.pad(images / 16, [(0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, (3, 3), axis=(1, 2)).reshape(-1, 8, 8, 9)


def forward(weights: Weights, patches: Array) -> tuple[Array, Array, Array]:
    """3x3 convolution, ReLU, 2x2 max pooling, a dense layer and softmax."""
    maps = np.maximum(patches @ weights["filters"] + weights["filter_bias"], 0)
    blocks = maps.reshape(-1, 4, 2, 4, 2, FILTERS)
    features = blocks.max(axis=(2, 4)).transpose(0, 3, 1, 2).reshape(-1, FEATURES)
    logits = features @ weights["dense"] + weights["dense_bias"]
    scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    return blocks, features, scores / scores.sum(axis=1, keepdims=True)


def gradients(weights: Weights, patches: Array, labels: Array) -> Weights:
    blocks, features, probabilities = forward(weights, patches)
    error = (probabilities - np.eye(10)[labels]) / len(labels)
    pooled = (error @ weights["dense"].T).reshape(-1, FILTERS, 4, 4).transpose(0, 2, 3, 1)
    winners = (blocks == blocks.max(axis=(2, 4), keepdims=True)) & (blocks > 0)
    maps = (winners * pooled[:, :, None, :, None]).reshape(-1, FILTERS)
    return {
        "filters": patches.reshape(-1, 9).T @ maps,
        "filter_bias": maps.sum(axis=0),
        "dense": features.T @ error,
        "dense_bias": error.sum(axis=0),
    }


def train(patches: Array, labels: Array, random: np.random.Generator) -> Weights:
    weights = {
        "filters": random.normal(0, 0.4, (9, FILTERS)),
        "filter_bias": np.zeros(FILTERS),
        "dense": random.normal(0, 0.04, (FEATURES, 10)),
        "dense_bias": np.zeros(10),
    }
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    for _ in range(40):
        for batch in np.array_split(random.permutation(len(labels)), 50):
            for name, gradient in gradients(weights, patches[batch], labels[batch]).items():
                velocity[name] = 0.9 * velocity[name] - 0.03 * gradient
                weights[name] += velocity[name]
    return weights


def to_onnx(weights: Weights) -> onnx.ModelProto:
    tensors = {**weights, "filters": weights["filters"].T.reshape(FILTERS, 1, 3, 3) / 16}
    nodes = [
        helper.make_node("Conv", ["pixels", "filters", "filter_bias"], ["conv"], pads=[1] * 4),
        helper.make_node("Relu", ["conv"], ["relu"]),
        helper.make_node("MaxPool", ["relu"], ["pool"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["pool"], ["features"]),
        helper.make_node("Gemm", ["features", "dense", "dense_bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [
            numpy_helper.from_array(value.astype(np.float32), name)
            for name, value in tensors.items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    random = np.random.default_rng(0)
    digits = load_digits()
    test, training = np.split(random.permutation(len(digits.target)), [HELD_OUT])
    weights = train(patches_of(digits.images[training]), digits.target[training], random)
    guesses = forward(weights, patches_of(digits.images[test]))[2].argmax(axis=1)
    print(f"{np.mean(guesses == digits.target[test]):.1%} right on {HELD_OUT} held-out digits")
    folder = Path(__file__).parent
    onnx.save(to_onnx(weights), folder / "digits.onnx")
    np.savetxt(folder / "sample.txt", digits.images[test[0]], fmt="%2d")
    print(f"sample.txt is a held-out {digits.target[test[0]]}")


if __name__ == "__main__":
    main()

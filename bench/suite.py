"""The benchmark's models and their inputs."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
MODELS = Path(os.environ.get("NNKILN_MODELS", ROOT / "build" / "models"))
EXPORTED = Path(os.environ.get("NNKILN_EXPORTED", ROOT / "build" / "exported"))

Feed = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Any other dynamic dimension is 1."""


def _exported(name: str, file: str) -> Entry:
    return Entry(name, EXPORTED / f"{file}.onnx")


EXPORTED_MODELS = [
    _exported("ResNet-18", "resnet18"),
    _exported("ResNet-50", "resnet50"),
    _exported("MobileNetV2", "mobilenet_v2"),
    _exported("MobileNetV3-small", "mobilenet_v3_small"),
    _exported("EfficientNet-B0", "efficientnet_b0"),
    _exported("ShuffleNetV2", "shufflenet_v2"),
    _exported("SqueezeNet 1.1", "squeezenet1_1"),
    _exported("ViT-S/16", "vit_small"),
    _exported("MiniLM-L6", "minilm"),
    _exported("ESPCN x3", "espcn"),
]

PUBLISHED_MODELS = [
    Entry("Basic Pitch", MODELS / "basic-pitch/nmp.onnx"),
    Entry("Magika", MODELS / "magika/magika_standard_v3_3.onnx"),
    Entry("YuNet", MODELS / "yunet/yunet_n_320_320.onnx"),
    Entry("PaddleOCR cls", MODELS / "ppocr-cls/cls.onnx", {"x": (1, 3, 48, 192)}),
    Entry("GTCRN", MODELS / "gtcrn/gtcrn.onnx"),
    Entry("DTLN", MODELS / "dtln/model_1.onnx"),
    Entry("Silero VAD", MODELS / "silero-vad/silero_vad_openvino_16k.onnx"),
    Entry("MNIST", MODELS / "mnist/mnist.onnx"),
    Entry("Iris MLP", MODELS / "winml/iris_mlp.onnx"),
]

SUITE = EXPORTED_MODELS + PUBLISHED_MODELS

OTHER_MODELS = [
    _exported("YOLOS-tiny, 320x320", "yolos"),
    _exported("FCOS on MobileNetV2, 416x416", "fcos"),
    _exported("FCN-ResNet-50, 224x224", "fcn"),
    _exported("HiFi-GAN, 100 frames", "hifigan"),
    _exported("EfficientFormer-L1", "efficientformer"),
    _exported("MnasNet, batch 8", "mnasnet"),
    _exported("HRNet-18, 256x192", "hrnet"),
    _exported("VoVNet-19, 211x277", "vovnet"),
]


def chosen(words: list[str], entries: list[Entry]) -> list[Entry]:
    """A word is part of a name, or an ONNX file. No words choose every entry."""
    named = [e for e in entries if not words or any(w.lower() in e.name.lower() for w in words)]
    return named + [Entry(Path(word).stem, Path(word)) for word in words if Path(word).is_file()]


def make_feed(entry: Entry, seed: int = 0) -> Feed:
    """Seeded inputs: normal floats, masks of ones, and other integers below 256."""
    graph = onnx.load(entry.path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(seed)
    feed: Feed = {}
    for port in graph.input:
        if port.name in constants:
            continue
        tensor = port.type.tensor_type
        shape = entry.shapes.get(port.name) or tuple(max(d.dim_value, 1) for d in tensor.shape.dim)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind == "f":
            feed[port.name] = random.standard_normal(shape).astype(dtype)
        elif "mask" in port.name:
            feed[port.name] = np.ones(shape, dtype)
        else:
            feed[port.name] = random.integers(0, 256, shape).astype(dtype)
    return feed

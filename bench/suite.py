"""The benchmark's models and their inputs."""

import os
from collections.abc import Iterator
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

QDQ_MODELS = [
    Entry(f"{entry.name}, QDQ", entry.path.with_stem(f"{entry.path.stem}_qdq"))
    for entry in EXPORTED_MODELS[:5]
]
INT8_MINILM = _exported("MiniLM-L6, dynamic int8", "minilm_int8")

INT8_MODELS = [
    *QDQ_MODELS,
    INT8_MINILM,
    Entry("Coral MobileNetV2", MODELS / "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite"),
    Entry("MLPerf keywords", MODELS / "mlperf-kws/kws_ref_model.tflite"),
    Entry("MLPerf wake words", MODELS / "mlperf-vww/vww_96_int8.tflite"),
    Entry("MLPerf ResNet-8", MODELS / "mlperf-resnet/pretrainedResnet_quant.tflite"),
    Entry("MLPerf anomalies", MODELS / "mlperf-ad/ad01_int8.tflite"),
    Entry("Micro speech", MODELS / "tflm-micro-speech/micro_speech_quantized.tflite"),
]

MEDIAPIPE_MODELS = [
    Entry("Face detection", MODELS / "mediapipe/face_detection_short_range.tflite"),
    Entry("Face landmarks", MODELS / "mediapipe/face_landmark.tflite"),
    Entry("Selfie segmentation", MODELS / "mediapipe/selfie_segmentation.tflite"),
]


def chosen(words: list[str], entries: list[Entry]) -> list[Entry]:
    """A word is part of a name, or a model's file. No words choose every entry."""
    named = [e for e in entries if not words or any(w.lower() in e.name.lower() for w in words)]
    return named + [Entry(Path(word).stem, Path(word)) for word in words if Path(word).is_file()]


def _inputs(path: Path) -> Iterator[tuple[str, list[int], np.dtype[Any]]]:
    """A dynamic size is 0."""
    if path.suffix == ".tflite":
        import nnkiln  # the linters and the download script come here without it

        for arg in nnkiln.InferenceSession(path).get_inputs():
            element = getattr(onnx.TensorProto, arg.type[len("tensor(") : -1].upper())
            sizes = [size if isinstance(size, int) else 0 for size in arg.shape]
            yield arg.name, sizes, onnx.helper.tensor_dtype_to_np_dtype(element)
        return
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    for port in graph.input:
        tensor = port.type.tensor_type
        if port.name not in constants:
            sizes = [dim.dim_value for dim in tensor.shape.dim]
            yield port.name, sizes, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)


def make_feed(entry: Entry, seed: int = 0) -> Feed:
    """Seeded inputs: normal floats, masks of ones, and other integers below 256."""
    random = np.random.default_rng(seed)
    feed: Feed = {}
    for name, sizes, dtype in _inputs(entry.path):
        shape = entry.shapes.get(name) or tuple(max(size, 1) for size in sizes)
        if dtype.kind == "f":
            feed[name] = random.standard_normal(shape).astype(dtype)
        elif "mask" in name:
            feed[name] = np.ones(shape, dtype)
        else:
            feed[name] = random.integers(0, 256, shape).astype(dtype)
    return feed

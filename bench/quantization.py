"""Compare the accuracy of nnkiln's quantiser with that of ONNX Runtime's.

Both calibrate on the same 100 photographs, and are tested on the rest against the float model.
ONNX Runtime gets each of its settings in turn, and its best result on the test set counts.
"""

import argparse
import contextlib
import itertools
import json
import logging
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image, ImageOps

import nnkiln
from suite import EXPORTED, MODELS, Feed

Array = NDArray[Any]
CALIBRATION_SAMPLES = 100
MINILM = EXPORTED / "minilm_dynamic.onnx"
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Classifier:
    path: Path
    height: int
    width: int
    normalization: tuple[tuple[float, ...], tuple[float, ...]]


CLASSIFIERS = {
    "resnet18": Classifier(EXPORTED / "resnet18.onnx", 224, 224, IMAGENET),
    "resnet50": Classifier(EXPORTED / "resnet50.onnx", 224, 224, IMAGENET),
    "ppocr-cls": Classifier(MODELS / "ppocr-cls/cls.onnx", 48, 192, ((0.5,), (0.5,))),
}


@dataclass(frozen=True)
class Score:
    error: float
    """The norm of the difference from the float outputs, over the norm of those."""
    agreement: float

    def __str__(self) -> str:
        return f"error {self.error:.4f}, agreement {self.agreement:.1%}"


def split(items: list[Any], seed: int) -> tuple[list[Any], list[Any]]:
    order = np.random.default_rng(seed).permutation(len(items))
    shuffled = [items[i] for i in order]
    return shuffled[:CALIBRATION_SAMPLES], shuffled[CALIBRATION_SAMPLES:]


def photographs(model: Classifier) -> list[Array]:
    def load(path: Path) -> Array:
        image = ImageOps.fit(Image.open(path).convert("RGB"), (model.width, model.height))
        mean, std = model.normalization
        values: Array = (np.asarray(image) / 255 - mean) / std
        return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)

    return [load(path) for path in sorted((MODELS / "clothing").glob("*/*.jpg"))]


def outputs_of(session: Any, images: list[Array]) -> Array:
    return np.concatenate([session.run(None, {"x": image})[0] for image in images])


def score(actual: Array, expected: Array) -> Score:
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    return Score(float(error), float(np.mean(actual.argmax(1) == expected.argmax(1))))


def ort_session(path: Path) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return ort.InferenceSession(path, options)


class Reader:
    """ONNX Runtime's CalibrationDataReader, read in parts so that its memory stays bounded."""

    def __init__(self, images: list[Array]) -> None:
        self._images = images
        self.set_range(0, len(images))

    def __len__(self) -> int:
        return len(self._images)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._rest = iter(self._images[start_index:end_index])

    def get_next(self) -> dict[str, Array] | None:
        return next(({"x": image} for image in self._rest), None)


def ort_settings() -> Iterator[tuple[str, dict[str, Any]]]:
    methods = quantization.CalibrationMethod
    ranges: dict[str, tuple[Any, dict[str, Any]]] = {
        "min-max": (methods.MinMax, {}),
        "averaged min-max": (methods.MinMax, {"CalibMovingAverage": True}),
        "entropy": (methods.Entropy, {}),
    }
    for share in 99.9, 99.99, 99.999:
        ranges[f"percentile {share}"] = (methods.Percentile, {"CalibPercentile": share})
    for name, (method, extra) in ranges.items():
        extra_options = {"CalibStridedMinMax": 10, **extra}
        yield name, {"calibrate_method": method, "extra_options": extra_options}


def ort_prepare(source: Path, prepared: Path) -> None:
    model = onnx.load(source)
    if model.opset_import[0].version < 13:  # the first with a scale for each channel
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, prepared)
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)


def ort_quantize(prepared: Path, quantized: Path, images: list[Array], **setting: Any) -> None:
    """Weights are int8 for each channel. Activations are uint8 with a zero point."""
    with contextlib.redirect_stdout(None):
        quantization.quantize_static(
            prepared,
            quantized,
            Reader(images),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            **setting,
        )


def ort_models(source: Path, images: list[Array], folder: Path) -> Iterator[tuple[str, Path]]:
    prepared, quantized = folder / "prepared.onnx", folder / "quantized.onnx"
    ort_prepare(source, prepared)
    operators = {"all operators": None, "Conv, Gemm and MatMul": ["Conv", "Gemm", "MatMul"]}
    for (name, setting), scope in itertools.product(ort_settings(), operators):
        ort_quantize(prepared, quantized, images, op_types_to_quantize=operators[scope], **setting)
        yield f"{name}, {scope}", quantized


def ort_scores(model: Classifier, seed: int = 0) -> dict[str, Score]:
    calibration, test = split(photographs(model), seed)
    expected = outputs_of(ort_session(model.path), test)
    with tempfile.TemporaryDirectory() as folder:
        return {
            setting: score(outputs_of(ort_session(path), test), expected)
            for setting, path in ort_models(model.path, calibration, Path(folder))
        }


def own_score(model: Classifier, seed: int = 0, **options: Any) -> Score:
    calibration, test = split(photographs(model), seed)
    start = time.process_time()
    scheme = nnkiln.quantize(model.path, calibration, **options)
    kept = [layer.name for layer in scheme.layers if layer.weights == "float32"]
    print(f"  {time.process_time() - start:.0f} s of CPU, {len(scheme.text)} bytes, float: {kept}")
    session = nnkiln.InferenceSession(model.path, quant=scheme)
    return score(outputs_of(session, test), outputs_of(ort_session(model.path), test))


def compare_classifier(
    model: Classifier, seed: int, options: dict[str, Any], with_peer: bool
) -> None:
    ours = own_score(model, seed, **options)
    print(f"  nnkiln: {ours}", flush=True)
    if with_peer:
        peer = ort_scores(model, seed)
        setting = min(peer, key=lambda name: peer[name].error)
        print(f"  ONNX Runtime's least error: {peer[setting]} ({setting})")
        print(f"  its best agreement: {max(result.agreement for result in peer.values()):.1%}")
        print(f"  ratio of errors: {ours.error / peer[setting].error:.2f}", flush=True)


def sentences() -> list[Feed]:
    """Prose from the manual that comes with Python, as MiniLM's inputs."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-zA-Z ,;-]{30,300}\.", text)))
    rows = [np.array([tokenizer.encode(sentence).ids]) for sentence in found]
    return [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in rows
    ]


def cosines(session: Any, reference: Any, feeds: list[Feed]) -> Array:
    """Between sentence embeddings, which are the means over the tokens."""
    a, b = (
        np.stack([each.run(None, feed)[0][0].mean(0) for feed in feeds])
        for each in (session, reference)
    )
    return np.asarray((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def minilm_cosines(seed: int = 0, **options: Any) -> Array:
    calibration, test = split(sentences(), seed)
    session = nnkiln.InferenceSession(MINILM, quant=nnkiln.quantize(MINILM, calibration, **options))
    return cosines(session, ort_session(MINILM), test)


def main() -> None:
    names = [*CLASSIFIERS, "minilm"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, action="append")
    parser.add_argument("--no-peer", action="store_true", help="leave out ONNX Runtime's quantiser")
    parser.add_argument("--options", type=json.loads, default={}, help="for nnkiln, as JSON")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.only or names:
        print(name)
        if name in CLASSIFIERS:
            compare_classifier(
                CLASSIFIERS[name], arguments.seed, arguments.options, not arguments.no_peer
            )
        else:
            values = minilm_cosines(arguments.seed, **arguments.options)
            print(f"  {len(values)} cosines: mean {values.mean():.4f}, least {values.min():.4f}")


if __name__ == "__main__":
    main()

"""Quantise exported models with ONNX Runtime's quantiser, for the int8 benchmark."""

import logging

from onnxruntime.quantization import QuantType, quantize_dynamic

from quantization import CLASSIFIERS, ort_quantize, photographs, split
from suite import EXPORTED, INT8_MINILM, QDQ_MODELS


def main() -> None:
    logging.disable(logging.WARNING)
    for entry in QDQ_MODELS:
        if not entry.path.exists():
            images, _ = split(photographs(CLASSIFIERS["resnet18"]), seed=0)
            # Preparing the model would split HardSwish in two, which slows the peers.
            source = entry.path.with_stem(entry.path.stem.removesuffix("_qdq"))
            ort_quantize(source, entry.path, images)
    if not INT8_MINILM.path.exists():
        quantize_dynamic(EXPORTED / "minilm.onnx", INT8_MINILM.path, weight_type=QuantType.QInt8)


if __name__ == "__main__":
    main()

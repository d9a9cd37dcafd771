"""Export the trained Hugging Face models that the slow tests run, all with dynamic shapes."""

import argparse
import json
import shutil
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

Axes = dict[str, dict[int, str]]


def export(
    model: torch.nn.Module,
    forward: Callable[..., Any],
    example: dict[str, torch.Tensor],
    outputs: list[str],
    axes: Axes,
    path: Path,
) -> None:
    wrapper = torch.nn.Module()
    wrapper.model, wrapper.forward = model, forward
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        wrapper.eval(),
        tuple(example.values()),
        partial,
        input_names=list(example),
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    partial.rename(path)


def save_vocabulary(name: str, path: Path) -> None:
    vocabulary = transformers.AutoTokenizer.from_pretrained(name).get_vocab()
    path.with_suffix(".json").write_text(json.dumps(vocabulary))


def minilm(path: Path, _: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def detr(path: Path, _: Path) -> None:
    name = "facebook/detr-resnet-50"
    model = transformers.AutoModelForObjectDetection.from_pretrained(
        name, attn_implementation="eager"
    )

    def detect(pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        result = model(pixel_values=pixels)
        return result.logits, result.pred_boxes

    example = {"pixels": torch.randn(1, 3, 256, 320)}
    export(model, detect, example, ["logits", "boxes"], {"pixels": {2: "height", 3: "width"}}, path)


def distilgpt2(path: Path, _: Path) -> None:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
    parts = [
        f"{layer}.{kind}" for layer in range(model.config.n_layer) for kind in ("key", "value")
    ]

    def step(ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(model.config.n_layer):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(input_ids=ids, past_key_values=cache, use_cache=True).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    example = {"ids": torch.ones(1, 3, dtype=torch.int64)}
    example |= {f"past.{part}": torch.randn(1, 12, 5, 64) for part in parts}
    axes = {"ids": {1: "new"}} | {f"past.{part}": {2: "past"} for part in parts}
    save_vocabulary(name, path)
    export(model, step, example, ["logits", *(f"present.{part}" for part in parts)], axes, path)


def whisper(path: Path, speech: Path) -> None:
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(
        name, attn_implementation="eager"
    )
    with wave.open(str(speech)) as recording:
        samples = np.frombuffer(recording.readframes(10 * 16000), np.int16) / 32768
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    np.save(path.with_suffix(".npy"), features.numpy())
    save_vocabulary(name, path)

    def encode(features: torch.Tensor) -> torch.Tensor:
        return model.model.encoder(features).last_hidden_state

    def decode(ids: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        mask = torch.ones_like(ids)
        decoded = model.model.decoder(ids, mask, encoder_hidden_states=audio, use_cache=False)
        return model.proj_out(decoded.last_hidden_state[:, -1])

    export(model, encode, {"features": features}, ["audio"], {}, path.with_stem("whisper_encoder"))
    example = {"ids": torch.ones(1, 4, dtype=torch.int64), "audio": encode(features)}
    export(model, decode, example, ["logits"], {"ids": {1: "length"}}, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a 16 kHz mono WAV file")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    files = {"minilm_dynamic": minilm, "distilgpt2": distilgpt2, "whisper": whisper, "detr": detr}
    for name, write in files.items():
        path = arguments.output / f"{name}.onnx"
        if not path.exists():
            write(path, arguments.speech)
            print("exported", path)


if __name__ == "__main__":
    main()

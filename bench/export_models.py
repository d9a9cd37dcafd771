"""Export the PyTorch models of the benchmarks to ONNX.

Trained weights come from Hugging Face where it has them. The other models get seeded weights,
with batch-norm statistics from real photographs so that activations keep a realistic range.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers
from PIL import Image

Example = dict[str, torch.Tensor]
Export = tuple[torch.nn.Module, Example]


def photo_batch(folder: Path) -> torch.Tensor:
    images = [Image.open(p).convert("RGB").resize((224, 224)) for p in sorted(folder.glob("*.png"))]
    pixels = (
        torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2)
        / 255
    )
    return (pixels - 0.45) / 0.225


def seeded(model: torch.nn.Module, photos: torch.Tensor) -> Export:
    # The exporter shares equal tensors, which would hinder the peers' fusions.
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            spread = 0.1 if name.endswith("bias") else 0.05
            parameter.add_(spread * torch.randn_like(parameter))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(photos)
    return model, {"x": photos[:1]}


def espcn(photos: torch.Tensor) -> Export:
    nn = torch.nn
    layers = [nn.Conv2d(1, 64, 5, padding=2), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()]
    layers += [nn.Conv2d(64, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 9, 3, padding=1)]
    return seeded(nn.Sequential(*layers, nn.PixelShuffle(3)), photos[:, :1])


def minilm() -> Export:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    encoder = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")

    def encode(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return encoder(input_ids=ids, attention_mask=mask).last_hidden_state

    ids = torch.randint(1000, 20000, (1, 128))
    return around(encoder, encode), {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def around(inner: torch.nn.Module, forward: Callable[..., torch.Tensor]) -> torch.nn.Module:
    wrapper = torch.nn.Module()
    wrapper.inner, wrapper.forward = inner, forward
    return wrapper


def resized(
    model: torch.nn.Module, photos: torch.Tensor, height: int, width: int, batch: int = 1
) -> Export:
    images = torch.nn.functional.interpolate(photos.repeat(batch, 1, 1, 1), (height, width))
    return seeded(model, images)[0], {"x": images[:batch]}


def yolos() -> torch.nn.Module:
    config = transformers.YolosConfig(
        hidden_size=192,
        num_attention_heads=3,
        intermediate_size=768,
        image_size=[320, 320],
        attn_implementation="eager",
    )
    net = transformers.YolosForObjectDetection(config)
    return around(net, lambda x: net(x).pred_boxes)


def fcn() -> torch.nn.Module:
    net = torchvision.models.segmentation.fcn_resnet50(weights_backbone=None)
    return around(net, lambda x: net(x)["out"])


def fcos() -> torch.nn.Module:
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.mobilenet_backbone(
        backbone_name="mobilenet_v2", weights=None, fpn=True, norm_layer=torch.nn.BatchNorm2d
    )
    head = detection.fcos.FCOSHead(backbone.out_channels, 1, 20)
    return around(
        torch.nn.ModuleList([backbone, head]),
        lambda x: torch.cat(list(head(list(backbone(x).values())).values()), 2),
    )


def vocoder() -> Export:
    net = transformers.SpeechT5HifiGan(
        transformers.SpeechT5HifiGanConfig(upsample_initial_channel=128, initializer_range=0.05)
    )
    return seeded(net, torch.randn(1, 100, 80))


def other_exporters(photos: torch.Tensor) -> dict[str, Callable[[], Export]]:
    """Models that no kernel was tuned on."""
    create = timm.create_model
    return {
        "yolos": lambda: resized(yolos(), photos, 320, 320),
        "fcos": lambda: resized(fcos(), photos, 416, 416),
        "fcn": lambda: resized(fcn(), photos, 224, 224),
        "hifigan": vocoder,
        "efficientformer": lambda: resized(create("efficientformer_l1"), photos, 224, 224),
        "mnasnet": lambda: resized(torchvision.models.mnasnet1_0(), photos, 160, 160, 8),
        "hrnet": lambda: resized(create("hrnet_w18_small"), photos, 256, 192),
        "vovnet": lambda: resized(create("ese_vovnet19b_dw"), photos, 211, 277),
    }


def exporters(photos: torch.Tensor) -> dict[str, Callable[[], Export]]:
    vision = torchvision.models
    image = {"x": photos[:1]}
    return {
        "resnet18": lambda: (timm.create_model("resnet18.a1_in1k", pretrained=True), image),
        "resnet50": lambda: (timm.create_model("resnet50.a1_in1k", pretrained=True), image),
        "mobilenet_v2": lambda: seeded(vision.mobilenet_v2(), photos),
        "mobilenet_v3_small": lambda: seeded(vision.mobilenet_v3_small(), photos),
        "efficientnet_b0": lambda: seeded(vision.efficientnet_b0(), photos),
        "shufflenet_v2": lambda: seeded(vision.shufflenet_v2_x1_0(), photos),
        "squeezenet1_1": lambda: seeded(vision.squeezenet1_1(), photos),
        "vit_small": lambda: seeded(timm.create_model("vit_small_patch16_224"), photos),
        "minilm": minilm,
        "espcn": lambda: espcn(photos),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of PNG photographs")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    photos = photo_batch(arguments.photos)
    for name, build in (exporters(photos) | other_exporters(photos)).items():
        path = arguments.output / f"{name}.onnx"
        if path.exists():
            continue
        torch.manual_seed(0)
        model, example = build()
        partial = path.with_suffix(".partial")
        torch.onnx.export(
            model.eval(),
            tuple(example.values()),
            partial,
            input_names=list(example),
            output_names=["y"],
            opset_version=17,
            dynamo=False,
        )
        partial.rename(path)
        print("exported", path)


if __name__ == "__main__":
    main()

"""`nnkiln quantize`, and the forms that its samples take."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import nnkiln
from graphs import Graph, small_network
from tools import BUILD, cli, execute

RANDOM = np.random.default_rng(0)
ARRAYS = RANDOM.standard_normal((6, 3, 8, 8)).astype("f")


@pytest.fixture
def model(tmp_path):
    return small_network().save(tmp_path / "model.onnx")


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def run_quantize(model, data, *options, status=0):
    path = model.with_name("scheme.json")
    return cli("quantize", model, "--data", data, "-o", path, *options, status=status)


def scheme_from(model, data, *options):
    run_quantize(model, data, *options)
    return model.with_name("scheme.json").read_text()


def test_every_form_of_the_same_samples_gives_the_same_scheme(model, data, tmp_path):
    expected = nnkiln.quantize(model, (x[None] for x in ARRAYS)).text
    (data / "deep").mkdir()
    for i, x in enumerate(ARRAYS[:3]):
        np.save(data / f"{i}.npy", [x, x[None], np.asfortranarray(x.astype(">f8"))][i])
    np.savez(data / "deep/rest.npz", x=ARRAYS[3:], notes=[1])
    (data / ".hidden.npy").write_text("no array")
    (data / "README").write_text("no array")
    np.save(tmp_path / "all.npy", np.asfortranarray(ARRAYS[:, None]))
    np.savez_compressed(tmp_path / "all.npz", ARRAYS)
    for path in data, tmp_path / "all.npy", tmp_path / "all.npz":
        assert scheme_from(model, path) == expected
    for form in data, ARRAYS, {"x": ARRAYS}, [{"x": x} for x in ARRAYS], [(x,) for x in ARRAYS]:
        assert nnkiln.quantize(model, form).text == expected
    assert scheme_from(model, data, "--samples", 3) == nnkiln.quantize(model, ARRAYS[::2]).text


def test_several_inputs_take_their_arrays_by_name(tmp_path):
    g = Graph()
    x = g.Mul(g.input(2, 4, name="a"), g.input(name="gain"))
    model = g.output(g.MatMul(x, g.normal(4, 4))).save(tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", gain=3, a=np.ones((10, 4)))
    result = run_quantize(model, tmp_path / "data.npz", "--ranges", "min-max", "--no-equalization")
    assert "on the 5 samples" in result.stdout
    (entry,) = json.loads((tmp_path / "scheme.json").read_text())["activations"].values()
    assert entry == {"type": "uint8", "min": 0, "max": 3}
    np.savez(tmp_path / "data.npz", gain=[1, 2], a=np.ones((10, 4)))
    assert "5 samples, and another 2" in run_quantize(model, tmp_path / "data.npz", status=1).stderr
    np.savez(tmp_path / "data.npz", a=np.ones((10, 4)))
    assert (
        "no array for input 'gain'" in run_quantize(model, tmp_path / "data.npz", status=1).stderr
    )


def pixels_seen(folder, shape, options="", dtype="f"):
    """What a model gets from the folder's one image."""
    g, scratch = Graph(), folder.parent
    g.output(g.Cast(g.input(value=np.zeros(shape, dtype)), to=1, outputs=["y"]))
    cli("run", g.save(scratch / "m.onnx"), *folder.iterdir(), *options.split(), "-o", scratch)
    return np.load(scratch / "y.npy")


def picture(width=4, height=2, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1"))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *(("a.png", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *(("a.bmp", mode, {}) for mode in ("RGB", "L", "P")),
        ("a.JPG", "RGB", {}),
        ("a.jpeg", "L", {"progressive": True}),
        ("really_png.jpg", "RGB", {"format": "png"}),
    ],
)
def test_images_decode_as_in_pillow(data, name, mode, options):
    image = picture().convert(mode)
    if "A" in mode:
        image.putalpha(100)
    image.save(data / name, **options)
    expected = np.asarray(Image.open(data / name).convert("RGB"))[None]
    np.testing.assert_allclose(pixels_seen(data, (1, 2, 4, 3), "--scale 1"), expected, atol=1.01)


def test_stray_bytes_in_a_jpeg_do_no_harm(data):
    picture().save(path := data / "a.jpg")
    clean = pixels_seen(data, (1, 3, 2, 4))
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"stray\xff\xdb", 1))
    np.testing.assert_array_equal(pixels_seen(data, (1, 3, 2, 4)), clean)


def test_a_cmyk_jpeg_is_refused(model, data):
    picture().convert("CMYK").save(data / "a.jpg")
    assert "color conversion" in cli("run", model, data / "a.jpg", status=1).stderr


def test_sixteen_bits_scale_to_eight(data):
    grey = np.arange(0, 256, 32).reshape(2, 4)
    Image.fromarray((grey * 257).astype("u2")).save(data / "a.png")
    np.testing.assert_allclose(pixels_seen(data, (1, 1, 2, 4))[0, 0], grey / 255, atol=1e-5)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_upright(data, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture().save(data / "a.jpg", exif=exif, quality=100, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(data / "a.jpg")))
    np.testing.assert_allclose(pixels_seen(data, expected.shape, "--scale 1"), expected, atol=1.01)


def test_images_are_resized_and_normalised(data):
    image = picture(24, 8)
    image.save(data / "a.png")

    def shrunk(source):
        return np.asarray(source.resize((4, 2), Image.Resampling.BILINEAR), "f")

    cropped, shape = shrunk(image.crop((4, 0, 20, 8))), (1, 3, 2, 4)
    imagenet = (cropped / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for options, dtype, expected, step in [
        ("", "f", imagenet, 0.02),
        ("--resize stretch --mean 0.5 --std 0.5", "f", shrunk(image) / 127.5 - 1, 0.01),
        ("--bgr --scale 1 --mean 1,20,40", "f", cropped[..., ::-1] - (1, 20, 40), 1),
        ("", "u1", cropped, 1),
        ("", "i1", cropped - 128, 1),
    ]:
        seen = pixels_seen(data, shape, options, dtype)[0].transpose(1, 2, 0)
        np.testing.assert_allclose(seen, expected, atol=step)
    grey = cropped @ [0.299, 0.587, 0.114] / 255
    np.testing.assert_allclose(pixels_seen(data, (2, 2, 4, 1))[..., 0], [grey, grey], atol=0.005)


def test_calibration_reads_images_as_run_does(model, data):
    picture(20, 12).save(data / "a.png")
    seen = pixels_seen(data, (1, 3, 8, 8), "--mean 0.5")
    assert scheme_from(model, data, "--mean", 0.5) == nnkiln.quantize(model, [seen]).text


def test_the_command_takes_the_same_options_as_python(tmp_path, data):
    model = small_network(declared=["n", 3, "h", "w"]).save(tmp_path / "model.onnx")
    for i in range(3):
        picture(9 + i, 12, i).save(data / f"{i}.png")
    for words, keywords in [
        ("--scale 1/128 --mean 1,2,3 --std 2", {"scale": 1 / 128, "mean": (1, 2, 3), "std": 2}),
        (
            "--bgr --resize stretch --dim h=5 --dim w=5",
            {"bgr": 1, "resize": "stretch", "dims": {"h": 5, "w": 5}},
        ),
        (
            "--weights int4 --block 2 --no-compensation",
            {"weights": "int4", "block": 2, "compensate": 0},
        ),
        ("--activations int16 --no-equalization", {"activations": "int16", "equalize": 0}),
        (
            "--ranges kl --no-bias-correction --dim h=6",
            {"ranges": "kl", "correct_bias": 0, "dims": {"h": 6}},
        ),
        (
            "--percentile 90 --no-float-layers",
            {"ranges": "percentile", "percentile": 90, "float_layers": 0},
        ),
    ]:
        assert (
            scheme_from(model, data, *words.split())
            == nnkiln.quantize(model, data, **keywords).text
        )


def test_labels_come_from_subfolders_or_a_file(model, data, tmp_path):
    session = nnkiln.InferenceSession(model)
    top = [int(session.run(None, {"x": x[None]})[0].argmax()) for x in ARRAYS]
    names = [f"{name}/sample {i}.npy" for i, name in enumerate("aabcde")]
    for name, x in zip(names, ARRAYS, strict=True):
        (data / name).parent.mkdir(exist_ok=True)
        np.save(data / name, x)

    def float_accuracy(*options):
        return json.loads(run_quantize(model, data, "--json", *options).stdout)["float_accuracy"]

    assert float_accuracy() is None
    assert float_accuracy("--accuracy", 0.01) == np.mean(np.equal(top, [0, 0, 1, 2, 3, 4])) > 0
    labels, path = [*top[:3], *((x + 1) % 5 for x in top[3:])], tmp_path / "labels"
    named = [f'"{name}", {label:.1e}' for name, label in zip(names, labels, strict=True)]
    for text in "\n".join(map(str, labels)), "\ufeff" + "\r\n".join(named[::-1]) + "\r\n\r\n":
        path.write_bytes(text.encode())
        assert float_accuracy("--labels", path) == 0.5
    for text, message in ("\n".join(named[1:]), "no label for"), ("cat", "'cat' does not end in"):
        path.write_text(text)
        assert message in run_quantize(model, data, "--labels", path, status=1).stderr
    (data / "e").rename(data / ".e")
    assert (
        "4 subfolders are not all" in run_quantize(model, data, "--accuracy", 0.1, status=1).stderr
    )
    for name, number in zip("abcd", (top[0], 10, 11, 12), strict=True):
        (data / name).rename(data / (str(number) if name == "a" else f".{name}"))
    assert float_accuracy("--accuracy", 0.1) == np.mean(np.equal(top[:2], top[0]))


def test_every_command_applies_a_scheme(model, data, tmp_path):
    np.save(data / "all.npy", ARRAYS)
    np.save(x := tmp_path / "x.npy", ARRAYS[:1])
    report = json.loads(run_quantize(model, data, "--json").stdout)
    assert report["samples"] == 6 and [x["weights"] for x in report["layers"]] == ["int8"] * 2
    assert report["layers"][0]["name"] in run_quantize(model, data).stdout.splitlines()[1]
    quant = "--quant", tmp_path / "scheme.json"
    cli("compile", model, *quant, "-o", module := tmp_path / "model.nnk")
    assert cli("run", model, x, *quant).stdout == cli("run", module, x).stdout
    assert cli("run", model, x).stdout != cli("run", module, x).stdout
    assert "uint8" in cli("inspect", model, *quant, "--graph").stdout
    cli("bench", model, *quant, "--runs", 1)
    assert "2 layers compared" in cli("verify", model, x, *quant).stdout
    assert "source model" in cli("run", module, x, *quant, status=2).stderr
    assert "source model" in run_quantize(module, data, status=2).stderr
    other = small_network(seed=1).save(tmp_path / "other.onnx")
    assert "made for another model" in cli("run", other, x, *quant, status=1).stderr


def test_bad_data_is_named_and_leaves_the_old_scheme(model, data, tmp_path):
    np.save(tmp_path / "good.npy", ARRAYS)
    before = scheme_from(model, tmp_path / "good.npy")

    def refusal(path=data):
        return run_quantize(model, path, status=1).stderr

    assert f"the folder '{data}' is empty" in refusal()
    assert "No such file" in refusal(data / "missing")
    (data / "a.webp").touch()
    assert "holds no .png, .jpg" in refusal()
    for name in "a.png", "a.jpg", "a.bmp":
        picture(64, 64).save(path := data / name)
        whole = path.read_bytes()
        for damaged in whole[: len(whole) // 2], whole[:20], b"text", b"":
            path.write_bytes(damaged)
            assert f"{path}: the image cannot be read: " in refusal()
        path.unlink()
    np.save(data / "a.npy", ARRAYS.transpose(0, 2, 3, 1))
    assert "a.npy: an array of shape [6,8,8,3] holds no samples for input 'x'" in refusal()
    assert (tmp_path / "scheme.json").read_text() == before
    assert not list(tmp_path.glob("*.partial"))
    result = cli("quantize", model, "--data", tmp_path / "good.npy", "-o", model, status=1)
    assert "is not a scheme, so it is left alone" in result.stderr
    assert "--data" in cli("quantize", model, "-o", tmp_path / "a.json", status=2).stderr
    with pytest.raises(nnkiln.Error, match="no samples"):
        nnkiln.quantize(model, iter([]))


def test_only_a_terminal_gets_a_progress_bar(model, data):
    np.save(data / "all.npy", ARRAYS)
    assert run_quantize(model, data).stderr == ""
    reader, writer = pty.openpty()
    command = [BUILD / "nnkiln", "quantize", model, "--data", data, "-o", data / "scheme.json"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=writer, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader), os.close(writer)
    assert "calibrating" in shown and "[###############               ] 3/6" in shown


PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.toolchain  # the sanitizer holds on to freed memory
@pytest.mark.parametrize("form", ["npy", "npz", "png"])
def test_memory_does_not_grow_with_the_samples(tmp_path, data, form):
    model = small_network(declared=[1, 3, 96, 96]).save(tmp_path / "model.onnx")

    def peak_kilobytes(count):
        if form == "png":
            for i in range(count):
                Image.new("RGB", (96, 96), i).save(data / f"{i}.png")
        else:
            save = np.save if form == "npy" else np.savez_compressed
            save(data / f"all.{form}", np.ones((count, 3, 96, 96), "f"))
        command = BUILD / "nnkiln", "quantize", model, "--data", data, "-o", tmp_path / "s.json"
        return int(execute(sys.executable, "-S", "-c", PEAK, *command))

    few = peak_kilobytes(70)
    assert peak_kilobytes(270) < few + 4000  # the samples are 22,000 more


def test_python_writes_the_scheme_only_when_it_succeeds(model, tmp_path):
    path = tmp_path / "scheme.json"
    assert nnkiln.quantize(model, ARRAYS, path).text == (before := path.read_text())
    with pytest.raises(nnkiln.Error, match=r"^sample 0+1\.npz: an array of shape \[2\]"):
        nnkiln.quantize(model, [ARRAYS[0], np.zeros(2)], path)
    assert path.read_text() == before

"""Generated C builds anywhere, and keeps to itself."""

import re

import numpy as np
import pytest

import nnkiln
import tools
from graphs import Graph, assert_close, difference, heavy_product, small_network

pytestmark = pytest.mark.toolchain


def emit(g, tmp_path, **options):
    return nnkiln.compile(g.bytes(), tmp_path / "generated code", **options).path


def check_program(g, folder, emulator=(), **options):
    expected = g.by_ort()
    program = tools.build_program(folder, g.feed, expected, **options)
    assert_close(tools.run_program(program, g.feed, expected, emulator), expected)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return emit(small_network(), tmp_path_factory.mktemp("library"), name="kws", threads=2)


@pytest.fixture(scope="module")
def objects(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    tools.execute(tools.need("cc"), "-O2", "-c", *library.glob("*.c"), cwd=folder)
    return sorted(folder.glob("*.o"))


def symbols(objects, *options):
    listing = tools.execute(tools.need("nm"), "-A", *options, *objects).decode()
    return {line.split()[-1] for line in listing.splitlines()}


def test_external_symbols_start_with_the_name(objects):
    defined = symbols(objects, "--extern-only", "--defined-only")
    assert {"kws_init", "kws_run", "kws_set_parallel_for", "kws_start_threads"} <= defined
    assert [name for name in defined if not name.startswith("kws_")] == []


def test_nothing_allocates_prints_or_exits(objects):
    pattern = re.compile("alloc|memalign|free|mmap|brk|printf|puts|exit|abort")
    assert [name for name in symbols(objects, "--undefined-only") if pattern.search(name)] == []


def test_only_the_optional_file_needs_threads(objects):
    required = [path for path in objects if path.name != "kws_threads.o"]
    assert not any("pthread" in name for name in symbols(required))


def test_no_writable_static_data(objects):
    listing = tools.execute(tools.need("size"), "-A", *objects).decode()
    sections = re.findall(r"^(\.t?(?:data|bss)\S*)\s+(\d+)", listing, re.MULTILINE)
    assert sections
    assert [name for name, size in sections if int(size) and ".rel.ro" not in name] == []


@pytest.mark.parametrize(
    ("compiler", "flags"), [("clang", "-O2"), ("clang", "-O0 -std=c11"), ("gcc", "-O0 -std=c11")]
)
def test_no_warnings(library, compiler, flags, tmp_path):
    """The tests that build programs cover gcc -O2."""
    command = [tools.need(compiler), *tools.STRICT, *flags.split(), "-c", *library.glob("*.c")]
    tools.execute(*command, cwd=tmp_path)


def test_cpp_can_call_it(library, objects, tmp_path):
    source, program = tmp_path / "main.cpp", tmp_path / "program"
    source.write_text(
        '#include "kws.h"\n#include "kws.h"\n'
        "alignas(KWS_ARENA_ALIGN) static unsigned char arena[KWS_ARENA_BYTES];\n"
        "static float x[KWS_INPUT0_ELEMENTS], y[KWS_OUTPUT0_ELEMENTS];\n"
        "int main() { kws_init(arena); return kws_run(arena, x, y) || !(y[4] > 0); }\n"
    )
    flags = [*tools.STRICT, "-std=c++11", "-pedantic", "-I", library]
    tools.execute(tools.need("g++"), *flags, source, *objects, "-pthread", "-o", program)
    tools.execute(program)


def test_header_documents_each_tensor(library):
    header = (library / "kws.h").read_text()
    assert '"x": float32 [1, 3, 8, 8]' in header and '"y": float32 [1, 5]' in header


TWO_MODELS = r"""
#include "one.h"
#include "two.h"
#include <stdio.h>

static _Alignas(ONE_ARENA_ALIGN) unsigned char first[ONE_ARENA_BYTES];
static _Alignas(TWO_ARENA_ALIGN) unsigned char second[TWO_ARENA_BYTES];

int main(void) {
    float x = 5, y, z;
    one_init(first), two_init(second);
    if (one_run(first, &x, &y) || two_run(second, &y, &z)) return 1;
    printf("%g %g", y, z);
}
"""


def test_two_models_link_together(tmp_path):
    for name, factor in ("one", 2), ("two", 3):
        g = Graph()
        g.output(g.MatMul(g.input(1, 1), np.float32([[factor]])))
        folder = emit(g, tmp_path, name=name, threads=2, target="generic")
    assert tools.run_main(folder, TWO_MODELS, "-pthread") == "10 30"


@pytest.mark.parametrize("weights", ["c", "incbin", "file"])
def test_same_bytes_every_time(weights, tmp_path):
    g = small_network()
    first = emit(g, tmp_path, weights=weights)
    tools.cli(
        "compile", g.save(tmp_path / "model.onnx"), "-o", "b", "--weights", weights, cwd=tmp_path
    )
    assert tools.contents(first) == tools.contents(tmp_path / "b")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("weights", ["c", "incbin"])
def test_linked_weights(weights, compiler, tmp_path):
    g = small_network()
    folder = emit(g, tmp_path, weights=weights, target="generic")
    assert (folder / "model_weights.c.bin").exists() == (weights == "incbin")
    check_program(g, folder, compiler=compiler)


def test_weights_from_a_file(tmp_path):
    g = small_network()
    folder = emit(g, tmp_path, weights="file", target="generic")
    load = f"""
        static _Alignas(MODEL_ARENA_ALIGN) char weights[MODEL_WEIGHTS_BYTES];
        if (model_run(arena, b0, b1) != MODEL_BAD_WEIGHTS) return 2;
        if (!model_set_weights(arena, weights, sizeof weights)) return 3;
        FILE *file = fopen("{folder}/model.weights", "rb");
        if (fread(weights, 1, sizeof weights, file) != sizeof weights) return 4;
        if (!model_set_weights(arena, weights, sizeof weights - 1)) return 5;
        if (model_set_weights(arena, weights, sizeof weights)) return 6;
    """
    check_program(g, folder, before=load)


def test_large_weights_default_to_incbin(tmp_path):
    g = Graph()
    folder = emit(g.output(g.MatMul(g.input(1, 1500), g.normal(1500, 1500))), tmp_path)
    assert (folder / "model_weights.c.bin").stat().st_size >= 4 * 1500 * 1500


def test_ready_thread_pool(tmp_path):
    g = heavy_product()
    start = """
        static model_thread_pool pool;
        model_start_threads(arena, &pool);
        if (model_run(arena, b0, b1)) return 2;
        model_stop_threads(arena, &pool);
        if (model_run(arena, b0, b1)) return 3;
        memset(b1, 0, MODEL_OUTPUT0_ELEMENTS * sizeof(float));
        model_start_threads(arena, &pool);
    """
    folder = emit(g, tmp_path, threads=3, target="native")
    check_program(g, folder, before=start, flags=["-pthread"])


BACKWARDS = """
static inline void backwards(void *most, void (*task)(void *, int), void *data, int count) {
    if (count > *(int *)most) *(int *)most = count;
    while (count--) task(data, count);
}
"""


def test_host_parallel_for(tmp_path):
    g = heavy_product()
    folder = emit(g, tmp_path, threads=3, target="native")
    (folder / "model_threads.c").unlink()
    with (folder / "model.h").open("a") as header:
        header.write(f"#ifndef BACKWARDS\n#define BACKWARDS\n{BACKWARDS}#endif\n")
    hook = """
        int most = 0;
        model_set_parallel_for(arena, backwards, &most);
        if (model_run(arena, b0, b1) || most < 2) return 2;
    """
    check_program(g, folder, before=hook)


def test_aarch64(tmp_path):
    g = small_network()
    folder, emulator = emit(g, tmp_path, target="aarch64"), [tools.need("qemu-aarch64")]
    check_program(g, folder, emulator, compiler="aarch64-linux-gnu-gcc", flags=["-static"])


def test_default_build_runs_on_an_old_cpu(tmp_path):
    g = small_network()
    cpu = ("qemu-x86_64", "Nehalem") if tools.ON_X86 else ("qemu-aarch64", "cortex-a53")
    check_program(g, emit(g, tmp_path), [tools.need(cpu[0]), "-cpu", cpu[1]])


AWKWARD = ["*/ x /*", "a\nb", 'q"\\', "??/", "%s%n", "$@", "int", "class", "NULL", "errno", "I"]
AWKWARD += ["a.b", "a_b", "0", "größe", "\u202e", "x" * 5000, "MODEL_OK", "__LINE__", "unix"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_awkward_names(compiler, tmp_path):
    g = Graph()
    for name in AWKWARD:
        x = g.input(1, 2, name=name, declared=[1, name])
        g.output(g.Neg(x, name=name, outputs=[name + "\\"]))
    folder = emit(g, tmp_path, target="generic")
    dims = ", ".join("2" * len(AWKWARD))
    check_program(g, folder, compiler=compiler, flags=["-trigraphs"], dims=dims)
    tools.execute(tools.need("g++"), *tools.STRICT, "-fsyntax-only", "-xc++", folder / "model.h")


def test_stale_files_go_and_others_stay(tmp_path):
    g = small_network()
    folder = emit(g, tmp_path, name="model_b")
    (folder / "main.c").write_text("mine")
    others = tools.contents(folder)
    emit(g, tmp_path, threads=2, weights="incbin")
    emit(g, tmp_path, target="generic", weights="file")
    fresh = emit(g, tmp_path / "fresh", target="generic", weights="file")
    assert tools.contents(folder) == others | tools.contents(fresh)


@pytest.mark.parametrize("name", ["model.c", "model.h", "model_weights.c"])
def test_a_users_file_is_never_replaced(name, tmp_path):
    folder = emit(difference(), tmp_path)
    (folder / name).write_text("mine")
    before = tools.contents(folder)
    with pytest.raises(nnkiln.Error, match="not written by nnkiln"):
        emit(small_network(), tmp_path)
    assert tools.contents(folder) == before


def test_a_users_file_is_never_stale(tmp_path):
    folder = emit(difference(), tmp_path, threads=2)
    (folder / "model_threads.c").write_text("mine")
    assert (emit(difference(), tmp_path) / "model_threads.c").read_text() == "mine"

/* The CPUs that can be emulated, and the tools for each. */
#include "api/emulator/emulator.h"
#include "nnkiln/emulator.h"
#include "vm/objects.h"

static const NkToolchain cortex_m = {
    .compiler = {"arm-none-eabi-gcc -mthumb", "gcc-arm-none-eabi libnewlib-arm-none-eabi"},
    .emulator = {"qemu-system-arm", "qemu-system-arm"},
    .platform = NK_BARE_METAL,
    .start_up = "cortex_m.c",
};
static const NkToolchain riscv32 = {
    .compiler = {"riscv64-unknown-elf-gcc --specs=picolibc.specs",
                 "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf"},
    .emulator = {"qemu-system-riscv32", "qemu-system-misc"},
    .platform = NK_BARE_METAL,
    .start_up = "riscv.c",
};
static const NkToolchain aarch64 = {
    .compiler = {"aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"},
    .emulator = {"qemu-aarch64", "qemu-user"},
    .platform = NK_LINUX,
};
static const NkToolchain armv7 = {
    .compiler = {"arm-linux-gnueabihf-gcc", "gcc-arm-linux-gnueabihf libc6-dev-armhf-cross"},
    .emulator = {"qemu-arm", "qemu-user"},
    .platform = NK_LINUX,
};
static const NkToolchain riscv64 = {
    .compiler = {"clang-19 --target=riscv64-linux-gnu -fuse-ld=lld",
                 "clang-19 lld-19 gcc-riscv64-linux-gnu libc6-dev-riscv64-cross"},
    .emulator = {"qemu-riscv64", "qemu-user"},
    .platform = NK_LINUX,
};
static const NkToolchain x86 = {
    .compiler = {"x86_64-linux-gnu-gcc", "gcc-x86-64-linux-gnu libc6-dev-amd64-cross"},
    .emulator = {"qemu-x86_64", "qemu-user"},
    .platform = NK_LINUX,
};
static const NkToolchain wasm = {
    .compiler = {"clang-19 --target=wasm32-wasi",
                 "clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32"},
    .emulator = {"node", "nodejs"},
    .platform = NK_WASI,
};

enum { MB = 1 << 20 };
static const NkBoard mps2 = {0, 0, 4 * MB, 0x20000000, 4 * MB};
static const NkBoard mps3 = {0, 0x28000000, 8 * MB, 0x60000000, 256 * MB};
static const NkBoard virt = {0x80000000, 0x80000000, 4 * MB, 0x80400000, 4 * MB};

/* A target runs on the CPU of its name, or else on the first that can run it. */
// clang-format off
static const NkCpu cpus[] = {
    // QEMU has no M0+. The micro:bit's M0 has the same instructions, and is given more memory.
    {"cortex-m0plus", {"cortex-m0plus"}, &cortex_m,
     "-mcpu=cortex-m0plus",
     "-M microbit -global nrf51-soc.flash-size=4194304 -global nrf51-soc.sram-size=4194304", &mps2},
    {"cortex-m4", {"cortex-m4", "cortex-m0plus"}, &cortex_m,
     "-mcpu=cortex-m4 -mfloat-abi=hard", "-M mps2-an386", &mps2},
    {"cortex-m7", {"cortex-m7", "cortex-m4", "cortex-m0plus"}, &cortex_m,
     "-mcpu=cortex-m7 -mfloat-abi=hard", "-M mps2-an500", &mps2},
    {"cortex-m55", {"cortex-m55", "cortex-m7", "cortex-m4", "cortex-m0plus"}, &cortex_m,
     "-mcpu=cortex-m55 -mfloat-abi=hard", "-M mps3-an547", &mps3},
    {"rv32imc", {"rv32imc"}, &riscv32,
     "-march=rv32imc -mabi=ilp32", "-M virt -bios none -cpu rv32,a=false,f=false,d=false", &virt},
    {"aarch64", {"aarch64", "arm"}, &aarch64, "", "-cpu max,sve=off,pauth=off", NULL},
    {"cortex-a76", {"aarch64", "arm"}, &aarch64, "", "-cpu cortex-a76", NULL},
    {"cortex-a53", {"aarch64", "arm"}, &aarch64, "", "-cpu cortex-a53", NULL},
    {"armv7", {"armv7", "arm"}, &armv7, "", "-cpu cortex-a7", NULL},
    {"rv64gcv", {"rv64gcv"}, &riscv64,
     "-march=rv64gcv", "-cpu rv64,v=true,vext_spec=v1.0,vlen=128", NULL},
    {"rv64gcv-256", {"rv64gcv"}, &riscv64,
     "-march=rv64gcv", "-cpu rv64,v=true,vext_spec=v1.0,vlen=256", NULL},
    {"x86-64", {"x86-64", "x86-64-v3"}, &x86, "", "-cpu max", NULL},
    {"wasm32", {"wasm32"}, &wasm, "-msimd128", "", NULL},
};
// clang-format on

#if defined(__x86_64__)
static const NkToolchain *const host = &x86;
#elif defined(__aarch64__)
static const NkToolchain *const host = &aarch64;
#else
static const NkToolchain *const host = NULL;
#endif

static bool can_run(const NkCpu *cpu, const char *target) {
    for (int i = 0; i < NK_COUNT(cpu->targets) && cpu->targets[i]; i++)
        if (!strcmp(cpu->targets[i], target)) return true;
    return false;
}

static const NkCpu *named_cpu(const char *name) {
    for (int i = 0; i < NK_COUNT(cpus); i++)
        if (!strcmp(cpus[i].name, name)) return &cpus[i];
    return NULL;
}

const char *nnkiln_cpu_target(const char *cpu) {
    return cpu && named_cpu(cpu) ? named_cpu(cpu)->targets[0] : NULL;
}

static const NkCpu *usual_cpu(const char *target) {
    const NkCpu *cpu = named_cpu(target);
    for (int i = 0; i < NK_COUNT(cpus) && !cpu; i++)
        if (can_run(&cpus[i], target)) cpu = &cpus[i];
    return cpu;
}

static void find_on_host(NkContext *context, void *target) {
    nk_find_target(context, target, true);
}

int nnkiln_needs_emulator(const char *target) {
    const NkCpu *cpu = target ? usual_cpu(target) : NULL;
    return cpu && (cpu->tools != host || nk_try_once(find_on_host, (void *)target, NULL));
}

/* Those that can run the target, or all for NULL. */
static const char *cpu_names(NkContext *context, const char *target) {
    NkText names = nk_text(context);
    for (int i = 0; i < NK_COUNT(cpus); i++)
        if (!target || can_run(&cpus[i], target))
            nk_print(&names, "%s%s", names.length ? ", " : "", cpus[i].name);
    return names.data;
}

const NkCpu *nk_choose_cpu(NkContext *context, const char **target, const char *name) {
    const NkCpu *cpu = name ? named_cpu(name) : NULL;
    if (name && !cpu)
        nk_fail(context, NNKILN_BAD_OPTION, "unknown CPU '%s'; choose from %s", name,
                cpu_names(context, NULL));
    if (cpu && !*target) *target = cpu->targets[0];
    *target = nk_find_target(context, *target, false)->name;
    if (!strcmp(*target, "generic")) {
        if (!cpu) nk_fail(context, NNKILN_BAD_OPTION, "name a CPU to emulate for target 'generic'");
        return cpu;
    }
    if (!usual_cpu(*target))
        nk_fail(context, NNKILN_UNSUPPORTED, "QEMU cannot emulate target '%s'", *target);
    if (cpu && !can_run(cpu, *target))
        nk_fail(context, NNKILN_BAD_OPTION, "CPU '%s' cannot run target '%s'; choose from %s", name,
                *target, cpu_names(context, *target));
    return cpu ? cpu : usual_cpu(*target);
}

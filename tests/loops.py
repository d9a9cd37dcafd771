"""Finds the innermost loops of the products' tiles in an object file."""

import re

import tools

TILES = re.compile(r"nk_(byte_|scaling_|pair_)?tiles_")
MULTIPLIES = re.compile(
    r"v?fmadd|vfmacc|v?mla|vmacc|vmadd|vdpbf|vpdp|vpmadd|[sv]mull|fml[a]|b?fdot|sdot|smmla|bfmmla"
)
STACK = re.compile(r"\bsp\b|%rsp")
# A spill moves a vector to or from the stack. RISC-V's is a move of whole registers.
SPILLS = re.compile(r"(?=.*(\bsp\b|%rsp)).*(\b[qd]\d|%[xyz]mm)|v[sl]\dr")


def functions(path, features):
    """The address and the text of each instruction, by function."""
    objdump = tools.need("llvm-objdump-19")
    listing = tools.execute(objdump, "-d", "--no-show-raw-insn", f"--mattr={features}", path)
    found, current = {}, []
    for line in listing.decode().splitlines():
        if label := re.match(r"[0-9a-f]+ <([^.$].*)>:", line):
            current = found.setdefault(label[1], [])
        elif instruction := re.match(r" *([0-9a-f]+):\s+(.*)", line):
            current.append((int(instruction[1], 16), " ".join(instruction[2].split())))
    return found


def innermost(code):
    """Each stretch that ends in a branch to its start, and has no other."""
    branches = [
        (address, int(target[1], 16))
        for address, text in code
        if (target := re.match(r"(?:b|j|cb|tb|le)\S* .*?0x([0-9a-f]+) <", text))
    ]
    for end, start in branches:
        if start < end and not any(start <= address < end for address, _ in branches):
            yield [text for address, text in code if start <= address <= end]


def product_loops(path, features):
    for name, code in functions(path, features).items():
        for loop in innermost(code) if TILES.match(name) else ():
            if any(MULTIPLIES.match(text) for text in loop):
                yield name, loop

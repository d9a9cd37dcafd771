"""Write docs/operators.md from the importer's tables and the results of ONNX's node tests."""

import argparse
import re
from collections import Counter
from pathlib import Path

import onnx

import nnkiln
import node_suite

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "operators.md"
MARK = "<!-- make operators writes the rest -->"


def implemented() -> set[str]:
    sources = "".join(path.read_text() for path in (ROOT / "src/import/onnx").glob("ops_*.c"))
    tables = re.findall(r"const NkOnnxOperator \w+\[\] = \{(.*?)\};", sources, re.S)
    return set(re.findall(r'\{"([\w.]+)",', "".join(tables)))


def qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def run_suite(engine: str) -> tuple[Counter[str], Counter[str]]:
    """For each operator, how many tests of it alone there are and pass. The key "" counts all."""
    tests: Counter[str] = Counter()
    passes: Counter[str] = Counter()
    for name, case in node_suite.cases().items():
        if node_suite.expects_numpy_draws(name):
            continue
        nodes = case.model.graph.node
        keys = ["", qualified(nodes[0].domain, nodes[0].op_type)] if len(nodes) == 1 else [""]
        tests.update(keys)
        try:
            node_suite.run(case, engine)
            passes.update([] if name in node_suite.DISPUTED else keys)
        except nnkiln.Error:
            pass
    return tests, passes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="vm")
    engine = parser.parse_args().engine
    known = implemented()
    standard = {qualified(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas()}
    tests, passes = run_suite(engine)

    def listed(names: set[str], prefix: str = "") -> str:
        counts = {name: f" ({passes[name]}/{tests[name]})" if tests[name] else "" for name in names}
        return ", ".join(name.removeprefix(prefix) + counts[name] for name in sorted(names))

    sections = [
        f"## Results\n\n{passes['']:,} of the {tests['']:,} node tests of ONNX {onnx.__version__}"
        f" pass ({passes[''] / tests['']:.1%}). {len(node_suite.DISPUTED)} differ as described"
        " above, and the rest are refused. The counts below are of tests that hold one operator"
        " alone.",
        "## ONNX\n\n" + listed({name for name in known & standard if "." not in name}),
    ]
    for domain in ("ai.onnx.ml.", "ai.onnx.preview.", "com.microsoft."):
        names = {name for name in known if name.startswith(domain)}
        sections.append(f"## {domain[:-1]}\n\n{listed(names, domain)}")
    sections.append("## Not supported\n\n" + ", ".join(sorted(standard - known)))
    PAGE.write_text("\n\n".join([PAGE.read_text().partition(MARK)[0] + MARK, *sections]) + "\n")


if __name__ == "__main__":
    main()

"""The rules of the package's layout, which no linter checks."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import iree_insight

PACKAGE = Path(iree_insight.__file__).parent
# Its files are copied into written folders, and run only there.
SHIPPED = PACKAGE / "experiment/shipped"
# A folder imports only from those on the rows below its own.
LAYERS = (
    ["cli"],
    ["analysis"],
    ["ui"],
    ["tuning"],
    ["findings"],
    ["comparisons", "sweeps"],
    ["cost", "verify"],
    ["experiment"],
    ["model"],
    ["frames"],
    ["interpret"],
    ["matrix"],
    ["worker"],
    ["linked"],
    ["program", "device"],
    ["toolchain"],
)
DEPTHS = {folder: depth for depth, row in enumerate(LAYERS) for folder in row}


def imports():
    """Each module's path in the package, with each dotted name that it imports."""
    for file in set(PACKAGE.rglob("*.py")) - set(SHIPPED.glob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield file.relative_to(PACKAGE), (prefix + alias.name).split(".")


def importers_of(*prefix):
    return {file.parts[0] for file, name in imports() if tuple(name[: len(prefix)]) == prefix}


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(DEPTHS)


def test_imports_point_down():
    wrong = [
        (str(file), name[1])
        for file, name in imports()
        if name[0] == "iree_insight"
        and file.parts[0] in DEPTHS
        and name[1] != file.parts[0]
        and DEPTHS.get(name[1], len(LAYERS)) <= DEPTHS[file.parts[0]]
    ]
    assert wrong == []


def test_there_are_no_import_circles():
    modules = {file.with_suffix("").relative_to(PACKAGE).parts for file in PACKAGE.rglob("*.py")}
    graph = {}
    for file, name in imports():
        if name[0] == "iree_insight":
            targets = modules & {tuple(name[1:]), tuple(name[1:-1])}
            graph.setdefault(file.with_suffix("").parts, set()).update(targets)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(LAYERS)


def test_only_the_worker_imports_iree_and_nothing_imports_the_worker():
    assert importers_of("iree") == importers_of("iree_insight", "worker") == {"worker"}


def test_only_the_toolchain_starts_processes():
    assert importers_of("subprocess") == {"toolchain"}


def test_derived_values_are_cached_in_one_way():
    assert importers_of("functools", "cached_property") | importers_of("weakref") == set()


def test_opening_a_saved_file_imports_no_iree(tmp_path):
    source = "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"
    saved = iree_insight.analyze(source).save(tmp_path / "a.insight")
    script = (
        "import sys, iree_insight as ii\n"
        "a = ii.load(sys.argv[1]); a.findings; a.estimate(); a.to_html(sys.argv[2])\n"
        "print([m for m in sys.modules if m.split('.')[0] == 'iree' or '.worker' in m])"
    )
    command = [sys.executable, "-c", script, saved, tmp_path / "a.html"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"


def test_no_folder_hides_a_public_name():
    assert set(DEPTHS).isdisjoint(iree_insight.__all__)

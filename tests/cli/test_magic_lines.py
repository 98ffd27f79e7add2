"""A magic's line is read with the command line's options, and the rest is the compiler's."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from iree_insight.analysis import magics, options
from iree_insight.analysis.magics import parse_line
from iree_insight.cli import main
from iree_insight.errors import InsightError


@pytest.mark.parametrize(
    ("line", "target", "flags"),
    [
        ("-DN=4 -O3 --target=x -std=c++17", "x", ["-DN=4", "-O3", "-std=c++17"]),
        ("-mllvm -fuse-matrix=false -I 'a b'", None, ["-mllvm", "-fuse-matrix=false", "-I", "a b"]),
        ("--target x --target y -- --target z", "y", ["--target", "z"]),
        ("--targ=x --help -target y", None, ["--targ=x", "--help", "-target", "y"]),
    ],
)
def test_words_that_are_no_option_reach_the_compiler_unchanged(line, target, flags):
    assert parse_line(line, options.TARGET) == {"target": target, "flags": tuple(flags)}


@pytest.mark.parametrize("size", ["16,256", "1,2", "1,000,000"])
def test_a_size_with_a_comma_is_ambiguous(size):
    with pytest.raises(InsightError, match="ambiguous"):
        magics.iree_insight(f"--at n={size}", "")
    for option in ("--at", "--pin"):
        done = CliRunner().invoke(main, ["stats", "m.onnx", option, f"n={size}"])
        assert done.exit_code and "ambiguous" in done.output
    assert options.parse_size("Max(a, b)=16_256") == ("Max(a, b)", 16256)


def test_help_imports_no_heavy_library():
    script = (
        "import sys; from iree_insight.cli import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "print({'pandas', 'numpy', 'plotly'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout.splitlines()[-1] == "set()"

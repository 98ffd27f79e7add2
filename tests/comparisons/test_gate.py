"""`iree-insight compare`: its limits, its exit status and what it writes."""

import contextlib
import csv
import html
import io
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.comparisons.gate import parse_limit
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Origin
from tests.comparisons.test_compare import LAYERS
from tests.findings.programs import onnx_chain
from tests.inputs import CASES

DYNAMIC = CASES / "stream/dynamic_batch.mlir"


def gate(*arguments, status):
    result = CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def revisions(tmp_path_factory):
    """Two layers of 4,096 B and one dispatch each, and then three."""
    folder = tmp_path_factory.mktemp("revisions")
    return [ii.analyze(onnx_chain(LAYERS[:end])).save(folder / f"{end}.insight") for end in (6, 9)]


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        *(("dispatches=+0", 1), ("dispatches=+1", 0), ("dispatches=2", 1), ("dispatches=3", 0)),
        *(("constant_bytes=+50%", 0), ("constant_bytes=+49.99%", 1), ("copies=+0%", 0)),
        *(("constant_bytes=12,288", 0), ("constant_bytes=12287", 1), ("constant_bytes=90MiB", 0)),
        *(("constant_bytes=+3.999KiB", 1), ("constant_bytes=+4KiB", 0), ("executables=-1", 1)),
    ],
)
def test_a_limit_is_the_last_value_that_passes(revisions, limit, status):
    said = gate(*revisions, "--max", limit, status=status).stdout
    assert f"{'FAILED' if status else 'passed'} --max {limit}" in said


def test_a_failure_names_the_rows_that_raised_that_figure(revisions):
    limits = "--max", "dispatches=+0", "--max", "copies=0", "--max", "constant_bytes=+5%"
    _, dispatches, constants = gate(*revisions, *limits, status=1).stdout.split("FAILED")
    assert "went from 2 to 3, above the limit of 2" in dispatches
    assert "MatMul_6" in dispatches
    assert "weight_" not in dispatches
    assert re.findall(r"weight_\d", constants) == ["weight_6"]


def test_a_figure_that_was_over_already_names_what_it_is_made_of(revisions):
    said = gate(revisions[0], revisions[0], "--max", "constant_bytes=1KiB", status=1).stdout
    assert re.findall(r"weight_\d", said)[:2] == ["weight_0", "weight_3"]


@pytest.mark.parametrize("limit", ["peak_bytes=+0", "peak_bytes=+500%", "peak_bytes=1TiB"])
def test_an_unknown_figure_fails_and_says_why(limit):
    said = gate(DYNAMIC, DYNAMIC, "--max", limit, status=1).stdout.partition("FAILED")[2]
    assert "peak_bytes is unknown on the new side: depends on arg0_dim0" in said
    gate(DYNAMIC, DYNAMIC, "--max", limit, "--at", "arg0_dim0=4", status=0)


def test_an_unknown_base_fails_only_a_limit_that_is_relative_to_it(tmp_path):
    bound = ii.analyze(DYNAMIC).at(dims={"arg0_dim0": 4}).save(tmp_path / "bound.insight")
    assert "on the base side" in gate(DYNAMIC, bound, "--max", "peak_bytes=+5%", status=1).stdout
    gate(DYNAMIC, bound, "--max", "peak_bytes=1MiB", status=0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--max", "dispatchs=+0"], "Did you mean dispatches?"),
        (["--max", "loads=+0"], "no figure 'loads'"),
        (["--max", "dispatches"], "not a limit"),
        (["--max", "dispatches=5%"], "not a limit"),
        (["--max", "dispatches=1KiB"], "not a limit"),
        (["--max", "peak_bytes=+lots"], "not a size"),
        (["-o", "report.pdf"], "must end in"),
        (["--new-flags=--iree-opt-data-tiling"], "compiled already"),
    ],
)
def test_bad_input_is_status_2_and_not_a_failed_gate(revisions, arguments, cause):
    assert cause in gate(*revisions, *arguments, status=2).stderr


@given(st.sampled_from(["dispatches=", "peak_bytes=", ""]), st.text("+-%=., _0159KiBe²٣\n"))
def test_any_text_is_a_limit_or_an_error_of_ours(key, rest):
    with contextlib.suppress(ii.InsightError):
        assert parse_limit(key + rest).key in key


def test_each_side_has_its_own_flags_and_a_saved_base_takes_none(tmp_path):
    tiling, limit = "--iree-opt-data-tiling", ("--max", "dispatches=+0")
    assert "split" in gate(DYNAMIC, DYNAMIC, *limit, f"--new-flags={tiling}", status=1).stdout
    assert "fused" in gate(DYNAMIC, DYNAMIC, *limit, f"--base-flags={tiling}", status=0).stdout
    saved = ii.analyze(DYNAMIC, flags=[tiling]).save(tmp_path / "base.insight")
    assert "No changes." in gate(saved, DYNAMIC, *limit, "--", tiling, status=0).stdout


def test_the_files_are_written_even_if_the_gate_fails(revisions, tmp_path):
    files = [tmp_path / name for name in ("c.html", "c.md", "c.insight")]
    outputs = [word for file in files for word in ("-o", file)]
    result = gate(*revisions, "--max", "dispatches=+0", "--format", "csv", *outputs, status=1)
    assert sum(int(row["dispatches"]) for row in csv.DictReader(io.StringIO(result.stdout))) == 1
    assert "FAILED" in result.stderr
    assert "MatMul_6" in files[0].read_text("utf-8")
    assert "**Failed** `dispatches=+0`" in files[1].read_text("utf-8")
    assert ii.load(files[2]).summary.loc["dispatches", "delta"] == 1


def test_matrix_code_is_gated_too():
    sources = CASES / "matrix/shared.c", CASES / "matrix/shared.c"
    options = "--target", "x86_64-linux-gnu", "--base-flags=-mavx2", "--max", "loads=+0"
    assert "butterfly" in gate(*sources, *options, status=1).stdout.partition("FAILED")[2]


@pytest.mark.parametrize(
    "name",
    [
        "</script><img src=x onerror=alert(1)>",
        "<a href=x>$w$&amp;",
        "a|b\\|`c` **d** _e_ ~~f~~ ![g](h) @i #1 www.example.com",
        "__init__*x*",
    ],
)
def test_a_name_is_literal_in_the_rendered_markdown(revisions, name):
    base, new = (ii.load(path)._invocation for path in revisions)
    program = replace(
        new.program,
        provenance=replace(new.program.provenance, name=name),
        origins=tuple(Origin((name,)) for _ in new.program.origins),
    )
    text = ii.compare(
        ii.Analysis(base), ii.Analysis(Invocation.of(CompiledModel(program, new.model.recipe)))
    ).to_markdown()
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert set(re.findall(r"</?(\w+)", page)) == {
        "h3",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "code",
        "strong",
    }
    shown = [html.unescape(code) for code in re.findall(r"<code>(.*?)</code>", page)]
    # In the title, the input's row, and the place of each of three changes.
    assert shown.count(name) >= 5

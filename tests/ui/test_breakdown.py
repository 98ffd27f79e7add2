"""The op breakdown on a kernel's page: live, and in an offline report."""

import onnx
from playwright.sync_api import expect

import iree_insight as ii
from tests.cost.test_breakdown import DYNAMIC, LAYERS, analysed
from tests.linked.running import REWRITES
from tests.ui.driving import block, open_tab
from tests.ui.test_kernel_page import X86, blocks_of, done

TAB, PART = "Commands", "commands"


def test_a_live_page_asks_for_the_breakdown_of_its_command_at_its_sizes():
    analysis = ii.analyze(onnx.parser.parse_model(DYNAMIC), flags=X86).at(dims={"n": 64})
    analysis.codegen()
    for sized, rows in ((analysis, 64), (analysis.at(dims={"n": 128}), 128)):
        handler = sized._new_dashboard()
        done(handler, "select", value={"command": "0"})
        shown = blocks_of(handler, PART)
        assert shown["ir"]["due"] and not shown["ir"]["breakdowns"]
        done(handler, "ir", name=shown["kernel"]["pages"][0]["id"], value="breakdown")
        ir = blocks_of(handler, PART)["ir"]
        [breakdown] = ir["breakdowns"]
        [product] = (row for row in breakdown["rows"] if row["op"] == "linalg.matmul")
        costs = dict(zip(dict(breakdown["kinds"]), product["cost"], strict=True))
        assert ir["due"] is None and costs["Compute ops"] == rows * 40 * 24 / 8


def opened(analysis, open_report):
    analysis.breakdown(0)
    dashboard = open_report(analysis._new_dashboard())
    open_tab(dashboard, TAB)
    block(dashboard, "commands").get_by_role("row").nth(1).click()
    return block(dashboard, "ir")


def test_an_op_lights_its_lines_and_a_line_finds_its_op(open_report):
    ir = opened(analysed(LAYERS), open_report)
    source, assembly = (ir.get_by_role("figure", name=one) for one in ("Configured", "Assembly"))
    expect(source.locator("[data-lit=true]")).to_contain_text("linalg.matmul")
    expect(assembly.locator("[data-lit=true]", has_text="vfmadd").first).to_be_visible()
    expect(assembly.locator("[data-tag=loop]", has_text="iterations").first).to_be_visible()

    ir.get_by_role("treeitem", name="spills").last.click()
    expect(assembly.locator("[data-lit=true] [data-tag=spill]").first).to_be_visible()
    source.get_by_text("math.tanh").click()
    expect(ir.get_by_role("treeitem", selected=True)).to_contain_text("math.tanh")
    expect(assembly.locator("[data-lit=true]", has_text="vfmadd").first).to_be_visible()


def test_a_linked_kernels_page_has_its_source(open_report):
    ir = opened(analysed(LAYERS, rewrites=REWRITES), open_report)
    expect(ir.get_by_role("button", name="Vectorised")).to_have_count(0)
    ir.get_by_role("treeitem", name="hyperbolic_tangent").click()
    lit = ir.get_by_role("figure", name="C++").locator("[data-lit=true]")
    expect(lit).to_contain_text("= hyperbolic_tangent(")

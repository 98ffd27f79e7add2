"""Code generation in the dashboard, a kernel's page and its IR: live, and in an offline report."""

import re

import onnx
import pytest
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.toolchain import process
from iree_insight.ui.core import markup
from iree_insight.ui.core.export import render_html
from tests.frames.test_edges import LAYERS
from tests.model.test_codegen import CPU, CPUS, KERNELS, MATMUL
from tests.ui.driving import block, open_tab

X86 = (*CPU, *CPUS["x86_64"])


def blocks_of(handler, part):
    return {one["id"]: one for one in handler.document()["parts"][part]}


def done(handler, edit, **fields):
    assert "error" not in handler.handle({"edit": edit, **fields})
    handler.wait()


def test_a_refusal_is_said_at_the_top_once_code_generation_is_tried(tmp_path, monkeypatch):
    widget = ii.analyze(MATMUL, flags=["--iree-cuda-target=sm_90"]).widget()
    done(widget._handler, "sync", tab="overview")
    line = blocks_of(widget._handler, "header")["codegen"]
    assert line["tone"] == "error" and line["button"] is None
    assert re.search(r"refuses 1 of 1 kernel.\n.*missing GPU target.*source.mlir:3", line["text"])
    assert widget.state == {"outcomes": [{"edit": "codegen"}]}
    monkeypatch.setattr(process, "run", None)
    reopened = ii.load(widget.save(tmp_path / "refused.insight"))
    assert "missing GPU target" in reopened.to_html(tmp_path / "refused.html").read_text()


def test_a_live_page_is_the_selected_kernels_alone_and_names_scalar_code():
    analysis = ii.analyze(KERNELS, flags=X86).at(function="running")
    handler = analysis._new_dashboard()

    def columns():
        return {one["key"]: one for one in blocks_of(handler, "kernels")["kernels"]["columns"]}

    assert "code_bytes" not in columns() and blocks_of(handler, "kernels")["kernel"]["pages"] == []
    done(handler, "codegen")
    assert "codegen" not in blocks_of(handler, "header")
    assert columns()["code_bytes"]["values"] == analysis.codegen().code_bytes.tolist()
    assert "registers" not in columns()
    commands = analysis.commands
    scan = commands[commands.symbol.str.contains("scan", na=False)].iloc[0]
    done(handler, "select", value={"command": str(scan.command_id)})
    [page] = blocks_of(handler, "commands")["kernel"]["pages"]
    assert page["symbol"] == scan.symbol and "its arithmetic is scalar" in page["limit"]
    done(handler, "ir", name=page["id"], value="asm")
    text = analysis.ir(scan.command_id, "asm")
    assert blocks_of(handler, "commands")["ir"]["texts"] == [(page["id"], "asm", text)]
    assert "no kernel" in handler.handle({"edit": "ir", "name": "x"})["error"]["message"]


@pytest.fixture(scope="module")
def layers():
    analysis = ii.analyze(onnx.parser.parse_model(LAYERS), flags=X86).at(dims={"n": 32})
    analysis.codegen()
    return analysis


def test_a_live_page_has_the_edges_of_its_command(layers):
    handler, edges = layers._new_dashboard(), layers.edges
    done(handler, "select", value={"command": "1"})
    graph = blocks_of(handler, "commands")["kernel"]["graph"]
    sent = {one["key"]: one["values"] for one in graph["edges"]}
    own = edges[(edges.consumer == 1) | (edges.producer == 1)]
    assert sent["consumer"] == own.consumer.tolist() and 0 < len(own) < len(edges)


def test_a_report_has_the_page_and_the_stages_that_were_fetched(layers, open_report, monkeypatch):
    lines = layers.ir(1, "asm").splitlines()
    fused = [number for number, line in enumerate(lines, 1) if "vfmadd" in line]
    assert "tensor<" in layers.ir(1)
    monkeypatch.setattr(markup, "_PACKED_FROM", 0)
    assert "vfmadd" not in render_html(layers._new_dashboard())
    dashboard = open_report(layers._new_dashboard())
    open_tab(dashboard, "Commands")
    block(dashboard, "commands").get_by_role("row").nth(2).click()
    page, ir = block(dashboard, "kernel"), block(dashboard, "ir")
    expect(page).to_contain_text("m1, r1, t1")
    expect(page).to_contain_text(layers.codegen().pipeline[0])
    expect(page.get_by_role("img", name="roofline")).to_be_visible()
    expect(ir.locator(".hljs-keyword").nth(1)).to_have_text("flow.executable")
    expect(ir).to_contain_text("tensor<")

    ir.get_by_role("button", name="Assembly").click()
    ir.get_by_role("searchbox").fill("VFMADD")
    ir.get_by_role("searchbox").press("Shift+Enter")
    expect(ir.get_by_role("status")).to_have_text(f"{len(fused)} of {len(fused)} lines")
    expect(ir.locator("[aria-current=true]")).to_have_attribute("data-line", str(fused[-1]))
    expect(ir.locator("[aria-current=true] mark")).to_be_in_viewport()
    ir.get_by_role("button", name="LLVM IR").click()
    expect(ir).to_contain_text("was not fetched")

    page.get_by_role("list", name="Reads").get_by_role("button", name="#0").click()
    expect(page).to_contain_text("What command 0 computes")
    open_tab(dashboard, "Kernels")
    expect(page).to_contain_text("What command 0 computes")


def test_the_roof_that_is_drawn_allows_the_time_that_is_given_for_it():
    analysis = ii.analyze(KERNELS, flags=X86, device="cortex-a76").at(function="running")
    handler, [row] = (
        analysis._new_dashboard(),
        analysis.estimate(codegen=False).query("flops > 0").itertuples(),
    )
    done(handler, "select", value={"command": str(row.command_id)})
    point = blocks_of(handler, "commands")["kernel"]["pages"][0]["point"]
    drawn = min(point["peak"], point["bandwidth"] * point["intensity"])
    assert row.flops / drawn <= row.roof_s * 1.001

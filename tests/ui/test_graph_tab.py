"""The graph of the Time tab, in an offline report in Chromium."""

import re
from dataclasses import replace

import onnx
import pytest
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.core.table import Column, table
from iree_insight.ui.core.view import Part
from iree_insight.ui.model.graph import critical_path
from tests.frames.test_edges import LAYERS
from tests.ui.driving import block, open_tab, row_count

LAYER_OF = {"m0": "in", "r0": "in", "t0": "in", "m1": "in", "r1": "in", "t1": "in"}


@pytest.fixture(scope="module")
def analysis():
    model = onnx.parser.parse_model(LAYERS)
    for node in model.graph.node:
        node.name = f"/{LAYER_OF.get(node.name, 'out')}/{node.name}"
    return ii.analyze(model).at(dims={"n": 32})


def box(dashboard, text):
    return dashboard.locator(".ii-unit").filter(has_text=text)


def test_the_critical_path_is_the_heaviest_chain_and_not_the_longest():
    links = [(None, 0), (0, 1), (4, 1), (1, 2), (0, 3), (2, 4), (3, 4)]
    assert critical_path({0: 1, 1: 1, 2: 1, 3: 5, 4: 1}, links) == [0, 3, 4]
    assert critical_path(dict.fromkeys(range(5), 1), links) == [0, 1, 2, 4]


def test_layers_unfold_and_tensors_are_followed_from_the_keyboard(analysis, open_report, page):
    dashboard = open_report(analysis._new_dashboard())
    open_tab(dashboard, "Graph")
    box(dashboard, "▸ in").press("Enter")
    expect(box(dashboard, "m0, r0, t0")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(box(dashboard, "m1, r1, t1")).to_have_attribute("aria-current", "true")
    expect(box(dashboard, "m1, r1, t1")).to_have_attribute("data-critical", "true")
    reads = dashboard.get_by_role("list", name="Reads")
    expect(reads).to_contain_text("#0 in/m0, r0, t032×64 f32 · 8.00 KiB")
    expect(reads).to_contain_text("argument w")
    dashboard.get_by_role("button", name="Bytes", exact=True).click()
    expect(box(dashboard, "m1, r1, t1")).to_contain_text("32.00 KiB")  # 8 + 16 read, 8 written.
    box(dashboard, "m1, r1, t1").press("Backspace")
    expect(box(dashboard, "▸ in")).to_be_focused()


def test_a_fused_node_is_found_in_commands_and_the_graph_opens_on_it(analysis, open_report):
    dashboard = open_report(analysis._new_dashboard())
    open_tab(dashboard, "Commands")
    block(dashboard, "commands").get_by_role("searchbox").fill("/in/r1")
    expect(row_count(dashboard, "commands")).to_have_text(re.compile("^1 of"))
    block(dashboard, "commands").get_by_role("gridcell").first.click()
    open_tab(dashboard, "Graph")
    expect(dashboard.get_by_role("button", name="Neighbourhood", pressed=True)).to_be_visible()
    expect(box(dashboard, "m1, r1, t1")).to_have_attribute("aria-current", "true")
    search = dashboard.get_by_role("searchbox", name="Find a node")
    search.press_sequentially("m1")
    open_tab(dashboard, "Commands")
    open_tab(dashboard, "Graph")
    expect(search).to_have_value("m1")


def test_only_a_part_of_a_huge_graph_is_drawn(analysis, open_report):
    count, handler = 50_000, analysis._new_dashboard()
    (small,) = handler.report()["parts"]["graph"]

    def columns(part, rows):
        return table(part, rows, [Column(c["key"], "", c["format"]) for c in small[part]])[
            "columns"
        ]

    blank = dict.fromkeys(column["key"] for column in (*small["commands"], *small["edges"]))
    commands = [{**blank, "command_id": n, "kind": "copy", "nodes": f"n{n}."} for n in range(count)]
    edges = [{**blank, "producer": a, "consumer": n} for n in range(1, count) for a in {0, n - 1}]
    huge = {**small, "commands": columns("commands", commands), "edges": columns("edges", edges)}
    tab = Part("graph", "Graph", lambda state: [huge], lambda state: None)
    dashboard = open_report(Handler(replace(handler.view, tabs=[tab]), handler.state))
    expect(dashboard.locator(".ii-unit")).to_have_count(120)
    dashboard.get_by_role("searchbox").fill("n43210.")
    dashboard.get_by_role("searchbox").press("Enter")
    expect(box(dashboard, "n43210.")).to_be_in_viewport()
    expect(box(dashboard, "n43211.")).to_be_attached()

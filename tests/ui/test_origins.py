"""A selection finds its excerpt by the origin's id, even where two origins share a label."""

import pytest
from playwright.sync_api import expect

import iree_insight as ii
from tests.ui.driving import block, column, open_tab
from tests.ui.test_analysis_view import find, values

TENSOR = "tensor<64xf32>"


def model(folder, ops=("math.exp", "math.tanh")):
    """Two dispatches, each from line 10 of a file called model.py."""
    lines = [f"func.func @main(%a0: {TENSOR}, %a1: tensor<8xf32>) -> ({TENSOR}, tensor<8xf32>) {{"]
    for n, (name, op, type_) in enumerate(
        zip(("enc", "dec"), ops, (TENSOR, "tensor<8xf32>"), strict=True)
    ):
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "model.py").write_text("\n" * 9 + f"{name}oder()\n")
        lines.append(f'%r{n} = {op} %a{n} : {type_} loc("{folder / name / "model.py"}":10:1)')
    return "\n".join([*lines, f"return %r0, %r1 : {TENSOR}, tensor<8xf32>", "}"])


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    return ii.analyze(model(tmp_path_factory.mktemp("origins")))


@pytest.fixture
def same_labels(analysis, monkeypatch):
    """A new analysis of the same program, in which every origin has one label."""
    monkeypatch.setattr("iree_insight.frames.sources.Sources.label", lambda *_: "model.py:10")
    return lambda folder: ii.load(analysis.save(folder / "same.insight"))


def selected_file(handler, selection):
    patch = handler.handle({"edit": "select", "value": selection})
    return patch["excerpts"]["sources"][patch["selection"]["origin_id"]]["file"]


def test_rows_that_share_a_label_show_their_own_excerpts(open_report, same_labels, tmp_path):
    dashboard = open_report(same_labels(tmp_path)._dashboard())
    open_tab(dashboard, "Kernels")
    for size, text in (("64", "encoder()"), ("8", "decoder()")):
        column(dashboard, "kernels", 1).filter(has_text=f"_{size}_").click()
        expect(block(dashboard, "source").locator("code")).to_have_text("model.py:10")
        expect(block(dashboard, "source").locator("[aria-current=true]")).to_have_text(text)


def test_a_program_sets_and_reads_the_source_by_its_label(analysis):
    widget, patches = analysis.at().widget(), []
    widget._handler.subscribe(patches.append)
    for name in ("enc", "dec"):
        widget.selection = {"source": f"{name}/model.py:10"}
        assert widget.selection == {"source": f"{name}/model.py:10"}
        excerpt = patches[-1]["excerpts"]["sources"][patches[-1]["selection"]["origin_id"]]
        assert excerpt["file"].endswith(f"{name}/model.py")
        assert len(patches[-1]["excerpts"]["sources"]) == 1


def test_setting_another_facet_keeps_the_origin_that_was_clicked(same_labels, tmp_path):
    handler = same_labels(tmp_path)._dashboard()
    files = set()
    for id in values(find(handler, "kernels", "kernels"), "origin_id"):
        clicked = selected_file(handler, {"source": "model.py:10", "origin_id": id})
        assert handler.trait("selection") == {"source": "model.py:10"}
        assert selected_file(handler, {"source": "model.py:10", "kind": "copy"}) == clicked
        files.add(clicked)
    assert len(files) == 2


def test_each_side_of_a_comparison_has_its_own_text_for_one_line(tmp_path):
    path = tmp_path / "model.mlir"
    sides = []
    for body in (
        "%r = linalg.matmul ins(%a, %a : T, T) outs(%a : T) -> T",
        "%r = math.exp %a : T",
    ):
        text = f"func.func @main(%a: T) -> T {{\n{body}\nreturn %r : T\n}}"
        path.write_text(text.replace("T", "tensor<8x8xf32>"))
        sides.append(ii.analyze(path))
    handler = ii.compare(*sides)._dashboard()
    for label, op in (("model.mlir:2 (base)", "linalg.matmul"), ("model.mlir:2", "math.exp")):
        patch = handler.handle({"edit": "select", "value": {"source": label}})
        assert op in "".join(patch["excerpts"]["lines"])

"""The manual and the notebooks: their examples run, and their links lead somewhere.

UPDATE_DOCS=1 writes the real output of the guide's examples into its pages. Use an idle machine.
"""

import os
import re
import sys
from pathlib import Path

import click
import nbformat
import onnx
import pytest
from nbclient import NotebookClient

import iree_insight as ii
from iree_insight import demo
from iree_insight.cli import main
from tests import small_demo, tiny_chat_model
from tests.inputs import CASES, RELEASE
from tests.transcripts import GAP, excerpt, fences, replayed, words_of

ROOT = Path(__file__).parents[1]
README, INDEX = ROOT / "README.md", ROOT / "docs/index.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
CHAT_GUIDE, CHAT_NOTEBOOK = ROOT / "docs/guide/chat-model.md", ROOT / "notebooks/6_chat_model.ipynb"
GUIDE = [page for page in PAGES if page.parent.name == "guide" and page != CHAT_GUIDE]
UI_TESTS = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/ui/test_*.py"))
# Rounding to 255 levels errs by under 1% of a weight's size, and a few layers add that up.
CHAT_CHECK = """
assert rows.attrs["passed"]
assert small.summary["parameter_bytes"] < 0.3 * a.summary["parameter_bytes"]
assert len(reply) > 8
expected = lm(torch.tensor([prompt + reply])).logits[0, -1]
assert (torch.tensor(logits) - expected).norm() < 0.1 * expected.norm()
"""


def name(path):
    return path.name


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The reader's working folder, from which an example can import the folder that it tuned."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for module in ("tuned", "tuned.model"):
        sys.modules.pop(module, None)


@pytest.mark.parametrize("page", GUIDE, ids=name)
def test_the_guide_shows_what_its_examples_print(page, folder):
    """Each page starts from the model that the first one writes, and needs nothing else."""
    update = bool(os.environ.get("UPDATE_DOCS"))
    if page.name != "get-started.md":
        # Where a page runs the model, what it prints varies anyway, so a smaller one will do.
        is_small = not update and "<!-- varies -->" in page.read_text("utf-8")
        onnx.save((small_demo if is_small else demo).source(), "model.onnx")
    real = replayed(page, update=update, exact=RELEASE >= (3, 14))
    if update:
        page.write_text(real, "utf-8")
    assert page.read_text("utf-8") == real, "Run this test with UPDATE_DOCS=1."


def test_output_that_a_page_no_longer_matches_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```pycon\n>>> 6 * 7\n41\n```\n")
    assert replayed(page) == "```pycon\n>>> 6 * 7\n42\n```\n"
    assert excerpt("a b\nc d 2\ne f\n", f"{GAP}\nc d 1\n{GAP}\n") == f"{GAP}\nc d 2\n{GAP}\n"
    with pytest.raises(AssertionError, match="No line opens"):
        excerpt("a b\n", f"{GAP}\nc d\n")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.parent.name != "guide" and fences(page, "python")],
    ids=name,
)
def test_the_other_examples_run(page, folder, monkeypatch):
    monkeypatch.setattr(demo, "source", small_demo.source)
    assert replayed(page) == page.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_examples_that_cannot_run_here_parse(page):
    for code in fences(page, "py"):
        compile(code, page.name, "exec")
    script = "".join(fences(page, "sh")).replace("\\\n", " ")
    # A command keeps the help option of its first context, which takes the spellings from this one.
    group = click.Context(main, **main.context_settings)
    for line in re.findall(r"^iree-insight (.*)", script, re.M):
        command, *words = words_of(line)
        main.get_command(group, command).make_context(command, words, parent=group)


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    titles = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, *NOTEBOOKS], ids=name)
def test_links_lead_somewhere_on_a_git_host(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page_and_the_guide_every_notebook():
    index = INDEX.read_text("utf-8")
    assert [page for page in PAGES if page not in (README, INDEX) and page.name not in index] == []
    guide = "".join(page.read_text("utf-8") for page in [*GUIDE, CHAT_GUIDE])
    assert [path.name for path in NOTEBOOKS if path.name not in guide] == []


def test_every_column_is_documented():
    pages = ("frames", "constants", "findings")
    manual = "".join((ROOT / f"docs/reference/{page}.md").read_text("utf-8") for page in pages)
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    analysis = ii.analyze(CASES / "stream/folded_weight.mlir")
    missing = {}
    for frame in (n for n, member in vars(ii.Analysis).items() if isinstance(member, property)):
        value = getattr(analysis, frame)
        if hasattr(value, "keys") and (absent := {frame, *value.keys()} - words):
            missing[frame] = absent
    assert missing == {}


def test_the_chat_guide_has_the_code_that_its_notebook_runs():
    cells = nbformat.read(CHAT_NOTEBOOK, as_version=4).cells
    code = [cell.source + "\n" for cell in cells if cell.cell_type == "code"]
    assert fences(CHAT_GUIDE, "python") == code


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_a_notebook_is_stored_without_output(path):
    cells = nbformat.read(path, as_version=4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.parametrize(
    "path",
    [path for path in NOTEBOOKS if path.name not in UI_TESTS and path != CHAT_NOTEBOOK],
    ids=name,
)
def test_a_notebook_runs(path, folder, monkeypatch):
    """The tests of the dashboard run the others, and check what they say."""
    monkeypatch.setattr(demo, "source", small_demo.source)
    names = {}
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            exec(re.sub(r"budget_s=\d+", "budget_s=0", cell.source), names)


def test_the_chat_notebook_writes_what_pytorch_would(tmp_path):
    pytest.importorskip("transformers")
    tiny_chat_model.write(tmp_path)
    notebook = nbformat.read(CHAT_NOTEBOOK, as_version=4)
    for cell in notebook.cells:  # Comparing only the outputs spares a compile.
        cell.source = cell.source.replace("a.verify()", "a.verify(reference=step)")
    notebook.cells.append(nbformat.v4.new_code_cell(CHAT_CHECK))
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any("application/vnd.jupyter.widget-view+json" in out.get("data", ()) for out in shown)

"""The manual and the notebooks: their examples run, their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import iree_insight as ii
from iree_insight.cli import main
from tests import tiny_chat_model
from tests.inputs import CASES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
CHAT_GUIDE, CHAT_NOTEBOOK = ROOT / "docs/guide/chat-model.md", ROOT / "notebooks/6_chat_model.ipynb"
# Rounding to 255 levels errs by under 1% of a weight's size, and a few layers add that up.
CHAT_CHECK = """
assert rows.attrs["passed"]
assert small.summary["parameter_bytes"] < 0.3 * a.summary["parameter_bytes"]
assert len(reply) > 8
expected = lm(torch.tensor([prompt + reply])).logits[0, -1]
assert (torch.tensor(logits) - expected).norm() < 0.1 * expected.norm()
"""


def fences(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name(path):
    return path.name


@pytest.mark.parametrize(
    "page", [page for page in PAGES if fences(page, "python") and page != CHAT_GUIDE], ids=name
)
def test_the_examples_run(page, tmp_path):
    """A fence marked `py` is a fragment, which needs files that the reader has and we do not."""
    script = "\n".join(fences(page, "python"))
    if "import torch" in script:
        pytest.importorskip("torch")
    command = [sys.executable, "-c", script]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [
        page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme
    ] == []


def test_every_column_is_documented():
    manual = (ROOT / "docs/reference/frames.md").read_text("utf-8")
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    analysis = ii.analyze(CASES / "stream/folded_weight.mlir")
    missing = {}
    for frame in (n for n, member in vars(ii.Analysis).items() if isinstance(member, property)):
        value = getattr(analysis, frame)
        if hasattr(value, "keys") and (absent := {frame, *value.keys()} - words):
            missing[frame] = absent
    assert missing == {}


def test_every_command_and_option_is_documented():
    manual = (ROOT / "docs/reference/command-line.md").read_text("utf-8")
    for command in main.list_commands(None):
        options = (o for p in main.get_command(None, command).params for o in p.opts[:1])
        wanted = [f"iree-insight {command}", *(o for o in options if o.startswith("-"))]
        assert [word for word in wanted if word not in manual] == []


def test_the_chat_guide_has_the_code_that_its_notebook_runs():
    cells = nbformat.read(CHAT_NOTEBOOK, as_version=4).cells
    code = [cell.source + "\n" for cell in cells if cell.cell_type == "code"]
    assert fences(CHAT_GUIDE, "python") == code


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_the_notebooks_are_stored_bare_and_run(path, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    if "hf_hub_download" in path.read_text("utf-8"):
        request.getfixturevalue("quantized_minilm")  # It skips where there is no model hub.
    if path == CHAT_NOTEBOOK:
        pytest.importorskip("transformers")
        tiny_chat_model.write(tmp_path)
        notebook.cells.append(nbformat.v4.new_code_cell(CHAT_CHECK))
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [out for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any("application/vnd.jupyter.widget-view+json" in out.get("data", ()) for out in shown)

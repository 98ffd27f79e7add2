"""A slider step until painted in JupyterLab, against a bare anywidget that redraws one bar chart.

    python -m benchmarks.slider [MODEL.onnx]

The model is MiniLM by default, with `batch_size` 1. The dashboard shows its Memory tab, the
costliest that a slider redraws, in a window of 1280×1000. The bare widget sends the slider's value
to Python, gets twelve bars back, and draws them with the same plotly.js. Both are in one notebook,
and take turns, a sweep each. A step runs from the input event to the frame after the charts in
view were drawn. Exits with 1 if the ratio of the medians is above 1.5.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from benchmarks.shared import minilm
from iree_insight.ui.model.binding import STOPS
from tests.ui.lab import QUIET, find_chromium, jupyterlab

TARGET = 1.5
_SWEEP = [STOPS.index(size) + 1 for size in STOPS if 16 <= size <= 512]

_BARE = '''
import anywidget, traitlets

class Bare(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
      el.innerHTML = '<div class="bare"><input type="range" max="40"><div></div></div>';
      const [slider, chart] = el.firstChild.children;
      const draw = () => ireeInsightPlotly.react(
        chart, [{ type: "bar", y: model.get("bars") }], { width: 600, height: 260 });
      slider.oninput = () => { model.set("size", slider.valueAsNumber); model.save_changes(); };
      model.on("change:bars", draw);
      const start = () => (globalThis.ireeInsightPlotly ? draw() : setTimeout(start, 100));
      start();
    } }"""
    size = traitlets.Int(0).tag(sync=True)
    bars = traitlets.List([1] * 12).tag(sync=True)

    @traitlets.observe("size")
    def _redraw(self, change):
        self.bars = [change.new * (1 + (change.new + bar) % 5) for bar in range(12)]

Bare()
'''

# The charts in view that a step changes are all drawn in one task, so the next frame has them.
_STEPS = """async (root, [name, positions]) => {
  const slider = root.querySelector(name ? `[type=range][aria-label="${name}"]` : "[type=range]");
  const pause = (ms) => new Promise((done) => setTimeout(done, ms));
  root.scrollIntoView();
  await pause(500);
  const times = [];
  for (const position of positions) {
    const charts = [...root.querySelectorAll(".js-plotly-plot")].filter(
      (chart) => chart.getBoundingClientRect().top < innerHeight);
    if (!charts.length) throw new Error("No chart is in view.");
    const drawn = charts.map((chart) => new Promise((done) => chart.once("plotly_react", done)));
    const start = performance.now();
    slider.value = position;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await Promise.race([Promise.any(drawn), pause(20000).then(() => Promise.reject("Not drawn."))]);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
    await pause(100);
  }
  return times;
}"""


def measure(model: Path, dim: str, rounds: int) -> dict[str, list[float]]:
    """Milliseconds of each step. The first round warms both up, and is left out."""
    dashboard = (
        f"import iree_insight as ii\na = ii.analyze({str(model.absolute())!r})\n"
        f"a.at(dims=dict.fromkeys(a.dims, 1) | {{{dim!r}: 8}})"
    )
    times: dict[str, list[float]] = {"dashboard": [], "bare widget": []}
    with (
        tempfile.TemporaryDirectory() as home,
        jupyterlab(Path(home)) as lab,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        notebook = lab.run(page, dashboard, _BARE)
        notebook.dashboard.get_by_role("tab", name="Memory").click()
        # The dashboard generates its code in the background first.
        expect(notebook.dashboard).to_contain_text("estimated from the code", timeout=600_000)
        page.locator(".bare .js-plotly-plot").wait_for()
        roots = {"dashboard": (notebook.dashboard, dim), "bare widget": (page.locator(".bare"), "")}
        for turn in range(rounds + 1):
            for name, (root, label) in roots.items():
                steps = root.evaluate(_STEPS, [label, _SWEEP])
                times[name] += steps if turn else []
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("--dim", default="sequence_length")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    medians = []
    for name, steps in measure(options.model or minilm(), options.dim, options.rounds).items():
        low, median, high = statistics.quantiles(steps, n=4)
        medians.append(median)
        print(f"{name}: {median:.1f} ms (quartiles {low:.1f} to {high:.1f}, {len(steps)} steps)")
    ratio = medians[0] / medians[1]
    print(f"ratio: {ratio:.2f} (target: at most {TARGET:g})")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())

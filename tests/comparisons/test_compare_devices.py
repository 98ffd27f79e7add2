"""Two analyses of one program on different devices, in Markdown and in the terminal."""

import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.units import format_seconds
from tests.ui.device.sources import BANDWIDTH, BOARD, SUM


@pytest.mark.parametrize("format", ["markdown", "table"])
def test_the_device_and_the_time_are_shown(format, tmp_path):
    base = ii.analyze(SUM, device=BOARD)
    sides = base, base.at(device=BOARD.replace(**{BANDWIDTH: 6}))
    times = [side.estimate()["predicted_s"].sum() for side in sides]
    paths = [str(side.save(tmp_path / f"{n}.insight")) for n, side in enumerate(sides)]
    lines = CliRunner().invoke(main, ["compare", *paths, "--format", format]).output.splitlines()

    def has(*parts):
        return any(all(part in line for part in parts) for line in lines)

    assert has(BANDWIDTH, "3", "6")
    assert has("Estimated time of a call", *map(format_seconds, times), "−", "%")
    assert not has("No changes")

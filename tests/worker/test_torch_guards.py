"""An export's ranges and guards. Expected sizes follow from the model's own conditions."""

import numpy as np
import pytest

import iree_insight as ii
from iree_insight.toolchain.request import make_request
from iree_insight.worker.importers.torch_file import TorchFile

torch = pytest.importorskip("torch")

from iree_insight.worker.importers.torch_guards import read_guards  # noqa: E402
from iree_insight.worker.importers.torch_loading import load, load_examples  # noqa: E402
from tests.worker.torch_models import Brancher  # noqa: E402

GUARDS = {
    "x_dim0 <= 702",
    "x_dim0 % 4 == 0",
    "extra_rows_1_dim0 > x_dim0",
    "more_0_dim0 % 3 != 0",
    "z_dim0 != 9",
}


def export(strict=False):
    x, y, more, z = (torch.arange(float(size)) for size in (8, 10, 7, 5))
    auto, bounded = {0: torch.export.Dim.AUTO}, {0: torch.export.Dim.DYNAMIC(max=702)}
    shapes = bounded, {"rows": [None, auto]}, (auto,), auto
    example = (x, {"rows": [3, y]}, more), {"z": z}
    return torch.export.export(Brancher(), *example, dynamic_shapes=shapes, strict=strict)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "m.pt2"
    torch.export.save(export(), path)
    return path


def test_each_kind_of_input_is_found_in_a_file_and_in_an_object(file):
    for source in file, export(strict=True):
        opened = TorchFile(make_request(source))
        program, _, code = load(opened)
        assert set(read_guards(program, code)) - {"extra_rows_1_dim0 >= 3"} == GUARDS
        examples = load_examples(opened)
        assert [*examples] == [0, 1, 2, 3]
        for found, size in zip(examples.values(), (8, 10, 7, 5), strict=True):
            assert np.array_equal(found, np.arange(size))


def test_a_pin_that_would_compile_the_wrong_branch_is_refused(file):
    with pytest.raises(ii.InsightError, match="x_dim0=7: it was exported only for x_dim0 % 4 == 0"):
        ii.analyze(file, pin={"x_dim0": 7})


def test_the_guards_that_a_pin_leaves_hold_for_the_other_sizes(file, tmp_path):
    pinned = ii.analyze(file, pin={"extra_rows_1_dim0": 103})
    analysis = ii.load(pinned.save(tmp_path / "a.insight"))
    analysis = analysis.at(dims={"more_0_dim0": 1, "z_dim0": 2})
    assert analysis.largest_fit("x_dim0", "1GiB") == 100
    for dims, guard in [({"x_dim0": 104}, "103 > x_dim0"), ({"z_dim0": 9}, "z_dim0 != 9")]:
        with pytest.raises(ii.InsightError, match=f"exported only for {guard}"):
            analysis.at(dims=dims)

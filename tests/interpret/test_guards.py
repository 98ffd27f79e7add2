"""Guards in `at`, the sliders and `largest_fit`. Squaring a vector needs 8 B an element."""

from dataclasses import replace

import msgspec
import pytest

import iree_insight as ii
from iree_insight.model.invocation import Invocation
from iree_insight.program import dimensions
from tests.ui.test_analysis_view import edit, find

VECTOR = "!torch.vtensor<[?],f32>"


def exported(least, most, *sizes):
    """As iree-turbine writes it, with an argument of each size."""
    arguments = ", ".join(f"%a{n}: {VECTOR}" for n in range(len(sizes)))
    shapes = "\n".join(
        f"torch.bind_symbolic_shape %a{n}, [%s], affine_map<()[s0] -> ({size})> : {VECTOR}"
        for n, size in enumerate(sizes)
    )
    return ii.analyze(f"""func.func @main({arguments}) -> {VECTOR} {{
      %s = torch.symbolic_int "n" {{min_val = {least}, max_val = {most}}} : !torch.int
      {shapes}
      %y = torch.aten.mul.Tensor %a0, %a0 : {VECTOR}, {VECTOR} -> {VECTOR}
      return %y : {VECTOR}
    }}""")


def guarded(*guards):
    model = exported(2, 2**63 - 2, "s0")._invocation.model
    entries = tuple(msgspec.structs.replace(one, guards=guards) for one in model.program.entries)
    program = msgspec.structs.replace(model.program, entries=entries)
    return ii.Analysis(Invocation.of(replace(model, program=program)))


def stops(handler):
    return find(handler, "header", "binding")["controls"][0]["stops"][1:]


def test_a_range_bounds_at_the_slider_and_the_search():
    analysis = exported(5, 700, "s0")
    assert analysis.largest_fit("n", "16MiB") == 700
    assert analysis.largest_fit("n", 8 * 320) == 320
    for size, guard in (4, "n >= 5"), (701, "n <= 700"):
        with pytest.raises(ii.InsightError, match=f"n={size}: it was exported only for {guard}"):
            analysis.at(dims={"n": size})
    found = stops(analysis._dashboard())
    assert found[:3] + found[-2:] == [5, 6, 8, 512, 700]


def test_a_derived_size_follows():
    analysis = exported(3, 700, "s0 * 2", "s0 * 3 + 1")
    assert analysis.at(dims={"arg0_dim0": 10}).dims == {"arg0_dim0": 10, "arg1_dim0": 16}
    assert analysis.largest_fit("*", "16MiB") == 1400
    for shapes in [(7,), None], [(10,), (10,)]:
        with pytest.raises(ii.InsightError, match="exported only for"):
            analysis.at(shapes=shapes)
    handler = analysis._dashboard()
    edit(handler, "dim", 8, name="arg0_dim0")
    assert handler.trait("shapes") == {"arg0_dim0": 8, "arg1_dim0": 13}
    assert stops(handler)[:3] == [6, 8, 12]


@pytest.mark.parametrize(
    ("guards", "largest"),
    [
        (["n % 7 == 3"], 99_998),
        (["n % 10000 == 0", "n != 100000"], 90_000),
        (["n == trunc(sqrt(float(n))) ** 2"], 316**2),
        (["n > 5000 and n < 6000"], 5999),
        (["n // 3 < 100"], 299),
    ],
)
def test_the_search_gives_only_a_size_that_is_allowed(guards, largest):
    analysis = guarded(*guards)
    assert analysis.largest_fit("n", 8 * 100_000) == largest
    found = stops(analysis._dashboard())
    assert found and all(analysis.at(dims={"n": size}) for size in found)


@pytest.mark.parametrize(
    "guard", ["9 ** 9 ** 9 ** n > 0", "print(n)", "n.real", "n > 1 / 0", "(" * 3000, "[n][0]"]
)
def test_a_guard_that_is_no_arithmetic_allows_nothing(guard):
    assert dimensions.holds(guard, {"n": 9}) is False

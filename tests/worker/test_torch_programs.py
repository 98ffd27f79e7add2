"""Several PyTorch programs as one module. PyTorch's own results and sizes are the judge."""

from concurrent.futures import Executor
from unittest import mock

import msgspec
import numpy as np
import pytest

import iree_insight as ii
from iree_insight.experiment.bundle_account import account_of
from iree_insight.experiment.executors import reader
from iree_insight.model.example_inputs import example_inputs
from iree_insight.toolchain.request import Request, make_request
from iree_insight.worker.importers.torch_model import import_torch

torch = pytest.importorskip("torch")

WIDTH = 16
MATRIX_BYTES = 4 * WIDTH * WIDTH
DIMS = {"write": {"x_dim0": 3}, "read": {"y_dim0": 5}}


def linear():
    return torch.nn.Linear(WIDTH, WIDTH, bias=False)


class Writer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.own, self.moved = linear(), linear(), linear()
        self.register_buffer("total", torch.randn(WIDTH))
        self.register_buffer("scale", torch.rand(WIDTH), persistent=False)

    def forward(self, x):
        self.total.add_(x.sum(0))
        return self.moved(self.own(self.shared(x))) * self.scale


class Reader(torch.nn.Module):
    """Its `own` and `scale` are not the writer's, and its `renamed` is the writer's `moved`."""

    def __init__(self, writer):
        super().__init__()
        self.shared, self.own, self.renamed = writer.shared, linear(), writer.moved
        self.register_buffer("total", writer.total)
        self.register_buffer("scale", torch.rand(WIDTH), persistent=False)

    def forward(self, y):
        return self.renamed(self.own(self.shared(y))) * self.scale + self.total


@pytest.fixture(scope="module")
def programs():
    torch.manual_seed(0)
    writer, rows = Writer(), ({0: torch.export.Dim("rows")},)
    return {
        name: torch.export.export(module, (torch.randn(4, WIDTH),), dynamic_shapes=rows)
        for name, module in {"write": writer, "read": Reader(writer)}.items()
    }


@pytest.fixture(scope="module")
def paths(programs, tmp_path_factory):
    found = {name: tmp_path_factory.mktemp("programs") / f"{name}.pt2" for name in programs}
    for name, path in found.items():
        torch.export.save(programs[name], path)
    return found


def test_each_weight_and_each_variable_is_stored_once(paths):
    a = ii.analyze(paths)
    entries = import_torch(make_request(paths)).entries
    assert entries["read"].keys == {
        "shared.weight": "shared.weight",
        "own.weight": "read.own.weight",
        "renamed.weight": "moved.weight",
        "total": "total",
        "scale": "read.scale",
    }
    assert a.summary["parameter_bytes"] == 4 * MATRIX_BYTES
    assert len(a._invocation.program.variables) == 1
    assert {name: [*a.at(function=name).dims] for name in DIMS} == {
        name: [*dims] for name, dims in DIMS.items()
    }


@pytest.mark.parametrize("function", DIMS)
def test_each_entry_point_of_a_saved_analysis_agrees_with_its_program(paths, function, tmp_path):
    loaded = ii.load(ii.analyze(paths).save(tmp_path / "both.insight"))
    rows = loaded.at(function=function, dims=DIMS[function]).verify()
    assert rows.attrs["passed"]
    assert set(rows.query("kind == 'intermediate'")["status"]) == {"agrees"}


def test_a_bundle_says_how_to_build_it_again_from_each_file(paths, monkeypatch, tmp_path):
    a = ii.analyze(paths).at(function="read", dims=DIMS["read"])
    monkeypatch.chdir(tmp_path)
    for path in paths.values():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    with mock.patch.object(ii.Analysis, "bundle", autospec=True) as bundle:
        exec(account_of(a._invocation, ()).rebuild[-1], {})
    again = bundle.call_args.args[0]._invocation
    assert (again.model.functions, again.binding) == (
        a._invocation.model.functions,
        a._invocation.binding,
    )


def test_each_entry_point_has_its_own_examples(paths, programs):
    [example] = example_inputs(ii.analyze(paths)._invocation.model, "read").values()
    np.testing.assert_array_equal(example, programs["read"].example_inputs[0][0])


def test_a_pin_is_for_the_programs_that_have_its_dimension(programs, paths):
    mixed = {"write": paths["write"], "read": programs["read"]}
    entries = import_torch(make_request(mixed, {"y_dim0": 5})).entries
    assert [entry.inputs for entry in entries.values()] == [
        [("x", ["x_dim0", None])],
        [("y", [None, None])],
    ]
    with pytest.raises(ii.InsightError, match="The choices are: x_dim0, y_dim0"):
        ii.analyze(paths, pin={"rows": 5})


def test_a_worker_on_another_machine_is_sent_every_program(paths):
    with mock.patch("iree_insight.experiment.executors.run_on") as run_on:
        reader(Executor())(make_request(paths))
    [other] = msgspec.msgpack.decode(run_on.call_args.args[2].request, type=Request).others
    assert (other.function, other.path, other.content) == ("read", None, paths["read"].read_bytes())


def test_a_later_program_that_changes_is_noticed(paths, tmp_path):
    (copy := tmp_path / "read.pt2").write_bytes(paths["read"].read_bytes())
    a = ii.analyze({**paths, "read": copy}).at(dims=DIMS["write"])
    copy.write_bytes(paths["write"].read_bytes())
    with pytest.raises(ii.InsightError, match=r"read\.pt2, which has changed"):
        a.measure()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({}, "The dict is empty"),
        ({"two words": "a.pt2"}, "cannot name an entry point"),
        ({"f": "module {}"}, "f is no PyTorch program"),
        ({"f": 3}, "f is no PyTorch program"),
        ({"f": torch.nn.ReLU()}, "torch.export.export"),
        ({"f": "missing.pt2"}, "missing.pt2"),
    ],
)
def test_a_dict_of_anything_else_is_refused(source, cause):
    with pytest.raises(ii.InsightError, match=cause):
        ii.analyze(source)

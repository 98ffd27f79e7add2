"""An `ExportedProgram` from a `.pt2`, without the parts of `torch.export.load` that run code.

That function unpickles example inputs and objects, loads compiled libraries, imports the modules
that the outputs' types name, and evaluates guards and size expressions as Python. Here the graph
is torch's own reading of the JSON, after all of those are removed or checked.
"""

import io
import json
import pickle
import re
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from iree_insight.errors import InsightError
from iree_insight.worker import torch_compat
from iree_insight.worker.importers.torch_file import StoredTensor, TorchFile

# Sympy's classes, symbols, numbers, keywords and arithmetic: no attribute and no builtin function.
_SIZE_EXPRESSION = re.compile(
    r"(?:[A-Z][A-Za-z]*\b|[a-z]+\d+\b|[a-z]+=(?!=)|(?:floor|ceiling|sqrt|int_oo|oo|true|false)\b"
    r"|(?:OpaqueUnaryFn|BitwiseFn_bitwise)_[a-z]+2?\b"
    r"|'(?:[a-z]+\d+|[-+\d.e]+)'|\d+(?:\.\d+)?\b|[-+*/(), ])*+"
)


class Loaded(NamedTuple):
    """`stored` has the tensors of the state dict that stay in the file; the program's are fake.

    `guards` has the text of each guard, which the program lacks so that nothing can run it.
    """

    program: ExportedProgram
    stored: dict[str, StoredTensor]
    guards: list[str]


def load(file: TorchFile) -> Loaded:
    model = _model_name(file)
    described = _without_code(file, f"models/{model}.json")
    guards, described["guards_code"] = [*map(str, described.get("guards_code") or ())], []
    stored: dict[str, StoredTensor] = {}
    weights = _tensors(file, "weights", model, stored)
    for spec in described["graph_module"]["signature"]["input_specs"]:
        if name := spec.get("parameter", {}).get("parameter_name"):
            weights[name] = torch.nn.Parameter(weights[name], requires_grad=False)
    program = torch_compat.deserialize(described, weights, _tensors(file, "constants", model))
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    for spec in program.graph_signature.input_specs:
        held = program.state_dict if spec.target in weights else program.constants
        if spec.target in held and held[spec.target].is_meta:
            fake = nodes[spec.arg.name].meta["val"]
            is_parameter = spec.kind is InputKind.PARAMETER
            held[spec.target] = torch.nn.Parameter(fake, False) if is_parameter else fake
    return Loaded(program, stored, guards)


def load_examples(file: TorchFile) -> dict[int, torch.Tensor]:
    """The example of each argument by position. There are none if reading them could run code."""
    model = _model_name(file)
    member = f"data/sample_inputs/{model}.pt"
    if not file.sizes.get(member):
        return {}
    try:
        leaves = torch_compat.leaves(_unpickled(file, member, "its example inputs"))
    except InsightError:
        return {}
    specs = json.loads(file.read(f"models/{model}.json"))["graph_module"]["signature"]
    inputs = [one for one in specs["input_specs"] if one.keys() & {"user_input", "constant_input"}]
    if len(leaves) != len(inputs):
        return {}
    kinds = (one.get("user_input", {}).get("arg", {}).keys() for one in inputs)
    pairs = zip(leaves, kinds, strict=True)
    passed = [leaf for leaf, kind in pairs if kind & {"as_tensor", "as_sym_int"}]
    tensors = (torch.tensor(leaf) if isinstance(leaf, int) else leaf for leaf in passed)
    return {
        position: one
        for position, one in enumerate(tensors)
        if isinstance(one, torch.Tensor) and not one.is_meta and one.layout is torch.strided
    }


def _model_name(file: TorchFile) -> str:
    found = [name[1] for one in file.sizes if (name := re.fullmatch(r"models/(.+)\.json", one))]
    if len(found) == 1 or "model" in found:
        return "model" if "model" in found else found[0]
    if found:
        raise InsightError(f"{file.name} holds several programs: {found}. Save one on its own.")
    if any(member.startswith("data/aotinductor") for member in file.sizes):
        raise InsightError(f"{file.name} holds AOTInductor's compiled code, and no program.")
    raise InsightError(
        f"{file.name} holds no exported program. It must come from torch.export.save, "
        "of torch 2.8 or later."
    )


def _without_code(file: TorchFile, member: str) -> Any:
    """The program's JSON, on the CPU, and with flat tuples for its inputs and outputs."""

    def checked(entry: dict[str, Any]) -> dict[str, Any]:
        if not _SIZE_EXPRESSION.fullmatch(text := entry.get("expr_str", "")):
            raise InsightError(f"{file.name} has a size that is not arithmetic: {text!r:.200}")
        return {"type": "cpu", "index": None} if entry.keys() == {"type", "index"} else entry

    described = json.loads(file.read(member), object_hook=checked)
    module = described["graph_module"]
    specs = module["signature"]
    inputs = sum(1 for one in specs["input_specs"] if one.keys() & {"user_input", "constant_input"})
    outputs = sum(1 for one in specs["output_specs"] if "user_output" in one)
    signature = {
        "inputs": [],
        "outputs": [],
        "in_spec": torch_compat.structure_text(((0,) * inputs, {})),
        "out_spec": torch_compat.structure_text((0,) * outputs),
    }
    module["module_call_graph"] = [{"fqn": "", "signature": signature}]
    return described


def _tensors(
    file: TorchFile, kind: str, model: str, stored: dict[str, StoredTensor] | None = None
) -> dict[str, torch.Tensor]:
    """The file's "weights" or "constants". A raw one that is listed in `stored` is not read."""
    folder = f"data/{kind}"
    if f"{folder}/{model}.pt" in file.sizes:  # As torch 2.8 saves them.
        pickled: dict[str, torch.Tensor] = _unpickled(file, f"{folder}/{model}.pt", f"its {kind}")
        return pickled
    found = {}
    config = json.loads(file.read(f"{folder}/{model}_{kind}_config.json"))["config"]
    for name, entry in config.items():
        member, meta = f"{folder}/{entry['path_name']}", entry["tensor_meta"]
        if entry["use_pickle"]:
            found[name] = _unpickled(file, member, name)
            continue
        dtype, offset = torch_compat.dtype_of(meta["dtype"]), meta["storage_offset"]["as_int"]
        shape, strides = (tuple(n["as_int"] for n in meta[key]) for key in ("sizes", "strides"))
        place = StoredTensor(member, dtype.itemsize, shape, strides, offset, file.function)
        found[name] = torch.empty(shape, dtype=dtype, device="meta")
        if 0 in shape:
            found[name] = torch.empty(shape, dtype=dtype)
        elif file.sizes.get(member) == 0:  # It was exported with no data.
            continue
        elif stored is None:
            found[name] = read_tensor(file, place, dtype)
        else:
            stored[name] = place
    return found


def read_tensor(file: TorchFile, place: StoredTensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(bytearray(file.elements(place)), dtype=dtype).reshape(place.shape)


def _unpickled(file: TorchFile, member: str, what: str) -> Any:
    try:
        return torch.load(io.BytesIO(file.read(member)), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError) as error:
        raise InsightError(
            f"{file.name} keeps {what} as a pickle that is more than plain tensors. Loading it "
            "could run code, so it is refused. Export the model with plain tensors.",
            log=str(error),
        ) from None

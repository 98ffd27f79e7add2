"""Every call that is private to torch or to the FX importer. Only the jobs on a `.pt2` use it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy
import torch
from torch._export.serde import schema, serialize
from torch._guards import detect_fake_mode
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree
from torch.utils._sympy import functions

__all__ = ["OpOverload", "is_fake"]

TRACED_BATCH_NORM = torch.ops.aten._native_batch_norm_legit_no_training.default
CONVERT = torch.ops.aten._to_copy.default


def deserialize(described: Any, weights: dict[str, Any], constants: dict[str, Any]) -> Any:
    """The `ExportedProgram` of its JSON. With tensors for its arguments, it unpickles nothing."""
    typed = serialize._dict_to_dataclass(schema.ExportedProgram, described)
    with _reading_every_function():
        program = serialize.ExportedProgramDeserializer().deserialize(typed, weights, constants)
    values = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
    if (mode := detect_fake_mode(values)) is not None:
        _keep_only_symbols(mode.shape_env)
    return program


@contextlib.contextmanager
def _reading_every_function() -> Iterator[None]:
    """torch writes sizes with functions that its reader does not list, such as the square root."""
    reader, prefixes = serialize.GraphModuleDeserializer, ("OpaqueUnaryFn_", "BitwiseFn_")
    missing = {name: one for name, one in vars(functions).items() if name.startswith(prefixes)}
    parse = reader._parse_sym_expr

    def parse_with_all(self: Any, *arguments: Any, **options: Any) -> Any:
        self.sympy_functions |= missing
        return parse(self, *arguments, **options)

    reader._parse_sym_expr = parse_with_all
    try:
        yield
    finally:
        reader._parse_sym_expr = parse


def _keep_only_symbols(sizes: Any) -> None:
    """torch's reader lists a size such as `2 * batch` among the symbols, which stops a trace."""
    examples = sizes.backed_var_to_val
    for size in [one for one in examples if not one.is_Symbol]:
        for symbol, example in solved(size, examples.pop(size)).items():
            examples.setdefault(symbol, example)
    for size in [one for one in sizes.var_to_range if not one.is_Symbol]:
        del sizes.var_to_range[size]


def solved(size: Any, value: int) -> dict[Any, Any]:
    """The value of the symbol that makes a size such as `2 * batch + 1` this, if there is one."""
    symbols = [*size.free_symbols]
    line = size.as_poly(*symbols) if len(symbols) == 1 else None
    if line is None or line.degree() != 1:
        return {}
    factor, offset = line.all_coeffs()
    root = (value - offset) / factor
    return {symbols[0]: root} if root.is_Integer and root >= 0 else {}


def renamed(size: Any, names: Mapping[Any, str]) -> str:
    return str(size.xreplace({symbol: sympy.Symbol(name) for symbol, name in names.items()}))


def dtype_of(number: int) -> torch.dtype:
    return serialize.deserialize_scalar_type(number)


def structure_text(tree: object) -> str:
    """The nesting of inputs or outputs, as the JSON spells it."""
    return str(pytree.treespec_dumps(pytree.tree_structure(tree)))


def leaves(tree: object) -> list[Any]:
    """Nested inputs, flattened as the export flattens them."""
    return list(pytree.tree_leaves(tree))


def decompositions() -> dict[Any, Callable[..., Any]]:
    """The export's own, and then those that reach for primitives."""
    public = torch.export.default_decompositions().materialize()
    return {**torch._decomp.decomposition_table, **public}


def is_functional(op: OpOverload) -> bool:
    """Whether it neither changes nor aliases an argument."""
    return not op._schema.is_mutable and not any(one.alias_info for one in op._schema.returns)


def version_of(tensor: torch.Tensor) -> int:
    """It grows each time that the tensor is written in place."""
    return int(tensor._version)


def set_context_cache(importer: Any, cache: Any) -> None:
    """The cache is where the importer gets a node's location."""
    importer._cc = cache

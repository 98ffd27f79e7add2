"""The code that the back end really makes of each function, after register allocation."""

import re
from collections.abc import Iterable, Sequence

from iree_insight.errors import InsightError
from iree_insight.matrix.model import Code, FunctionCode
from iree_insight.matrix.modules import Module
from iree_insight.matrix.names import demangled
from iree_insight.matrix.rewrites import without_contraction
from iree_insight.toolchain.kernels.listings import assembly_functions
from iree_insight.toolchain.kernels.remarks import stacks
from iree_insight.toolchain.llvm.backend import assemble
from iree_insight.toolchain.llvm.clang import Clang

OF_RECORDS = Code(absence="Records hold no generated code. Give the source instead.")
OTHER_WIDTH = Code(absence="Code is generated only for the target's own register width.")
NOT_SAVED = Code(absence="This file was saved without generated code. Analyse the source again.")
# The module holds what all other flags decide.
_BACK_END_FLAG = re.compile(
    r"-O\w*|-f(no-)?(pic|pie|unroll-loops|(slp-)?vectorize|fast-math|fp-contract=.*)", re.I
)


def generate(
    clang: Clang,
    module: Module,
    symbols: Iterable[str],
    flags: Sequence[str],
    options: Sequence[str],
    contract: bool | None,
) -> Code:
    """`options` are LLVM's. A failure is a result, since the op counts hold without the code."""
    text, flags = module.text or "", [*filter(_BACK_END_FLAG.fullmatch, flags)]
    if contract is not None:
        options = [*options, f"-matrix-allow-contract={contract:d}"]
    if contract is False:
        text, flags = without_contraction(text), [*flags, "-ffp-contract=off"]
    flags += [word for option in options for word in ("-mllvm", option)]
    try:
        assembled = assemble(clang, text, module.machine, flags)
    except InsightError as error:
        return Code(absence=f"Code generation failed: {error}")
    frames, functions = stacks(assembled.remarks), {}
    for symbol, assembly in assembly_functions(assembled.assembly, symbols).items():
        stack_bytes, spills = frames.get(symbol, (None, None))
        size = assembled.symbol_sizes.get(symbol)
        functions[demangled(symbol)] = FunctionCode(size, stack_bytes, spills, assembly)
    return Code(functions)

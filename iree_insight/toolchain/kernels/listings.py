"""One function's text out of a listing of LLVM IR or assembly, without its debug information."""

import re
from collections.abc import Iterable

_DEBUG_LINE = re.compile(r"^(\s*\.(loc|cfi_\w+|file)\b.*|\.Ltmp\d+:|\s*#dbg_.*)\n", re.M)
_LABEL = re.compile(r'^(?:"([^"\n]+)"|([^\s":.][^\s":]*)):', re.M)
_FUNCTION_END = re.compile(r"^(?=\.?Lfunc_end\d+:|\s*\.cfi_endproc)", re.M)
_CALL = re.compile(r"^\t(?:callq?|jmp|bl?|tail)\t([A-Za-z_]\w*)(?:@\w+)?(?: +# TAILCALL)?$", re.M)


def llvm_function(module: str, symbol: str) -> str | None:
    found = re.search(rf'^define [^\n]*@"?{re.escape(symbol)}"?\(.*?^}}\n', module, re.M | re.S)
    return found and re.sub(r",? !dbg !\d+", "", _DEBUG_LINE.sub("", found[0]))


def assembly_function(listing: str, symbol: str) -> str | None:
    """From its label to its end. PTX and SPIR-V are given whole, as one entry point fills them."""
    if re.search(r"^\.version |spirv\.module", listing, re.M):
        return listing
    return assembly_functions(listing, [symbol]).get(symbol)


def assembly_functions(
    listing: str, symbols: Iterable[str], *, debug: bool = False
) -> dict[str, str]:
    """Those of these functions that a CPU's or an AMD GPU's listing has, in one pass over it.

    With `debug`, they keep their debug directives.
    """
    labels = {label[1] or label[2]: label.start() for label in _LABEL.finditer(listing)}
    prefix = "_" if ".subsections_via_symbols" in listing else ""  # Mach-O's.
    found = {}
    for symbol in symbols:
        start = labels.get(prefix + symbol, labels.get(symbol, labels.get(f"_{symbol}")))
        if start is not None and (end := _FUNCTION_END.search(listing, start)):
            text = listing[start : end.start()]
            found[symbol] = text if debug else _DEBUG_LINE.sub("", text)
    return found


def assembly_with_callees(
    listing: str, symbols: Iterable[str], *, debug: bool = False
) -> dict[str, str]:
    """For each CPU kernel, its function and then those of the listing that it may reach."""
    kernels = assembly_functions(listing, symbols, debug=debug)
    called = assembly_functions(listing, set(_CALL.findall(listing)), debug=debug)
    found = {}
    for symbol, text in kernels.items():
        reached, pending = dict[str, str](), _CALL.findall(text)
        while pending:
            if (name := pending.pop()) not in reached:
                reached[name] = called.get(name, "")
                pending += _CALL.findall(reached[name])
        found[symbol] = text + "".join(reached.values())
    return found

"""The executable through which IREE calls a kernel. It holds the kernel's object file."""

import re

from msgspec import Struct

from iree_insight.linked.cpu import Cpu

_OBJECT = re.compile(r'(path = "kernel_\w+\.o", data = )dense\w*<[^>]*> : vector<\d+xi8>')


class Signature(Struct, frozen=True):
    """The `function` takes so many `sizes`, a buffer of each of the `dtypes`, and a workgroup."""

    function: str
    sizes: int
    dtypes: tuple[str, ...]
    workgroups: int


def executable_text(
    name: str, kernel: Signature, cpu: Cpu, compiled: bytes, attributes: str = ""
) -> str:
    """A `stream.executable` with one export, both of this name. The sizes are its workload too.

    `attributes` are given to the call of the C++ function.
    """
    sizes = [f"%size{n}" for n in range(kernel.sizes)]
    typed = [f"{size}: index" for size in sizes]
    lines, operands, types = [], [*sizes], ["index"] * len(sizes)
    for n, dtype in enumerate(kernel.dtypes):
        element = "i8" if dtype == "i1" else dtype
        lines += [
            f"%view{n} = stream.binding.subspan %binding{n}[%zero]"
            f" : !stream.binding -> memref<1x{element}>",
            f"%parts{n}:4 = iree_codegen.extract_strided_metadata %view{n}"
            f" : memref<1x{element}> -> memref<{element}>, index, index, index",
        ]
        operands += [f"%parts{n}#0", f"%parts{n}#1"]
        types += [f"memref<{element}>", "index"]
    bindings = [f"%binding{n}: !stream.binding" for n in range(len(kernel.dtypes))]
    signature, body = ", ".join([*types, "index"]), "\n      ".join(lines)
    return f"""stream.executable private @{name} attributes {{
    hal.executable.objects = #hal.executable.objects<{{
      #hal.executable.target<"llvm-cpu", "{cpu.format}"> = [#hal.executable.object<{{
        path = "{kernel.function}.o",
        data = {_literal(compiled)}
      }}>]}}>}} {{
  stream.executable.export public @{name} workgroups({", ".join(typed)}) -> (index, index, index) {{
    %count = arith.constant {kernel.workgroups} : index
    %one = arith.constant 1 : index
    stream.return %count, %one, %one : index, index, index
  }}
  builtin.module {{
    func.func private @{kernel.function}({signature})
        attributes {{hal.import.static, llvm.bareptr = true}}
    func.func @{name}({", ".join([*typed, *bindings])}) {{
      %zero = arith.constant 0 : index
      %workgroup = stream.dispatch.workgroup.id[0] : index
      {body}
      func.call @{kernel.function}({", ".join([*operands, "%workgroup"])}) {{{attributes}}}
          : ({signature}) -> ()
      return
    }}
  }}
}}
"""


def with_object(printed: str, compiled: bytes) -> str:
    """An executable as IREE prints it, with another object file for its kernel."""
    return _OBJECT.sub(lambda found: found[1] + _literal(compiled), printed)


def _literal(compiled: bytes) -> str:
    return f'dense<"0x{compiled.hex()}"> : vector<{len(compiled)}xi8>'

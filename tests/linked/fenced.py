"""Calls kernels on buffers that lie against pages which nothing may touch. A stray access crashes.

python fenced.py LIBRARY CALLS.json
"""

import ctypes
import json
import mmap
import sys
from pathlib import Path

LIBC, PAGE = ctypes.CDLL(None), mmap.PAGESIZE


def fenced(size, at_end):
    """The memory, and the address in it of `size` bytes that touch one of its two fences."""
    inner = -(-size // PAGE) * PAGE
    memory = mmap.mmap(-1, inner + 2 * PAGE)
    memory.write(b"\x3c" * len(memory))
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (start, start + PAGE + inner):
        assert LIBC.mprotect(ctypes.c_void_p(page), ctypes.c_size_t(PAGE), 0) == 0
    return memory, start + PAGE + (inner - size) * at_end


calls = json.loads(Path(sys.argv[2]).read_text())
table = (ctypes.c_void_p * len(calls)).in_dll(ctypes.CDLL(sys.argv[1]), "kernels")
for function, (name, sizes, buffers, workgroups) in zip(table, calls, strict=True):
    print(name, flush=True)
    for at_end in (False, True):
        held = [fenced(size, at_end) for size in buffers]
        words = [*sizes, *(word for _, address in held for word in (address, 0))]
        kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_long] * (len(words) + 1))(function)
        for workgroup in range(workgroups):
            kernel(*words, workgroup)

"""Runs the compiled model in this folder. It needs only NumPy and IREE's runtime.

    from model import Model

    model = Model()
    outputs = model(x)  # By position or by name.
    logits, cache = model.decode(token, cache)  # Another entry point, or model["any name"].

This file is the same in every folder. All that it knows of the model is in model.json.
"""

import functools
import json
import math
import operator
import os
import platform
import subprocess
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime
from iree.runtime import _binding
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Facts = Mapping[str, Any]


class Model:
    """The model with its weights and its state, which lasts from one call to the next.

    `cores` replaces the number that it was timed on. A call gives an array, or a tuple of them if
    there are several results.
    """

    def __init__(self, *, cores: int | None = None, check_cpu: bool = True) -> None:
        facts = json.loads((_FOLDER / "model.json").read_text("utf-8"))
        if cores is not None and operator.index(cores) < 1:
            raise ValueError(f"cores must be at least 1, not {cores}.")
        if check_cpu and facts["cpu"]:
            _require_cpu(facts["cpu"]["architecture"], facts["cpu"]["features"])
        self._session = _Session(facts, cores)
        self._default: str = facts["default"]
        self._functions = {one["name"]: Function(self._session, one) for one in facts["functions"]}

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> Any:
        return self._functions[self._default](*values, **named)

    def __getitem__(self, name: str) -> "Function":
        return self._function(name, KeyError)

    def __getattr__(self, name: str) -> "Function":
        return self._function(name, AttributeError)

    def __repr__(self) -> str:
        return f"<Model: {'; '.join(map(repr, self._functions.values()))}>"

    def array(self, values: ArrayLike) -> Array:
        """A copy that goes into calls as a result does, with no further copy on a CPU."""
        return self._session.read(self._session.copy_in(np.asarray(values)))

    def _function(self, name: str, error: type[Exception]) -> "Function":
        functions: dict[str, Function] = vars(self).get("_functions", {})
        if name not in functions:
            raise error(f"There is no entry point {name!r}. There are: {[*functions]}.")
        return functions[name]


class Function:
    """An entry point. An argument that the model updates in place is updated for the caller too."""

    def __init__(self, session: "_Session", facts: Facts) -> None:
        self.name: str = facts["name"]
        self._session, self._guards = session, facts["guards"]
        self._unsigned_results: list[int] = facts["unsigned_results"]
        guarded = {name for guard in self._guards for name in guard["names"]}
        self._arguments = [_Argument(one, one["name"] in guarded) for one in facts["arguments"]]
        self._function = session.module.lookup_function(self.name)
        self._is_async = self._function.reflection.get("iree.abi.model") == "coarse-fences"
        self._known_sizes: set[tuple[int, ...]] = set()

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self._arguments))})"

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> Any:
        given, session, sizes = self._in_order(values, named), self._session, dict[str, int]()
        arrays = [one.checked(x, sizes) for one, x in zip(self._arguments, given, strict=True)]
        with session.lock:
            if tuple(sizes.values()) not in self._known_sizes:
                self._admit(sizes)
            inputs, updates = runtime.VmVariantList(len(arrays) + 2), []
            for argument, array in zip(self._arguments, arrays, strict=True):
                if not argument.is_tensor:
                    push = inputs.push_float if array.dtype.kind == "f" else inputs.push_int
                    push(array.item())
                    continue
                if (view := session.view_of(array)) is None:
                    view = session.copy_in(array)
                    if argument.is_written:
                        updates.append((array, view))
                inputs.push_ref(view)
            results = session.invoke(self._function, inputs, self._is_async)
            for array, view in updates:
                array[...] = session.read(view)
        for position in self._unsigned_results:
            results[position] = results[position].view(f"u{results[position].itemsize}")
        return results[0] if len(results) == 1 else tuple(results)

    def _in_order(self, values: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        if not named and len(values) == len(self._arguments):
            return values
        rest = [one.name for one in self._arguments[len(values) :]]
        if len(values) > len(self._arguments):
            fault = f"{self.name} was given {len(values)} arguments"
        elif extra := sorted(named.keys() - rest):
            is_known = any(one.name == extra[0] for one in self._arguments)
            fault = f"{extra[0]!r} was given twice" if is_known else f"{extra[0]!r} is no argument"
        elif missing := [name for name in rest if name not in named]:
            fault = f"{missing[0]!r} is missing"
        else:
            return [*values, *(named[name] for name in rest)]
        raise TypeError(f"{fault}. The call is {self!r}.")

    def _admit(self, sizes: Mapping[str, int]) -> None:
        """Checks sizes that no recent call had."""
        for guard in self._guards:
            if not _holds(guard["condition"], sizes):
                found = ", ".join(f"{name} is {sizes[name]}" for name in guard["names"])
                raise ValueError(f"{self.name} was exported for {guard['text']}, but {found}.")
        if len(self._known_sizes) >= _MOST_KNOWN_SIZES:
            self._known_sizes.clear()
        self._known_sizes.add(tuple(sizes.values()))
        # The allocator keeps buffers by size, so a growing cache would fill it with useless ones.
        self._session.device.allocator.trim()


class _Argument:
    def __init__(self, facts: Facts, is_guarded: bool) -> None:
        self.name: str = facts["name"]
        self.is_tensor: bool = facts["is_tensor"]
        self.is_written: bool = facts["is_written"]
        self._is_signless, self._is_size = facts["is_signless"], is_guarded and not facts["shape"]
        self._shape: list[int | str] = facts["shape"]
        self._dynamic = [(n, size) for n, size in enumerate(self._shape) if isinstance(size, str)]
        self._dtype = next((one for one in _ELEMENT_TYPES if one.name == facts["dtype"]), None)

    def __repr__(self) -> str:
        shape = f"[{', '.join(map(str, self._shape))}]" if self.is_tensor else ""
        return f"{self.name}: {self._dtype}{shape}"

    def checked(self, value: Any, sizes: dict[str, int]) -> Array:
        """The value as an array. Its dynamic sizes are added to `sizes`."""
        if self._dtype is None:
            raise TypeError(f"{self.name} is of a type that cannot be passed from NumPy.")
        array = np.asarray(value)
        if array.dtype != self._dtype:
            array = self._converted(value, array, self._dtype)
        shape, wanted = [*array.shape], self._shape.copy()
        if len(shape) == len(wanted):
            for axis, name in self._dynamic:
                wanted[axis] = sizes.setdefault(name, shape[axis])
        if shape != wanted:
            fault = f"The model takes {self!r}, and was given the shape {array.shape}"
            for axis, name in self._dynamic:
                if len(shape) == len(wanted) and shape[axis] != sizes[name]:
                    raise ValueError(f"{fault}, but {name} is {sizes[name]} elsewhere in the call.")
            raise ValueError(f"{fault}.")
        if self.is_written and not array.flags.writeable:
            raise ValueError(f"The model updates {self.name} in place, and was given it read-only.")
        if self._is_size:
            sizes[self.name] = int(array)
        return array

    def _converted(self, value: Any, array: Array, wanted: "np.dtype[Any]") -> Array:
        """MLIR's integers have no sign. Python's numbers and lists have no width."""
        if self._is_signless and wanted.kind == "i" and array.dtype == f"u{wanted.itemsize}":
            return array.view(wanted)
        is_plain = not hasattr(value, "dtype") or not self.is_tensor
        kinds = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(wanted.kind, "biuf")
        if not is_plain or (array.size and array.dtype.kind not in kinds):
            raise TypeError(f"The model takes {self!r}, and was given {array.dtype}.")
        converted = array.astype(wanted)
        if wanted.kind in "iu" and not np.array_equal(converted, array):
            raise ValueError(f"The model takes {self!r}, which cannot hold the given value.")
        return converted


class _Memory:
    """The base of an array that lies in one of the runtime's buffers. It keeps that alive."""

    def __init__(self, view: Any, data: Array, device: Any) -> None:
        self.view, self.data, self.device = view, data, device

    def array(self) -> Array:
        if self.data.dtype.isbuiltin == 1:
            self.__array_struct__ = self.data.__array_struct__
            array = np.asarray(self)
            del self.__array_struct__
            return array
        # A narrow float has no type code, so it needs the slower protocol.
        described = {"typestr": f"|V{self.data.itemsize}", "descr": self.data.dtype}
        self.__array_interface__ = self.data.__array_interface__ | described
        return np.asarray(self)

    def __del__(self) -> None:
        del self.data, self.view  # A buffer must go before its device does.


class _Session:
    """The loaded module, on a device with the settings that it was timed with."""

    def __init__(self, facts: Facts, cores: int | None) -> None:
        self.lock = threading.Lock()
        self._is_cpu = facts["drivers"] == ["cpu"]
        self._has_workers = self._is_cpu and (cores or facts["cores"]) != 1
        # A buffer that is shared with the model's state could change under the caller's hands.
        self._shares_memory = self._is_cpu and not facts["has_state"]
        # Once it has freed so large a block, glibc reuses the memory of smaller ones. Otherwise
        # each step of a growing cache would get fresh pages, and pay for their faults.
        np.empty(31 << 20, np.uint8)
        instance = runtime.VmInstance()
        devices = [_device(driver, facts, cores) for driver in facts["drivers"]]
        self.device = devices[0]
        providers = []
        for scope, files in facts["parameters"].items():
            index = runtime.ParameterIndex()
            for file in files:
                index.load(_existing(file))  # It is mapped, not read.
                if file.startswith("stand-ins"):
                    warnings.warn(f"{file} has made-up weights. See README.txt.", stacklevel=3)
            providers.append(index.create_provider(scope=scope))
        self.module = runtime.VmModule.mmap(instance, _existing(facts["module"]))
        modules = [
            runtime.create_io_parameters_module(instance, *providers),
            runtime.create_hal_module(instance, devices=devices),
            self.module,
        ]
        self._context = runtime.VmContext(instance, modules)

    def invoke(self, function: Any, inputs: Any, is_async: bool) -> list[Array]:
        outputs = runtime.VmVariantList(1)
        if is_async:
            done = runtime.HalFence.create_at(self.device.create_semaphore(0), 1)
            inputs.push_ref(runtime.HalFence(0))
            inputs.push_ref(done)
        is_batched = self._has_workers and _change_policy("SCHED_OTHER", "SCHED_BATCH")
        try:
            self._context.invoke(function, inputs, outputs)
            if is_async:
                done.wait()
        finally:
            if is_batched:
                _change_policy("SCHED_BATCH", "SCHED_OTHER")
        return [
            self.read(one.deref(runtime.HalBufferView))
            if isinstance(one, runtime.VmRef)
            else np.asarray(one)
            for one in map(outputs.get_variant, range(len(outputs)))
        ]

    def view_of(self, array: Array) -> Any:
        """The buffer view that this array is, if it is a whole result of this model."""
        base: object = array.base
        memory = base[0] if isinstance(base, tuple) else base
        if not isinstance(memory, _Memory) or memory.device is not self.device:
            return None
        is_whole = array.shape == memory.data.shape and array.dtype == memory.data.dtype
        return memory.view if is_whole else None

    def copy_in(self, array: Array) -> Any:
        if array.dtype not in _ELEMENT_TYPES:
            raise TypeError(f"IREE's runtime has no element type for {array.dtype}.")
        place = runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT
        if self._is_cpu or not array.size:
            buffer = self.device.allocator.allocate_buffer(*place, max(array.nbytes, 1))
        else:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            buffer = self.device.allocator.allocate_buffer_copy(*place, self.device, data)
        if self._is_cpu:
            _mapped(buffer, array.shape, array.dtype)[...] = array
        return runtime.HalBufferView(buffer, array.shape, _ELEMENT_TYPES[array.dtype])

    def read(self, view: Any) -> Array:
        shape, dtype = tuple(view.shape), _DTYPES.get(view.element_type)
        if dtype is None:
            raise TypeError(f"NumPy has no type for the elements of {view}.")
        if 0 in shape:
            return np.empty(shape, dtype)
        if not self._is_cpu:
            return _mapped(self._on_the_host(view.get_buffer()), shape, dtype).copy()
        data = _mapped(view, shape, dtype)
        return _Memory(view, data, self.device).array() if self._shares_memory else data.copy()

    def _on_the_host(self, buffer: Any) -> Any:
        staging = self.device.allocator.allocate_buffer(
            runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE,
            runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED,
            buffer.byte_length(),
        )
        done = self.device.create_semaphore(0)
        self.device.queue_copy(buffer, staging, [], [(done, 1)])
        done.wait(1)
        return staging


def _mapped(buffer: Any, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> Array:
    """The runtime's own `asarray` is five times slower, but some releases let only that write."""
    mapping = buffer.map()
    data: Array = np.ndarray(shape, dtype, mapping)
    return data if data.flags.writeable else mapping.asarray(shape, dtype)


def _change_policy(old: str, new: str) -> bool:
    """Linux lets a thread that wakes displace the worker that woke it, unless it is a batch one.

    IREE's caller then spins until that worker runs again, which can be milliseconds later.
    """
    try:
        if is_changed := os.sched_getscheduler(0) == getattr(os, old):
            os.sched_setscheduler(0, getattr(os, new), os.sched_param(0))
    except (AttributeError, OSError):
        return False
    return bool(is_changed)


def _existing(name: str) -> str:
    if not (_FOLDER / name).is_file():
        raise FileNotFoundError(f"{_FOLDER} has no {name}. See its README.txt.")
    return str(_FOLDER / name)


def _device(driver: str, facts: Facts, cores: int | None) -> Any:
    """The runtime's flags belong to the process, and a driver reads them when it is made."""
    if driver == "cpu":
        is_oversubscribed = facts["oversubscribed"] and cores is None
        cores = cores or facts["cores"]
        driver = "local-sync" if cores == 1 else "local-task"
        _binding.parse_flags(
            f"--task_topology_group_count={cores if is_oversubscribed else 0}",
            f"--task_topology_max_group_count={cores or os.cpu_count() or 1}",
        )
    return _binding.create_hal_driver(driver).create_default_device(facts["allocators"])


def _require_cpu(architecture: str, features: Sequence[str]) -> None:
    """An instruction that the CPU lacks would kill the process, with no message."""
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    advice = "Build it again for this CPU, as README.txt describes."
    if machine != architecture:
        raise RuntimeError(f"The model was built for {architecture}, not {machine}. {advice}")
    if lacking := sorted(_absent_features().intersection(features)):
        raise RuntimeError(f"The model needs {', '.join(lacking)}, which this CPU lacks. {advice}")


@functools.cache
def _absent_features() -> frozenset[str]:
    """By LLVM's names. Linux tells of a few that the runtime's own tool does not know."""
    absent: set[str] = set()
    for tool in Path(runtime.__file__).parent.parent.glob("_runtime_libs/iree-cpuinfo*"):
        words = subprocess.run([tool], capture_output=True, text=True).stdout.split()
        absent |= {name for name, has in zip(words[::2], words[1::2], strict=False) if has == "0"}
    if platform.machine() == "x86_64" and (listing := Path("/proc/cpuinfo")).is_file():
        present = set(listing.read_text().split())
        absent |= {name for name, flag in _LINUX_FLAGS.items() if flag not in present}
    return frozenset(absent)


def _holds(condition: Any, sizes: Mapping[str, int]) -> bool:
    """A condition is a number, the name of a size, or a list of an operator and its operands."""

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return _OPERATORS[node[0]](*map(value, node[1:]))
        return sizes[node] if isinstance(node, str) else node

    try:
        return bool(value(condition))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return False


_FOLDER = Path(__file__).resolve().parent
_MOST_KNOWN_SIZES = 1024
_LINUX_FLAGS = {"avxvnni": "avx_vnni", "bmi": "bmi1", "lzcnt": "abm"}
_LINUX_FLAGS |= {name: name for name in ("bmi2", "gfni", "movbe", "popcnt")}
_ARITHMETIC = "add sub mul truediv floordiv mod pow neg pos abs and_ or_ xor not_ eq ne lt le gt ge"
_MATH = "floor ceil trunc sqrt exp log log2"
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in _ARITHMETIC.split()},
    **{name: getattr(math, name) for name in _MATH.split()},
    "min": min,
    "max": max,
    "float": float,
    "round": round,
    "all": lambda *values: all(values),
    "any": lambda *values: any(values),
    "if": lambda test, then, otherwise: then if test else otherwise,
}
# The runtime's name for each element type, by NumPy's. The runtime itself brings in the narrow
# floats, where it has them.
_NAMES = {"bool": "BOOL_8", "bfloat16": "BFLOAT_16"}
_NAMES |= {f"int{bits}": f"INT_{bits}" for bits in (8, 16, 32, 64)}
_NAMES |= {f"uint{bits}": f"UINT_{bits}" for bits in (8, 16, 32, 64)}
_NAMES |= {f"float{bits}": f"FLOAT_{bits}" for bits in (16, 32, 64)}
_NAMES |= {f"complex{bits}": f"COMPLEX_{bits}" for bits in (64, 128)}
_NAMES |= {"float8_e4m3fn": "FLOAT_8_E4M3_FN", "float8_e4m3fnuz": "FLOAT_8_E4M3_FNUZ"}
_NAMES |= {"float8_e5m2": "FLOAT_8_E5M2", "float8_e5m2fnuz": "FLOAT_8_E5M2_FNUZ"}
_ELEMENT_TYPES: dict["np.dtype[Any]", int] = {
    np.dtype(name): int(getattr(runtime.HalElementType, own))
    for name, own in _NAMES.items()
    if name in np.sctypeDict
}
_DTYPES = {number: dtype for dtype, number in _ELEMENT_TYPES.items()}
_DTYPES |= {
    int(getattr(runtime.HalElementType, f"SINT_{bits}")): np.dtype(f"int{bits}")
    for bits in (8, 16, 32, 64)
}

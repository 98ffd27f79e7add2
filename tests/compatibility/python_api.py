"""The facts of the Python surface: names, signatures, frames and widgets."""

import contextlib
import inspect
from inspect import Parameter

import anywidget
import pandas as pd

import iree_insight as ii
from iree_insight import demo
from tests.compatibility.frames import attributes, is_frame, public_names

MODEL = """
util.global private @weight = dense<[1.5, 2.5, 3.5, 4.5]> : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %weight = util.global.load @weight : tensor<4xf32>
  %y = arith.mulf %x, %weight : tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.mulf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
"""
MATRIX = """
typedef float m __attribute__((matrix_type(4, 4)));
void square(m *a) { *a = *a * *a; }
"""
_PROTOCOLS = (
    *("__contains__", "__eq__", "__getitem__", "__hash__", "__iter__", "__len__"),
    "_repr_mimebundle_",
)


def results():
    """One small result of each kind."""
    analysis = ii.analyze(MODEL)
    matrix = ii.matrix_remarks(MATRIX, target="x86_64-linux-gnu")
    return {
        "Analysis": analysis,
        "MatrixAnalysis": matrix,
        "Comparison(models)": ii.compare(analysis, analysis),
        "Comparison(matrices)": ii.compare(matrix, matrix),
        "Sweep": ii.sweep(MODEL, {"NUM_CORES": [1, 2]}),
        "Tuning": ii.tune(MODEL, budget_s=0.001),
    }


def _called_frames(analysis):
    """The frames that are the results of calls. Those that are attributes are found unaided."""
    return {
        "Analysis.benchmark()": analysis.benchmark(against=analysis),
        "Analysis.codegen()": analysis.codegen(),
        "Analysis.breakdown()": analysis.breakdown(0),
        "Analysis.estimate()": analysis.estimate(),
        "Analysis.measure()": analysis.measure(repeats=2),
        "Analysis.module_size()": analysis.module_size(),
        "Analysis.storage_options()": analysis.storage_options(),
        "Analysis.stored_as()": analysis.stored_as("f16"),
        "Analysis.value_stats()": analysis.value_stats(),
        "Analysis.verify()": analysis.verify(reference=analysis),
        "canonicalize()": ii.canonicalize(MODEL),
        "check_widths()": ii.check_widths(MODEL),
        "triage()": ii.triage(MODEL),
    }


def frames(results):
    found = _called_frames(results["Analysis"])
    for kind, result in results.items():
        found |= {f"{kind}.{n}": one for n, one in attributes(result).items() if is_frame(one)}
    for name, frame in found.items():
        if isinstance(frame, pd.Series):
            yield from (f"frame {name} has the key {key}: {frame.dtype}" for key in frame.index)
            continue
        yield from (f"frame {name} has the column {key}: {frame[key].dtype}" for key in frame)
        yield from (f"frame {name} has attrs[{key!r}]" for key in frame.attrs)
        if not pd.api.types.is_integer_dtype(frame.index):
            yield from (f"frame {name} has the row {key}" for key in frame.index)


def widgets(results):
    with contextlib.closing(anywidget.AnyWidget()) as bare:
        inherited = set(dir(bare))
    for kind, result in results.items():
        with contextlib.closing(result.widget()) as widget:
            for name in set(public_names(widget)) - inherited:
                if widget.has_trait(name):
                    yield f"widget {kind} has the trait {name}"
                else:
                    yield from _member(f"{kind}.widget().{name}", type(widget), name)


def names():
    for prefix, module in (("", ii), ("demo.", demo)):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value):
                yield from _class(prefix + name, value)
            elif callable(value):
                yield from _callable(prefix + name, inspect.signature(value).parameters.values())
            else:
                yield f"python {prefix}{name} is a {type(value).__name__}"
    yield from (f"python InsightError.{name} is an attribute" for name in vars(ii.InsightError("")))


def _class(name, cls):
    yield f"python {name} is a class"
    is_error = issubclass(cls, Exception)
    if is_error:
        yield f"python {name} is an Exception"
    # Users get a result from a function. Its constructor takes private types.
    if not hasattr(cls, "widget"):
        yield from _callable(name, inspect.signature(cls).parameters.values())
    for member in set(public_names(cls)) - set(dir(Exception) if is_error else ()):
        yield from _member(f"{name}.{member}", cls, member)
    for protocol in _PROTOCOLS:
        if getattr(cls, protocol, None) not in (None, getattr(object, protocol, None)):
            yield f"python {name} has {protocol}"


def _member(name, cls, member):
    value = getattr(cls, member, None)
    if not callable(value):
        yield f"python {name} is an attribute"
        return
    parameters = list(inspect.signature(value).parameters.values())
    if inspect.isfunction(inspect.getattr_static(cls, member)):
        del parameters[0]
    else:
        yield f"python {name} needs no instance"
    yield from _callable(name, parameters)


def _callable(name, parameters):
    yield f"python {name} is callable"
    for position, one in enumerate(parameters):
        if one.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"python {name} takes {one.kind.description} arguments"
            continue
        if one.kind != Parameter.KEYWORD_ONLY:
            yield f"python {name}({one.name}) is at position {position}"
        if one.kind != Parameter.POSITIONAL_ONLY:
            yield f"python {name}({one.name}) is a keyword"
        if one.default is not Parameter.empty:
            yield f"python {name}({one.name}) defaults to {one.default!r}"
    # A new parameter with no default loses one of these.
    signature = inspect.Signature(list(parameters))
    for count in range(len(parameters) + 1):
        with contextlib.suppress(TypeError):
            signature.bind(*range(count))
            yield f"python {name} takes a call of {count} by position"

"""The generated code that a device would run."""

from collections.abc import Sequence
from dataclasses import replace

from iree_insight.cost.settings import differing
from iree_insight.derived import derived, recently_derived
from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import codegen_flags
from iree_insight.errors import InsightError
from iree_insight.model.codegen import kernel_codes, known_kernel_codes
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.program.codegen import KernelCode


def for_target(invocation: Invocation, device: DeviceDesc) -> Invocation:
    """The same call, compiled for the device's target unless the user's flags name one."""
    recipe = invocation.model.recipe.with_device(device)
    flags = recipe.request().flags
    if flags == invocation.program.provenance.flags:
        return invocation
    compiles = _other_targets(invocation.model)
    if flags not in compiles:
        compiles[flags] = invocation.model.recompile(recipe)
    return Invocation.of(compiles[flags]).with_binding(invocation.binding)


@derived
def _other_targets(_model: CompiledModel) -> dict[tuple[str, ...], CompiledModel]:
    return {}


def known_codes(invocation: Invocation, device: DeviceDesc) -> Sequence[KernelCode] | None:
    """The code with the device's settings, if it is at hand. This never runs a compiler."""
    known = map(known_kernel_codes, _with_its_code(invocation, device))
    return next((codes for codes in known if codes is not None), None)


def _with_its_code(invocation: Invocation, device: DeviceDesc) -> list[CompiledModel]:
    """No shape changes these, and a dashboard asks for them at each step of a slider."""
    found = _by_device(invocation.model, device)
    if not found:
        models = _candidates(invocation.model, device)
        found[:] = [one for one in models if _gives_its_code(invocation, one, device)]
    return found


@recently_derived
def _by_device(_model: CompiledModel, _device: DeviceDesc) -> list[CompiledModel]:
    return []


def generated_codes(invocation: Invocation, device: DeviceDesc) -> Sequence[KernelCode]:
    if (codes := known_codes(invocation, device)) is not None:
        return codes
    return kernel_codes(_with_its_code(invocation, device)[0])


def codes_if_possible(invocation: Invocation, device: DeviceDesc) -> Sequence[KernelCode] | None:
    """None where the code cannot be generated, as for a saved file whose model is gone."""
    try:
        return generated_codes(invocation, device)
    except InsightError:
        return None


def _candidates(model: CompiledModel, device: DeviceDesc) -> list[CompiledModel]:
    """The model with each set of flags that may give the device's code."""
    if device.type == "GPU":
        return [model]
    return [
        replace(model, recipe=replace(model.recipe, codegen=flags))
        for flags in dict.fromkeys([model.recipe.codegen_flags, (), codegen_flags(device)])
    ]


def _gives_its_code(invocation: Invocation, model: CompiledModel, device: DeviceDesc) -> bool:
    """The flags need not be the device's own, since a default may be spelt out."""
    flags = model.recipe.codegen_flags
    if device.type == "GPU" or flags == codegen_flags(device):
        return True
    return not differing(invocation, Measurement(invocation.binding, (), flags), device)

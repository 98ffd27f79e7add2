"""What a target's name tells: which backend compiles for it, and which preset is nearest."""

import platform
import re

from iree_insight.device import host
from iree_insight.toolchain.architectures import host_architecture

_AMD_GPU = r"gfx|cdna|rdna|mi\d|rx\d|w\d|r\d{4}|v7\d\d|phoenix|strix-"
_NVIDIA_GPU = r"sm_|rtx|a100|pascal|volta|turing|ampere|ada$"
_HOPPER = r"(g?h[12]00|h800|hopper|sm_90a?)$"
# Names that IREE lacks, each with a target that it has. A card also runs an older target's PTX.
_GPU_TARGETS = {
    _HOPPER: "sm_89",
    r"(l4|l40s?)$": "sm_89",
    r"(a10g?|a16|a40)$": "sm_86",
    r"(a30|a800)$": "sm_80",
    r"t4$": "sm_75",
    r"v100$": "sm_70",
    r"adreno.+": "adreno",
}
_GPU_PRESETS = {
    "h100": _HOPPER,
    "a100": _NVIDIA_GPU,
    "rx9070xt": r"gfx1[01]|gfx120|rdna|rx\d|w\d|r\d{4}|v7\d\d|phoenix|strix-",
    "mi300x": f"{_AMD_GPU}|$",
    "adreno-740": "adreno",
}
# The processors that have no 64-bit mode, by the triple that they need.
_CPU_TRIPLES = {
    r"cortex-a(5|7|8|9|12|15|17)$": "armv7a-linux-gnueabihf",
    r"cortex-a32$": "armv8a-linux-gnueabihf",
    r"cortex-r(4f?|5|7|8)$": "armv7r-none-eabi",
    r"cortex-r52(plus)?$": "armv8r-none-eabi",
    r"cortex-m(0|0plus|1)$": "thumbv6m-none-eabi",
    r"cortex-m3$": "thumbv7m-none-eabi",
    r"cortex-m[47]$": "thumbv7em-none-eabi",
    r"cortex-m23$": "thumbv8m.base-none-eabi",
    r"cortex-m(33|35p)$": "thumbv8m.main-none-eabi",
    r"cortex-m(52|55|85)$": "thumbv8.1m.main-none-eabi",
    r"arm11\d\d": "armv6-linux-gnueabihf",
    r"sifive-e\d|(generic|rocket)-rv32": "riscv32-none-elf",
}
# The first that matches a triple or a CPU's name wins.
_CPU_PRESETS = {
    "apple-m1": r"^apple-|(aarch64|arm64)-apple",
    "neoverse-v2": r"^(neoverse-v|grace)",
    "cortex-a76": r"^(aarch64|arm|thumb|cortex-|neoverse-)",
    "spacemit-x60": r"^(riscv|spacemit-|sifive-)",
    "avx512-server": r"^(x86-64-v4|znver[4-9]|skylake-avx512|(cascade|cooper|ice|tiger|rocket)lake)"
    r"|rapids",
    "avx2-server": r"^(x86|znver|haswell|broadwell|skylake|(alder|raptor|meteor|arrow)lake)",
}


def gpu_target(name: str) -> str:
    """IREE's name for the GPU."""
    return _first_match(_GPU_TARGETS, name) or name.lower()


def gpu_backend(name: str) -> str:
    """`rocm`, `cuda`, or `vulkan` for any other GPU."""
    if re.match(_NVIDIA_GPU, gpu_target(name)):
        return "cuda"
    return "rocm" if re.match(_AMD_GPU, name.lower()) else "vulkan"


def gpu_preset(name: str) -> str:
    """A GPU with no name is an MI300X. One of no preset's family is taken to be a phone's."""
    presets = {pattern: preset for preset, pattern in _GPU_PRESETS.items()}
    found = _first_match(presets, name) or _first_match(presets, gpu_target(name))
    return found or "mali-g715"


def narrow_triple(cpu: str) -> str | None:
    """The triple of a 32-bit CPU."""
    return _first_match(_CPU_TRIPLES, cpu)


def _first_match(table: dict[str, str], name: str) -> str | None:
    return next((value for form, value in table.items() if re.match(form, name.lower())), None)


def cpu_preset(*names: str) -> str | None:
    """The preset of the same family as a triple or a CPU, if there is one."""
    for preset, pattern in _CPU_PRESETS.items():
        if any(re.search(pattern, name.lower()) for name in names):
            return preset
    return None


def is_amd(cpu: str) -> bool:
    """A name that is of no maker's CPU is taken to be of this machine's."""
    if re.fullmatch(r"|host|generic|x86-64(-v\d)?", cpu.lower()):
        return "AMD" in host.detect()[0]
    return cpu.lower().startswith(("znver", "bdver", "btver"))


def host_preset() -> str:
    if host_architecture() == "aarch64":
        return "apple-m1" if platform.system() == "Darwin" else "cortex-a76"
    return "avx512-server" if host.detect()[1].get("MAX_VECTOR_WIDTH") == 512 else "avx2-server"

"""Ready-made devices. A figure stands under its source, or under `ASSUMED`."""

from collections.abc import Mapping
from dataclasses import dataclass

from iree_insight.derived import derived
from iree_insight.device.description import DeviceDesc

ASSUMED = "assumed"
KIB, MIB, GIB = 2**10, 2**20, 2**30
Figures = Mapping[str, float | str]
_RASPBERRY_PI = (
    "https://github.com/raspberrypi/documentation/blob/07b21c3"
    "/documentation/asciidoc/computers/processors/bcm2712.adoc"
)
_SPACEMIT = (
    "https://github.com/spacemit-com/docs-chip/blob/01460c8/en/key_stone/k1/k1_docs/k1_ds.md"
)


@dataclass(frozen=True)
class Preset:
    type: str
    description: str
    target: Figures
    by_source: Mapping[str, Figures]

    @property
    @derived
    def device(self) -> DeviceDesc:
        figures = {key: value for found in self.by_source.values() for key, value in found.items()}
        return DeviceDesc(0, self.type, self.description, **self.target, **figures)

    def source(self, key: str) -> str | None:
        return next((source for source, found in self.by_source.items() if key in found), None)


def _peaks(scale: float, **rates: float) -> Figures:
    """One core's rates: operations a cycle times GHz, or a device's TOP/s times 1000 / cores."""
    return {f"PEAK_GOPS_{name}": round(rate * scale, 1) for name, rate in rates.items()}


def _cache_bandwidths(ghz: float, **bytes_a_cycle: float) -> Figures:
    return {
        f"{level}_BANDWIDTH_IN_GB_PER_S": round(width * ghz, 1)
        for level, width in bytes_a_cycle.items()
    }


def _latencies(**cycles: float) -> Figures:
    return {f"{kind}_LATENCY_IN_CYCLES": count for kind, count in cycles.items()}


def _core(ghz: float, issue: float, shuffles: float, stores: float, divisions: float) -> Figures:
    return {
        "CLOCK_IN_GHZ": ghz,
        "INSTRUCTIONS_PER_CYCLE": issue,
        "SHUFFLES_PER_CYCLE": shuffles,
        "STORES_PER_CYCLE": stores,
        "DIVISIONS_PER_CYCLE": divisions,
        "MASKED_STORES_PER_CYCLE": 1,
        "INTEGER_MULTIPLIES_PER_CYCLE": 2,
        "BRANCHES_PER_CYCLE": 1.1,
        "NARROW_SPEEDUP": 1,
        **_latencies(ADD=2, MULTIPLY=4, MULTIPLY_ADD=4, COMPARE=4, FORWARDING=5),
        "TLB_SIZE_IN_PAGES": 3000,
        "WORKER_WAKE_IN_NS": 7000,
        "MISS_LATENCY_IN_NS": 100,
    }


PRESETS = {
    "avx2-server": Preset(
        "CPU",
        "AMD EPYC 7763 (AVX2)",
        {"TARGET_TRIPLE": "x86_64-linux-gnu", "TARGET_CPU": "znver3"},
        {
            "https://llmperf.net/categories/cpu/AMD-EPYC-7000-Rome-Milan-CPUs": {
                "NUM_CORES": 64,
                "MAX_VECTOR_WIDTH": 256,
                "L1_CACHE_SIZE_IN_BYTES": 32 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 512 * KIB,
                # Of 256 MiB in all, a core reaches only the eighth that is on its own die.
                "L3_CACHE_SIZE_IN_BYTES": 256 * MIB // 8,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 204.8,  # 8 channels of DDR4-3200.
            },
            ASSUMED: {
                **_peaks(2.45, F64=16, F32=32, F16=16, BF16=16, I32=16, I8=64),
                **_cache_bandwidths(2.45, L1=64, L2=32, L3=16 * 64),
                **_core(2.45, issue=6, shuffles=2, stores=1, divisions=2.5),
                **_latencies(ADD=3, MULTIPLY=3, COMPARE=1, FORWARDING=8),
                "MASKED_STORES_PER_CYCLE": 0.08,
                "MEMORY_SIZE_IN_BYTES": 256 * GIB,
                "DISPATCH_OVERHEAD_IN_NS": 2000,
            },
        },
    ),
    "avx512-server": Preset(
        "CPU",
        "Intel Xeon Platinum 8380 (AVX-512)",
        {"TARGET_TRIPLE": "x86_64-linux-gnu", "TARGET_CPU": "icelake-server"},
        {
            "https://www.microway.com/?p=13579": {
                "NUM_CORES": 40,
                "MAX_VECTOR_WIDTH": 512,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 204.8,  # 8 channels of DDR4-3200.
            },
            ASSUMED: {
                **_peaks(2.3, F64=32, F32=64, F16=32, BF16=32, I32=32, I8=256),
                **_cache_bandwidths(2.3, L1=128, L2=48, L3=8 * 40),
                **_core(2.3, issue=5, shuffles=1, stores=2, divisions=1.5),
                "L1_CACHE_SIZE_IN_BYTES": 48 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 1280 * KIB,
                "L3_CACHE_SIZE_IN_BYTES": 60 * MIB,
                "MEMORY_SIZE_IN_BYTES": 256 * GIB,
                "DISPATCH_OVERHEAD_IN_NS": 2000,
            },
        },
    ),
    "cortex-a76": Preset(
        "CPU",
        "Raspberry Pi 5 (Cortex-A76)",
        {"TARGET_TRIPLE": "aarch64-linux-gnu", "TARGET_CPU": "cortex-a76"},
        {
            _RASPBERRY_PI: {
                "NUM_CORES": 4,
                "L1_CACHE_SIZE_IN_BYTES": 64 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 512 * KIB,
                "L3_CACHE_SIZE_IN_BYTES": 2 * MIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 17,
            },
            ASSUMED: {
                **_peaks(2.4, F64=8, F32=16, F16=32, BF16=8, I32=4, I8=64),
                **_cache_bandwidths(2.4, L1=32, L2=16, L3=16),
                **_core(2.4, issue=4, shuffles=2, stores=1, divisions=0.5),
                "MEMORY_SIZE_IN_BYTES": 8 * GIB,
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 4000,
            },
        },
    ),
    "apple-m1": Preset(
        "CPU",
        "Apple M1 (performance cores)",
        {"TARGET_TRIPLE": "aarch64-apple-darwin", "TARGET_CPU": "apple-m1"},
        {
            "https://en.wikipedia-on-ipfs.org/wiki/Apple_M1": {
                "NUM_CORES": 4,
                "L1_CACHE_SIZE_IN_BYTES": 128 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 12 * MIB // 4,
            },
            ASSUMED: {
                **_peaks(3.2, F64=16, F32=32, F16=64, BF16=16, I32=32, I8=128),
                **_cache_bandwidths(3.2, L1=48, L2=24, L3=24),
                **_core(3.2, issue=8, shuffles=4, stores=2, divisions=4),
                "L3_CACHE_SIZE_IN_BYTES": 0,
                "MEMORY_SIZE_IN_BYTES": 16 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 68.25,  # 128 bits of LPDDR4X-4266.
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 2000,
            },
        },
    ),
    "neoverse-v2": Preset(
        "CPU",
        "AWS Graviton4 (Neoverse V2)",
        {"TARGET_TRIPLE": "aarch64-linux-gnu", "TARGET_CPU": "neoverse-v2"},
        {
            "https://github.com/aws/aws-graviton-getting-started/blob/0098461/README.md": {
                **_peaks(2.8, F64=16, F32=32, F16=64),  # Four 128-bit pipes.
                "NUM_CORES": 96,
                "MAX_VECTOR_WIDTH": 128,
                "L1_CACHE_SIZE_IN_BYTES": 64 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 2 * MIB,
                "L3_CACHE_SIZE_IN_BYTES": 36 * MIB,
            },
            ASSUMED: {
                **_peaks(2.8, BF16=64, I32=16, I8=256),
                **_cache_bandwidths(2.8, L1=48, L2=32, L3=8 * 96),
                **_core(2.8, issue=6, shuffles=4, stores=2, divisions=1),
                "MEMORY_SIZE_IN_BYTES": 384 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 537.6,  # 12 channels of DDR5-5600.
                "DISPATCH_OVERHEAD_IN_NS": 2000,
            },
        },
    ),
    "spacemit-x60": Preset(
        "CPU",
        "Banana Pi BPI-F3 (SpacemiT X60, RISC-V vectors)",
        {"TARGET_TRIPLE": "riscv64-linux-gnu", "TARGET_CPU": "spacemit-x60"},
        {
            _SPACEMIT: {
                "NUM_CORES": 8,
                "MAX_VECTOR_WIDTH": 256,
                "L1_CACHE_SIZE_IN_BYTES": 32 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 512 * KIB // 4,
                "L3_CACHE_SIZE_IN_BYTES": 0,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 10.66,  # 32 bits of LPDDR4X-2666.
            },
            ASSUMED: {
                **_peaks(1.6, F64=8, F32=16, F16=32, BF16=4, I32=16, I8=32),
                **_cache_bandwidths(1.6, L1=16, L2=8, L3=8),
                **_core(1.6, issue=2, shuffles=0.5, stores=1, divisions=0.3),
                "MEMORY_SIZE_IN_BYTES": 8 * GIB,
                "DISPATCH_OVERHEAD_IN_NS": 8000,
            },
        },
    ),
    "mi300x": Preset(
        "GPU",
        "AMD Instinct MI300X",
        {"TARGET_GPU": "gfx942"},
        {
            "https://github.com/ROCm/ROCm/blob/41a18f2/docs/conceptual/gpu-arch/mi300.md": {
                # The f64 peak is that of the vector units. The matrix units have twice as much.
                **_peaks(1000 / 304, F64=81.7, F32=163.4, F16=1307.4, BF16=1307.4, I8=2614.9),
                "NUM_CORES": 304,
                "L1_CACHE_SIZE_IN_BYTES": 32 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 4 * MIB // 38,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 5300,
            },
            "https://huggingface.co/hardware/mi300": {"MEMORY_SIZE_IN_BYTES": 192 * GIB},
            ASSUMED: {
                **_peaks(2.1, I32=64),
                **_cache_bandwidths(2.1, L1=128, L2=54, L3=8192),
                "L3_CACHE_SIZE_IN_BYTES": 256 * MIB,
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 5000,
            },
        },
    ),
    "a100": Preset(
        "GPU",
        "NVIDIA A100 40 GB",
        {"TARGET_GPU": "sm_80"},
        {
            "https://upb-pc2.atlassian.net/wiki/spaces/PC2DOK/pages/1900609": {
                # The f64 peak is that of the CUDA cores. The tensor cores have twice as much.
                **_peaks(1000 / 108, F64=9.7, F32=19.5, F16=312, BF16=312, I8=624),
                "NUM_CORES": 108,
                "L2_CACHE_SIZE_IN_BYTES": 40 * MIB // 108,
                "MEMORY_SIZE_IN_BYTES": 40 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 1555,
            },
            ASSUMED: {
                **_peaks(1.41, I32=128),
                **_cache_bandwidths(1.41, L1=128, L2=47, L3=5120),
                "L1_CACHE_SIZE_IN_BYTES": 192 * KIB,
                "L3_CACHE_SIZE_IN_BYTES": 0,
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 5000,
            },
        },
    ),
    "h100": Preset(
        "GPU",
        "NVIDIA H100 SXM",
        # IREE 3.14 refuses sm_90. The driver compiles the PTX of an older target for this card.
        {"TARGET_GPU": "sm_89"},
        {
            "https://glennklockwood.com/garden/processors/h100": {
                **_peaks(1000 / 132, F64=33.5, F32=66.9, I32=33.5),
                **_peaks(1000 / 132, F16=989.4, BF16=989.4, I8=1978.9),
                "NUM_CORES": 132,
                "MEMORY_SIZE_IN_BYTES": 80 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 3350,
            },
            "https://archive-lib.hpctech.co.jp/gpuproduct/nvidia-h100.html": {
                "L2_CACHE_SIZE_IN_BYTES": 50 * MIB // 132,
            },
            ASSUMED: {
                **_cache_bandwidths(1.98, L1=128, L2=32, L3=5120),
                "L1_CACHE_SIZE_IN_BYTES": 256 * KIB,
                "L3_CACHE_SIZE_IN_BYTES": 0,
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 5000,
            },
        },
    ),
    "rx9070xt": Preset(
        "GPU",
        "AMD Radeon RX 9070 XT (RDNA 4)",
        {"TARGET_GPU": "gfx1201"},
        {
            "https://multiplayer.it/notizie/amd-radeon-rx-9070-xt-rx-9070-specifiche.html": {
                **_peaks(1000 / 64, F32=48.7),
                "NUM_CORES": 64,
                "L3_CACHE_SIZE_IN_BYTES": 64 * MIB,
                "MEMORY_SIZE_IN_BYTES": 16 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 640,
            },
            ASSUMED: {
                **_peaks(2.97, F64=4, F16=1024, BF16=1024, I32=32, I8=2048),
                **_cache_bandwidths(2.97, L1=64, L2=32, L3=1024),
                "L1_CACHE_SIZE_IN_BYTES": 32 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 8 * MIB // 64,
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 5000,
            },
        },
    ),
    "mali-g715": Preset(
        "GPU",
        "A phone with an Arm Mali-G715 of 7 cores",
        {"TARGET_GPU": "valhall4"},
        {
            "https://github.com/ARM-software/libGPUInfo/blob/01c7d37/source/libgpuinfo.cpp": {
                # Two engines of 64 multiply-adds a cycle. The clock of 0.89 GHz is assumed.
                **_peaks(0.89, F32=256),
                "NUM_CORES": 7,
            },
            ASSUMED: {
                **_peaks(0.89, F64=8, F16=512, BF16=128, I32=64, I8=1024),
                **_cache_bandwidths(0.89, L1=64, L2=32, L3=64),
                "L1_CACHE_SIZE_IN_BYTES": 32 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 2 * MIB // 7,
                "L3_CACHE_SIZE_IN_BYTES": 0,
                "MEMORY_SIZE_IN_BYTES": 8 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 68.26,  # 64 bits of LPDDR5X-8533.
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 20_000,
            },
        },
    ),
    "adreno-740": Preset(
        "GPU",
        "A phone with a Qualcomm Adreno 740",
        {"TARGET_GPU": "adreno"},
        {
            ASSUMED: {
                **_peaks(0.68, F64=16, F32=512, F16=1024, BF16=256, I32=128, I8=2048),
                **_cache_bandwidths(0.68, L1=64, L2=32, L3=128),
                "NUM_CORES": 6,
                "L1_CACHE_SIZE_IN_BYTES": 4 * KIB,
                "L2_CACHE_SIZE_IN_BYTES": 1 * MIB // 6,
                "L3_CACHE_SIZE_IN_BYTES": 0,
                "MEMORY_SIZE_IN_BYTES": 12 * GIB,
                "MEMORY_BANDWIDTH_IN_GB_PER_S": 67.2,  # 64 bits of LPDDR5X-8400.
                "MAX_VECTOR_WIDTH": 128,
                "DISPATCH_OVERHEAD_IN_NS": 20_000,
            },
        },
    ),
}

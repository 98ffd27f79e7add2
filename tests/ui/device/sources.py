"""What the Device tab is tested on."""

from iree_insight import DeviceDesc

HOSTILE = "</script><img src=x onerror=alert(1)>"
BANDWIDTH = "MEMORY_BANDWIDTH_IN_GB_PER_S"
# This target's code is not read, so its estimate stays the rough one, whose times can be derived.
UNREAD = [
    "--iree-llvmcpu-target-triple=riscv64-linux-gnu",
    "--iree-llvmcpu-target-cpu=generic-rv64",
]

# With next to no cache and no overhead, the sum takes its bytes over the memory's bandwidth.
BOARD = DeviceDesc(
    0,
    "CPU",
    HOSTILE,
    L1_CACHE_SIZE_IN_BYTES=1,
    L2_CACHE_SIZE_IN_BYTES=0,
    L3_CACHE_SIZE_IN_BYTES=0,
    MEMORY_BANDWIDTH_IN_GB_PER_S=3,
    MEMORY_SIZE_IN_BYTES=2**30,
    DISPATCH_OVERHEAD_IN_NS=0,
    EFFICIENCY_ELEMENTWISE=1,
)

# 3 MB are read or written. Each branch costs the canonicalizer one rewrite.
_TYPE = "tensor<250000xf32>"
_BRANCH = """
  %v{1} = scf.if %yes -> {2} {{
    scf.yield %v{0} : {2}
  }} else {{
    %other = arith.mulf %v{0}, %b : {2}
    scf.yield %other : {2}
  }}"""
BRANCHES = 12
SUM = f"""
func.func @sum(%v0: {_TYPE}, %b: {_TYPE}) -> {_TYPE} {{
  %yes = arith.constant true{"".join(_BRANCH.format(n, n + 1, _TYPE) for n in range(BRANCHES))}
  %sum = arith.addf %v{BRANCHES}, %b : {_TYPE}
  return %sum : {_TYPE}
}}
"""

# The compile drops the unused function, but the check reads the source.
WIDE = """func.func private @load(%m: memref<64xf32>, %i: i32) -> vector<8xf32> {
  %v = amdgpu.raw_buffer_load boundsCheck(true) %m[%i] : memref<64xf32>, i32 -> vector<8xf32>
  return %v : vector<8xf32>
}
func.func @square(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.mulf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
"""

"""The flags and passes that are known to do nothing but shape a compile.

None of them writes a file, names a program, or reads a script. A name that is missing here is
only refused from a saved file, so add one after reading what it does in IREE or LLVM. A pass
belongs here only if none of its options is a path.
"""

from collections.abc import Mapping


def _names(by_prefix: Mapping[str, str]) -> frozenset[str]:
    return frozenset(prefix + rest for prefix, text in by_prefix.items() for rest in text.split())


IREE_OPTIONS = _names(
    {
        "iree-": """
            config-add-tuner-attributes consteval-jit-debug consteval-jit-target-device cuda-target
            cuda-target-features execution-model experimental-vscale-value
            global-optimization-opt-level gpu-test-target linalgext-attention-softmax-max
            metal-target-platform native-bindings-support plugin rocdl-enable-buffer-instructions
            scheduling-dump-statistics-format scheduling-initialization-mode
            scheduling-optimize-bindings spirv-index-bits tflite-bindings-support
            util-zero-fill-elided-attrs vmvx-enable-microkernels
            vmvx-enable-ukernels-decompose-linalg-generic vmvx-skip-intermediate-roundings
            vulkan-dispatch-abi vulkan-target vulkan-target-features
        """,
        "iree-codegen-": """
            add-tuner-attributes block-dynamic-dimensions-of-contractions emit-pipeline-constraints
            enable-default-tuning-specs experimental-verify-pipeline-constraints
            linalg-max-constant-fold-elements llvm-verbose-debug-info mmt4d-use-intrinsics
            reorder-workgroups-strategy test-notify-transform-strategy-application
        """,
        "iree-codegen-llvmgpu-": """
            enable-outer-reduction-tile-and-fuse igemm-pad-convolution matmul-c-matrix-threshold
            test-tile-and-fuse-vectorize use-direct-convolution use-igemm
            use-reduction-vector-distribution use-tile-and-fuse-convolution use-tile-and-fuse-matmul
            use-vector-distribution vectorize-pipeline
        """,
        "iree-dispatch-creation-": """
            block-matmul-producer-fusion data-tiling element-wise-fuse-multi-reduction
            enable-aggressive-fusion enable-aggressive-reshape-movement enable-early-trunc-fusion
            enable-fuse-horizontal-contractions enable-fuse-padding-into-linalg-consumer-ops
            enable-fuse-padding-into-linalg-producer-ops enable-split-reduction
            experimental-multi-use-encoding-fusion experimental-set-data-tiling-ops fuse-multi-use
            opt-level propagate-collapse-across-expands set-encoding-strategy split-argmax-threshold
            split-argmax-tile-size split-matmul-reduction split-reduction-low-parallelism
            topk-split-reduction
        """,
        "iree-flow-": """
            break-dispatch enable-pad-handling experimental-replicate-globals-per-affinity
            export-benchmark-funcs inline-constants-max-byte-length trace-dispatch
            trace-dispatch-tensors zero-fill-empty-tensors
        """,
        "iree-global-opt-": """
            data-tiling demote-contraction-inputs-operations demote-contraction-inputs-type
            enable-attention-v-transpose enable-demote-contraction-inputs-to-bf16
            enable-early-materialization enable-qdq-to-integer-math
            enable-quantized-matmul-reassociation enable-sink-transpose-through-pad
            enable-sub-byte-quantized-storage enable-warn-on-uninitialized-values
            experimental-enable-edge-reshape-propagation propagate-transposes
            propagate-transposes-through-conv set-encoding-strategy use-im2col-for-convs
        """,
        "iree-hal-": """
            benchmark-dispatch-repeat-count default-device executable-debug-level
            external-resources-mappable force-indirect-command-buffers indirect-command-buffers
            instrument-dispatches link-executables local-host-device-backends
            local-target-device-backends memoization target-backends target-device
        """,
        "iree-hip-": """
            enable-tensor-ukernels enable-ukernels specialize-dispatches target target-features
            waves-per-eu
        """,
        "iree-input-": """
            demote-f32-to-f16 demote-f64-to-f32 demote-i64-to-i32 promote-bf16-to-f32
            promote-f16-to-f32 type
        """,
        "iree-llvmcpu-": """
            check-linalg-vectorization debug-symbols disable-arm-sme-tiling disable-distribution
            disable-vector-peeling distribution-size enable-inner-tiled enable-llvm-ukernels
            enable-scalable-vectorization enable-ukernels enable-vector-contract-custom-kernels
            experimental-vectorize-to-transfer-gather fail-on-large-vector
            fail-on-out-of-bounds-stack-allocation force-arm-streaming instrument-memory-accesses
            link-embedded link-static link-ukernel-bitcode loop-interleaving loop-unrolling
            loop-vectorization matmul-tile-bytes matmul-tile-undercount-whole-matrix
            max-allowed-number-of-native-vectors mlir-opt-level number-of-threads
            reassociate-fp-reductions riscv-aggressive-distribution sanitize
            skip-intermediate-roundings slp-vectorization stack-allocation-assumed-vscale
            stack-allocation-limit target-abi target-cpu target-cpu-features target-data-layout
            target-float-abi target-triple target-vector-width-in-bytes use-decompose-softmax-fuse
            use-fast-min-max-ops vector-pproc-strategy vscale-range
        """,
        "iree-llvmgpu-": """
            enable-prefetch enable-shared-memory-reuse enable-small-float-emulation
            prefetch-num-stages set-workgroup-distribution-along shared-memory-limit
            test-combine-layout-transformation test-distribute-to-workgroups-using-forall
            test-load-to-transpose-load use-direct-load
        """,
        "iree-opt-": """
            aggressively-propagate-transposes const-eval const-expr-hoisting
            const-expr-max-size-increase-threshold data-tiling experimental-early-data-tiling
            generalize-matmul level numeric-precision-reduction outer-dim-concat strip-assertions
        """,
        "iree-parameter-": """
            encoder-mode encoder-output-scope export-minimum-size import-keys import-maximum-size
        """,
        "iree-rocm-": """
            container-type denormal-fp-math-f32 emit-debug-info enable-register-spill-warning
            enable-tensor-ukernels enable-ukernels encoding-layout-resolver llvm-global-isel
            llvm-slp-vec specialize-dispatches target target-features use-spirv waves-per-eu
        """,
        "iree-stream-": """
            affinity-solver-max-iterations annotate-input-affinities emulate-memset
            experimental-transfer-to-replicate-globals experimental-unify-encoding-for-globals
            partitioning-favor resource-alias-mutable-bindings resource-index-bits
            resource-max-allocation-size resource-max-range resource-memory-model
            resource-min-offset-alignment
        """,
        "iree-torch-": """
            allow-non-finites decompose-complex-ops emit-async-entry-points enable-shape-refinement
            externalize-transients use-strict-symbolic-shapes
        """,
        "iree-vm-": """
            bytecode-module-output-format bytecode-module-strip-debug-ops
            bytecode-module-strip-source-map c-module-optimize c-module-output-format
            c-module-strip-debug-ops emit-polyglot-zip target-extension-f32 target-extension-f64
            target-index-bits target-optimize-for-stack-size target-truncate-unsupported-floats
        """,
        "mlir-": """
            disable-threading elide-elementsattrs-if-larger elide-resource-strings-if-larger
            pass-statistics pass-statistics-display pretty-debuginfo timing timing-display
            use-nameloc-as-prefix
        """,
        "mlir-print-": """
            always-use-aliases assume-verified debuginfo elementsattrs-with-hex-if-larger ir-after
            ir-after-all ir-after-change ir-after-failure ir-before ir-before-all ir-module-scope
            local-scope op-generic op-on-diagnostic skip-regions stacktrace-on-diagnostic
            unique-ssa-ids value-users
        """,
    }
)

# What `--iree-preprocessing-pass-pipeline` may run.
PASSES = _names(
    {
        "": """
            canonicalize convert-elementwise-to-linalg cse fold-tensor-subset-ops inline
            loop-invariant-code-motion remove-dead-values resolve-ranked-shaped-type-result-dims
            resolve-shaped-type-result-dims sccp strip-debuginfo symbol-dce
        """,
        "iree-dispatch-creation-": """
            annotate-data-tiling-hints assign-data-tiling-encodings
            bitcast-unsupported-element-types bubble-up-expand-shapes
            clone-producers-into-dispatch-regions collapse-contraction-dimensions
            collapse-dimensions convert-dispatch-regions-to-workgroups convert-encoding-to-flow
            convert-tensor-to-flow elementwise-op-fusion fold-reshapes-into-tensor-barriers
            fold-unit-extent-dims fold-unit-extent-dims-for-func form-dispatch-regions
            form-scalar-dispatches form-split-reduction-dispatches fuse-horizontal-contractions
            fuse-multi-use-elementwise-producer fusion-preprocessing hoist-encoding-ops
            hoist-uniform-scalar-compute insert-tensor-barriers
            materialize-default-workgroup-count-region propagate-encodings
            propagate-encodings-through-generic-ops remove-tensor-barriers set-encoding
            set-split-reduction-sizes sink-reshapes split-reduction-ops
            tensor-pad-to-tensor-insert-slice transpose-generic-ops
            verify-materialized-layout-target
        """,
        "iree-flow-": """
            annotate-dispatches canonicalize capture-dynamic-dims cleanup-tensor-shapes
            convert-to-flow deduplicate-executables export-benchmark-funcs-pass
            initialize-empty-tensors inject-dispatch-tracing inject-tensor-tracing
            insert-debug-target-at-ordinal insert-debug-target-at-symbol outline-constants
            outline-dispatch-regions replicate-globals-per-affinity
        """,
        "iree-global-opt-": """
            cleanup-numeric-narrowing convert-conv-to-im2col convert-qdq-to-integer-math
            convert-strided-contraction-to-contraction data-layout-propagation decompose-concat
            demote-contraction-inputs detach-elementwise-from-named-ops early-data-tiling
            erase-unused-linalg-operands expand-tensor-shapes fold-broadcast-into-batch-matmul
            fuse-dequantization-matmul generalize-linalg-named-ops infer-numeric-narrowing
            loop-invariant-code-motion materialize-homogeneous-encodings optimize-numerics
            pack-sub-byte-quantized-constants propagate-affine-quantization
            propagate-linalg-transpose quantized-conv-to-conv quantized-matmul-to-matmul
            raise-special-ops remove-zero-extent-tensors simplify-pack-unpack
            warn-on-uninitialized-values
        """,
        "iree-input-conversion-": """
            demote-f32-to-f16 demote-f64-to-f32 demote-i64-to-i32 promote-bf16-to-f32
            promote-f16-to-f32
        """,
        "iree-linalg-ext-": """
            convert-attention-to-online-attention convert-conv-to-im2col-op
            convert-conv2d-to-winograd decompose-aggregated-ops decompose-attention decompose-im2col
            decompose-map-store decompose-winograd fold-unit-extent-dims to-loops
            topk-split-reduction
        """,
        "iree-preprocessing-": """
            backward-data-conv-pipeline convert-1x1-filter-conv2d-to-matmul
            convert-conv-filter-to-channels-last convert-conv-to-channels-last
            convert-conv2d-to-img2col convert-strided-insert-slice-to-generic
            fold-attention-with-transpose generalize-linalg-matmul-experimental make-single-dispatch
            make-single-dispatch-for-function pad-linalg-ops pad-to-intrinsics
            promote-linalg-outputs swap-strided-insert-slice-with-contraction
            transpose-convolution-pipeline transpose-matmul-pass
        """,
        "iree-util-": """
            annotate-op-ordinals apply-patterns attribute-call-graph combine-initializers
            drop-compiler-hints fold-globals fuse-globals ipo lift-cfg-to-scf
            optimize-int-arithmetic propagate-subranges simplify-global-accesses
            strip-and-splat-constants strip-debug-ops verify-initialization-order
            verify-structured-control-flow
        """,
        "linalg-": """
            block-pack-matmul categorize-ops fold-into-elementwise fold-unit-extent-dims
            fuse-elementwise-ops generalize-named-ops inline-scalar-operands morph-ops
            specialize-generic-ops
        """,
    }
)

# These follow `-mllvm` for clang, and `iree-compile` takes them as they are.
LLVM_OPTIONS = _names(
    {
        "": """
            aarch64-sve-vector-bits-max aarch64-sve-vector-bits-min align-all-blocks
            align-all-functions amdgpu-early-inline-all amdgpu-function-calls amdgpu-sched-strategy
            disable-licm-promotion disable-lsr disable-machine-licm disable-vector-combine
            enable-epilogue-vectorization enable-gvn-hoist enable-gvn-sink
            enable-interleaved-mem-accesses enable-loop-distribute enable-loop-flatten
            enable-loopinterchange enable-machine-outliner enable-masked-interleaved-mem-accesses
            enable-matrix enable-misched enable-pipeliner enable-post-misched enable-unroll-and-jam
            fast-isel force-fuse-matrix force-vector-interleave force-vector-width fuse-matrix
            fuse-matrix-loops-threshold fuse-matrix-tile-size fuse-matrix-use-loops global-isel
            inline-threshold inlinedefault-threshold inlinehint-threshold interleave-loops
            matrix-allow-contract matrix-default-layout matrix-propagate-shape
            matrix-split-matmul-remainder-over-threshold misched nvptx-sched4reg pass-remarks
            pass-remarks-analysis pass-remarks-missed pragma-unroll-threshold
            prefer-predicate-over-epilogue regalloc riscv-v-fixed-length-vector-lmul-max
            riscv-v-register-bit-width-lmul riscv-v-vector-bits-max riscv-v-vector-bits-min
            scalable-vectorization slp-max-reg-size slp-max-vf slp-min-reg-size slp-threshold
            slp-vectorize-hor unroll-allow-partial unroll-count unroll-full-max-count
            unroll-max-count unroll-partial-threshold unroll-peel-count unroll-runtime
            unroll-threshold vectorize-loops vectorize-slp vectorizer-maximize-bandwidth
            vectorizer-min-trip-count verify-matrix-shapes x86-asm-syntax x86-use-vzeroupper
        """,
    }
)

# Each may also be negated, as in `-fno-fast-math`, or have a value, as in `-march=native`.
CLANG_OPTIONS = _names(
    {
        "f": """
            PIC PIE addrsig align-functions align-loops aligned-allocation approx-func
            associative-math asynchronous-unwind-tables blocks builtin cf-protection char8_t
            color-diagnostics common complex-arithmetic constexpr-depth constexpr-steps coroutines
            cx-limited-range cxx-exceptions data-sections declspec delete-null-pointer-checks
            denormal-fp-math diagnostics-color diagnostics-show-option discard-value-names
            elide-constructors error-limit exceptions excess-precision experimental-library
            fast-math finite-loops finite-math-only fp-contract fp-eval-method fp-exception-behavior
            fp-model freestanding function-sections gnu-keywords gnu89-inline gnuc-version
            honor-infinities honor-nans ident inline inline-functions inline-hint-functions
            jump-tables lax-vector-conversions limit-debug-info loop-interchange math-errno
            matrix-memory-layout max-matrix-dimension merge-all-constants message-length
            ms-compatibility ms-extensions omit-frame-pointer openmp openmp-simd
            optimize-sibling-calls permissive pic pie plt protect-parens reciprocal-math
            rounding-math rtti sanitize sanitize-recover sanitize-trap semantic-interposition
            short-enums short-wchar signed-char signed-zeros sized-deallocation slp-vectorize
            stack-clash-protection stack-protector stack-protector-all stack-protector-strong
            standalone-debug strict-aliasing strict-enums strict-overflow template-backtrace-limit
            template-depth threadsafe-statics tls-model trapping-math trapv tree-slp-vectorize
            tree-vectorize trivial-auto-var-init unroll-loops unsafe-math-optimizations
            unsigned-char unwind-tables veclib vectorize visibility visibility-inlines-hidden wrapv
        """,
        "m": """
            16 32 64 abi adx aes altivec arch arm asm big-endian bmi bmi2 branch-protection cmodel
            code-model cpu crc crc32 cumode cx16 evex512 f16c float-abi fma fma4 fpmath fpu
            general-regs-only gfni hard-float hvx implicit-float ios-version-min lasx little-endian
            lsx lzcnt macos-version-min macosx-version-min mma mmx movbe msa omit-leaf-frame-pointer
            outline outline-atomics pclmul popcnt prefer-vector-width recip red-zone relax
            relaxed-simd rvv-vector-bits sha simd128 soft-float ssse3 stackrealign strict-align
            sve-vector-bits thumb tune unaligned-access vaes vpclmulqdq vsx vx vzeroupper
            wavefrontsize64 x32 xop
        """,
    }
)

# These follow `-Xclang`.
CLANG_FRONT_END_OPTIONS = _names(
    {
        "": """
            disable-O0-optnone disable-lifetime-markers disable-llvm-optzns disable-llvm-passes
            fallow-half-arguments-and-returns fenable-matrix ffp-contract
            fnative-half-arguments-and-returns fnative-half-type fno-pch-timestamp
            no-enable-noundef-analysis vectorize-loops vectorize-slp
        """,
    }
)

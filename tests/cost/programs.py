"""One module of small functions, which the tests of time share."""

from importlib import metadata

SOURCE = """
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<64x64xf32>

func.func @matmul(%a: tensor<512x1024xf32>, %b: tensor<1024x256xf32>) -> tensor<512x256xf32> {
  %zero = arith.constant dense<0.0> : tensor<512x256xf32>
  %r = linalg.matmul ins(%a, %b : tensor<512x1024xf32>, tensor<1024x256xf32>)
      outs(%zero : tensor<512x256xf32>) -> tensor<512x256xf32>
  return %r : tensor<512x256xf32>
}

func.func @add(%a: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.addf %a, %a : tensor<?xf32>
  return %r : tensor<?xf32>
}

// One kernel at two call sites, with two sizes.
func.func @twice(%a: tensor<?xf32>, %b: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %x = math.exp %a : tensor<?xf32>
  %y = math.exp %b : tensor<?xf32>
  return %x, %y : tensor<?xf32>, tensor<?xf32>
}

func.func @concat(%a: tensor<1024xf32>, %b: tensor<3072xf32>) -> tensor<4096xf32> {
  %r = tensor.concat dim(0) %a, %b : (tensor<1024xf32>, tensor<3072xf32>) -> tensor<4096xf32>
  return %r : tensor<4096xf32>
}

func.func @repeat(%x: tensor<64x64xf32>, %n: i32) -> tensor<64x64xf32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %w = util.global.load @w : tensor<64x64xf32>
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%h = %x) -> tensor<64x64xf32> : i32 {
    %next = linalg.matmul ins(%h, %w : tensor<64x64xf32>, tensor<64x64xf32>)
        outs(%zero : tensor<64x64xf32>) -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  return %y : tensor<64x64xf32>
}

func.func @nothing(%a: i32) -> i32 {
  return %a : i32
}

func.func @pick(%a: tensor<8xf32>, %flag: tensor<i1>) -> tensor<8xf32> {
  %c = tensor.extract %flag[] : tensor<i1>
  %r = scf.if %c -> tensor<8xf32> {
    %x = math.exp %a : tensor<8xf32>
    scf.yield %x : tensor<8xf32>
  } else {
    %y = arith.negf %a : tensor<8xf32>
    scf.yield %y : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}

func.func @sort(%a: tensor<64xi32>) -> tensor<64xi32> {
  %r = iree_linalg_ext.sort dimension(0) ins(%a : tensor<64xi32>) outs(%a : tensor<64xi32>) {
  ^bb0(%x: i32, %y: i32):
    %less = arith.cmpi slt, %x, %y : i32
    iree_linalg_ext.yield %less : i1
  } -> tensor<64xi32>
  return %r : tensor<64xi32>
}

func.func @types(%a: tensor<4xbf16>, %b: tensor<8xi4>, %c: tensor<4xi1>, %s: f32)
    -> (tensor<4xf32>, tensor<8xi32>, tensor<4xi32>, f32) {
  %x = arith.extf %a : tensor<4xbf16> to tensor<4xf32>
  %y = arith.extsi %b : tensor<8xi4> to tensor<8xi32>
  %z = arith.extui %c : tensor<4xi1> to tensor<4xi32>
  return %x, %y, %z, %s : tensor<4xf32>, tensor<8xi32>, tensor<4xi32>, f32
}
"""
if metadata.version("iree-base-compiler").startswith("3.13."):  # It sorts in place.
    SOURCE = SOURCE.replace("sort dimension(0) ins(%a : tensor<64xi32>)", "sort dimension(0)")

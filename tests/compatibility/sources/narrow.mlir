func.func @main(%a: tensor<8x4096xf16>, %b: tensor<4096x16xf16>, %time: tensor<4xf32>)
    -> (tensor<8x16xf16>, tensor<4xf32>) {
  %zero = arith.constant 0.0 : f16
  %empty = tensor.empty() : tensor<8x16xf16>
  %init = linalg.fill ins(%zero : f16) outs(%empty : tensor<8x16xf16>) -> tensor<8x16xf16>
  %sum = linalg.matmul ins(%a, %b : tensor<8x4096xf16>, tensor<4096x16xf16>)
      outs(%init : tensor<8x16xf16>) -> tensor<8x16xf16>
  %start = arith.constant dense<[1700000001.0, 2.0, 3.0, 4.0]> : tensor<4xf64>
  %wide = arith.extf %time : tensor<4xf32> to tensor<4xf64>
  %since = arith.subf %wide, %start : tensor<4xf64>
  %elapsed = arith.truncf %since : tensor<4xf64> to tensor<4xf32>
  return %sum, %elapsed : tensor<8x16xf16>, tensor<4xf32>
}

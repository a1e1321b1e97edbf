// RUN: not pumice-opt %s --import-onnx 2>&1 | FileCheck %s

// CHECK: operators that Pumice does not support
// CHECK-NEXT: Frobnicate: at 'first' and 1 more
// CHECK-NEXT: Squeeze with input 1 known only at run time: at 'shaped'
// CHECK-NEXT: Twiddle: at 'after'
func.func @main(%x: tensor<4xf32>, %shape: tensor<2xi64>) -> none attributes {graph.opset = 17} {
  %0 = graph.onnx "Frobnicate"(%x) : (tensor<4xf32>) -> none loc("first")
  %1 = graph.onnx "Relu"(%0) : (none) -> none
  %2 = graph.onnx "Twiddle"(%1) : (none) -> none loc("after")
  %3 = graph.onnx "Squeeze"(%x, %shape) : (tensor<4xf32>, tensor<2xi64>) -> none loc("shaped")
  %4 = graph.onnx "Frobnicate"(%2, %3) : (none, none) -> none loc("second")
  return %4 : none
}

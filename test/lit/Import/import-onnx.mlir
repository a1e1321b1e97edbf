// RUN: pumice-opt %s --split-input-file --import-onnx --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @main(%arg0: tensor<1x3x8x8xf32>, %arg1: tensor<4x3x3x3xf32>) -> tensor<1x4x4x4xf32>
// CHECK: %[[CONV:.*]] = graph.conv %arg0, %arg1 strides [2, 2] dilations [1, 1] before [0, 0]
// CHECK: graph.map max %[[CONV]]
func.func @main(%x: tensor<1x3x8x8xf32>, %w: tensor<4x3x3x3xf32>) -> none attributes {graph.opset = 17} {
  %bias = graph.onnx "Absent"() : () -> none
  %0 = graph.onnx "Conv"(%x, %w, %bias) with {auto_pad = "SAME_UPPER", strides = array<i64: 2, 2>}
      : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>, none) -> none
  %1 = graph.onnx "Relu"(%0) : (none) -> none
  return %1 : none
}

// -----

// Shape arithmetic never reaches the device.
// CHECK-LABEL: @main(%arg0: tensor<2x3x4xf32>)
// CHECK-NEXT: graph.reshape %arg0 : (tensor<2x3x4xf32>) -> tensor<2x12xf32>
// CHECK-NEXT: return
func.func @main(%x: tensor<2x3x4xf32>) -> none attributes {graph.opset = 17} {
  %batch = graph.onnx "Shape"(%x) with {end = 1} : (tensor<2x3x4xf32>) -> none
  %rest = graph.constant dense<[-1]> : tensor<1xi64>
  %shape = graph.onnx "Concat"(%batch, %rest) with {axis = 0} : (none, tensor<1xi64>) -> none
  %0 = graph.onnx "Reshape"(%x, %shape) : (tensor<2x3x4xf32>, none) -> none
  return %0 : none
}

// -----

func.func @main(%x: tensor<2x3xf32>, %y: tensor<4xf32>) -> none attributes {graph.opset = 17} {
  // expected-error @+1 {{Add: the shapes [2, 3] and [4] do not broadcast}}
  %0 = graph.onnx "Add"(%x, %y) : (tensor<2x3xf32>, tensor<4xf32>) -> none
  return %0 : none
}

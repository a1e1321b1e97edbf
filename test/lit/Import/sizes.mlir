// RUN: pumice-opt %s --import-onnx | FileCheck %s

// Shape arithmetic leaves no op behind, and extents that only a run can compare are checked.
// CHECK-DAG: #[[FLAT:.*]] = affine_map<()[s0] -> (s0 * 6)>
// CHECK-DAG: #[[OTHER:.*]] = affine_map<()[s0, s1] -> (s1)>
// CHECK-LABEL: @main
// CHECK-NEXT: %[[RESHAPED:.*]] = graph.reshape %arg0 {{.*}} -> tensor<48xf32, #graph.extents<#[[FLAT]]>>
// CHECK-NEXT: graph.check #{{.*}} else "the shapes [${s0 6 *}] and [${s1}] do not broadcast"
// CHECK-NEXT: graph.view %[[RESHAPED]] {{.*}} -> tensor<30xf32, #graph.extents<#[[OTHER]]>>
// CHECK-NEXT: graph.map add
!x = tensor<8x6xf32, #graph.extents<affine_map<()[n] -> (n, 6)>>>
!y = tensor<30xf32, #graph.extents<affine_map<()[n, m] -> (m)>>>
module attributes {graph.symbols = [#graph.symbol<min = 1, max = 8, name = "n">,
                                    #graph.symbol<min = 2, max = 30, name = "m">]} {
  func.func @main(%x: !x, %y: !y) -> none attributes {graph.opset = 17} {
    %shape = graph.onnx "Shape"(%x) : (!x) -> none
    %count = graph.onnx "ReduceProd"(%shape) : (none) -> none
    %flat = graph.onnx "Reshape"(%x, %count) : (!x, none) -> none
    %sum = graph.onnx "Add"(%flat, %y) : (none, !y) -> none
    return %sum : none
  }
}

// RUN: pumice-opt %s --split-input-file --verify-diagnostics

!t = tensor<4xf32>
func.func @main(%x: !t) {
  // expected-error @+1 {{needs a graph.state}}
  graph.carry %x to %x : !t, !t
  return
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: tensor<4xf32>) {
  %0 = graph.state "cache" : !t
  // expected-error @+1 {{needs a map from the rows' axes to the state's}}
  %1 = graph.append %x to %0 at affine_map<(i) -> (i)> : (tensor<4xf32>, !t) -> !t
  return
}

// -----

!t = tensor<8x4xf32>
func.func @main(%x: tensor<4xf32>) {
  %0 = graph.state "cache" : !t
  // expected-error @+1 {{needs the state's shape}}
  %1 = graph.append %x to %0 : (tensor<4xf32>, !t) -> !t
  return
}

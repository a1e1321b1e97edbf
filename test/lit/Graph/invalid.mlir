// RUN: pumice-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4xi32>) {
  // expected-error @+1 {{needs floating-point operands}}
  %0 = graph.map exp %x : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a coordinate for each axis}}
  %0 = graph.view %x at affine_map<(d0) -> (d0, 1)> : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs operands of [..., m, k] and [..., k, n]}}
  %0 = graph.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{which is no kernel}}
  %0 = graph.dispatch @missing(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @+1 {{needs operands that differ only along the axis}}
  %0 = graph.concat %x, %y along 0 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

!t = tensor<4x4xf32>
func.func @main(%x: !t) {
  %0 = graph.group contraction(%x) : (!t) -> !t {
  ^bb0(%a: !t):
    // expected-error @+1 {{needs a role in a group of the kind contraction}}
    %1 = graph.matmul %a, %a : (!t, !t) -> !t
    graph.yield %1 : !t
  }
  return
}

// -----

!t = tensor<4x4xf32>
func.func @main(%x: !t) {
  %0 = graph.group pooling(%x) : (!t) -> !t {
  ^bb0(%a: !t):
    // expected-error @+1 {{cannot be the anchor of a group of the kind pooling}}
    %1 = graph.matmul %a, %a {graph.role = #graph<role anchor>} : (!t, !t) -> !t
    graph.yield %1 : !t
  }
  return
}

// -----

!t = tensor<4x4xf32>
func.func @main(%x: !t) {
  // expected-error @+1 {{lacks the roles of the kind attention}}
  %0 = graph.group attention(%x) : (!t) -> !t {
  ^bb0(%a: !t):
    %1 = graph.matmul %a, %a {graph.role = #graph<role anchor>} : (!t, !t) -> !t
    graph.yield %1 : !t
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{has the unknown attribute "graph.keep_f32"}}
  %0 = graph.map neg %x {graph.keep_f32} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// RUN: pumice-opt %s --split-input-file --verify-diagnostics

func.func @divergent() attributes {kernel.launch = #kernel.launch<threads = 128, groups = [2]>} {
  %thread = kernel.thread_id
  %group = kernel.group_id 0
  %limit = arith.constant 1 : index
  %first = arith.cmpi ult, %group, %limit : index
  scf.if %first {
    kernel.barrier
  }
  %some = arith.cmpi ult, %thread, %limit : index
  scf.if %some {
    // expected-error @+1 {{may be reached by only some threads}}
    kernel.barrier
  }
  return
}

// -----

!image = memref<2x4xf32, #graph.layout<"global.texture">>
// expected-error @+1 {{both reads and writes the image in argument 0}}
func.func @feedback(%a: !image) attributes {kernel.launch = #kernel.launch<threads = 1, groups = [1]>} {
  %i = kernel.thread_id
  %0 = kernel.texture2d_load %a[%i, %i, %i] : !image -> vector<4xf32>
  kernel.texture2d_store %0, %a[%i, %i, %i] : vector<4xf32> -> !image
  return
}

// -----

func.func @buffer(%a: memref<4xf32>) attributes {kernel.launch = #kernel.launch<threads = 1, groups = [1]>} {
  %i = kernel.thread_id
  // expected-error @+1 {{needs an argument in a texture scope}}
  %0 = kernel.texture2d_load %a[%i, %i, %i] : memref<4xf32> -> vector<4xf32>
  return
}

// -----

// expected-error @+1 {{with one of the scopes global, global.texture,}}
func.func @scope(%a: memref<4xf32, #graph.layout<"texture">>) attributes {kernel.launch = #kernel.launch<threads = 1, groups = [1]>} {
  return
}

// RUN: pumice-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{matrices prefetch 1, 2 or 4 steps}}
#three = #schedule.matrices<shape = [16, 16, 16], subgroups = [1, 1, 1], fragments = [1, 1, 1], subgroup_size = 32, prefetch = 3>

// -----

// expected-error @+1 {{matrices need lists of three sizes}}
#short = #schedule.matrices<shape = [16, 16, 16], subgroups = [1, 1], fragments = [1, 1, 1], subgroup_size = 32>

// -----

// expected-error @+1 {{attention needs a shape of three sizes, and grids of two}}
#long = #schedule.attention_matrices<shape = [16, 16, 16], subgroups = [1, 1], fragments = [1, 1, 1], subgroup_size = 32>

// -----

// expected-error @+1 {{a split that divides the threads}}
#uneven = #schedule.tiles<threads = 64, columns = 1, rows = 1, texels = 1, unroll = 4, split = 3>

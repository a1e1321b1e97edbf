include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Schedule_Dialect : Dialect {
  let name = "schedule";
  let summary = "How a group's work is divided among threads. Each attribute has a generator";
  let cppNamespace = "::pumice::schedule";
  let useDefaultAttributePrinterParser = 1;
}

// Users' tuning files hold these attributes as text. So no name changes, and a new parameter has a
// default.
class Schedule_Attr<string name, string attrMnemonic> : AttrDef<Schedule_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Schedule_Flag : DefaultValuedParameter<"bool", "false">;

// That many workgroups share each reduction, and take its blocks by turns. They write partial
// results, and a second kernel combines those and runs the epilogue.
def Schedule_Splits : DefaultValuedParameter<"int64_t", "1">;

def Schedule_TilesAttr : Schedule_Attr<"Tiles", "tiles"> {
  let summary = "Each thread computes a tile of the result in registers";
  let description = [{
    A tile is `rows` by `texels`, and a loop step takes up to `unroll` terms of the anchor's
    reduction. Neighbouring threads take `columns` tiles along the component axis, then the next rows.
    `split` threads share each tile's reduction, and add up through shared memory.

    With `flat`, a product's tile takes its rows from all the axes that have rows, so that none is
    wasted at the end of each line of pixels. With `peel`, ragged ends stay out of the loop: that of
    the reduction has a step of its own, and the last tile of a line moves back into it.
    `half_sums` lets a device multiply and sum in fp16.
    `buffer_weights` keeps the weights that this group reads first out of images.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$columns, "int64_t":$rows, "int64_t":$texels,
    "int64_t":$unroll, "int64_t":$split, Schedule_Flag:$flat, Schedule_Flag:$peel,
    Schedule_Flag:$half_sums, Schedule_Flag:$buffer_weights);
}

def Schedule_RowsAttr : Schedule_Attr<"Rows", "rows"> {
  let summary = "A team of threads reduces each row";
  let description = "With a `subgroup_size`, a team is made of whole subgroups, and uses their ops.";
  let parameters = (ins "int64_t":$threads, "int64_t":$team,
    DefaultValuedParameter<"int64_t", "0">:$subgroup_size);
}

def Schedule_VectorsAttr : Schedule_Attr<"Vectors", "vectors"> {
  let summary = "Teams of threads run along the depth of a product that has few rows";
  let description = [{
    A team computes `rows` by `columns` of the result. In a loop step, each member reads `unroll`
    times 16 bytes of each column's weights. With `staged`, the workgroup computes the left operand
    once, into shared memory. With a `subgroup_size`, teams of whole subgroups use their ops.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$team, "int64_t":$rows, "int64_t":$columns,
    "int64_t":$unroll, DefaultValuedParameter<"int64_t", "0">:$subgroup_size,
    Schedule_Flag:$staged);
}

def Schedule_AttentionTeamsAttr : Schedule_Attr<"AttentionTeams", "attention_teams"> {
  let summary = "A team of threads attends for a few queries, in registers";
  let description = [{
    A team has `slices` threads along the features for each of `parts` along the keys, and each of
    them takes `keys` keys in a step. Its `rows` are queries, or heads if there is only one query.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$slices, "int64_t":$parts, "int64_t":$rows,
    "int64_t":$keys, Schedule_Splits:$splits);
}

def Schedule_AttentionTilesAttr : Schedule_Attr<"AttentionTiles", "attention_tiles"> {
  let summary = "A workgroup attends for a tile of queries, with a register tile in each thread";
  let description = [{
    A team of `columns` threads takes `rows` queries. In a step, each member scores four keys, and
    then weighs all the team's values for its own vec4s of the features.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$columns, "int64_t":$rows);
}

// The methods of a schedule whose `subgroups` each have `fragments` of the matrix `shape`.
defvar Schedule_MatrixGrid = [{
  /// The extent of the workgroup's tile.
  int64_t getTile(Axis axis) const {
    return getShape()[axis] * getSubgroups()[axis] * getFragments()[axis];
  }
  int64_t getThreads() const { return product(getSubgroups()) * getSubgroupSize(); }
}];

def Schedule_AttentionMatricesAttr : Schedule_Attr<"AttentionMatrices", "attention_matrices"> {
  let summary = "A workgroup attends for a tile of queries on cooperative matrices";
  let description = [{
    In each step, a grid of `subgroups` with a grid of `fragments` each computes a tile of scores.
    Both lists are in the order queries, keys. The matrix `shape` is in the order m, n, k.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$shape, "::mlir::DenseI64ArrayAttr":$subgroups,
    "::mlir::DenseI64ArrayAttr":$fragments, "int64_t":$subgroup_size);
  let extraClassDeclaration =
    !strconcat("enum Axis : size_t { Queries, Keys };", Schedule_MatrixGrid);
}

def Schedule_AttentionSubgroupsAttr : Schedule_Attr<"AttentionSubgroups", "attention_subgroups"> {
  let summary = "Each subgroup keeps its scores, their softmax and its output in registers";
  let description = [{
    In each step, a grid of `subgroups` with a grid of `fragments` of 16 x 16 each computes a tile of
    scores. Both lists are in the order queries, keys. `double_buffer` gives the keys and the values
    two places in shared memory, which saves one of a step's two barriers.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$subgroups,
    "::mlir::DenseI64ArrayAttr":$fragments, Schedule_Flag:$double_buffer, Schedule_Splits:$splits);
  let extraClassDeclaration = [{
    enum Axis : size_t { Queries, Keys };
    /// The extent of the tile of scores.
    int64_t getTile(Axis axis) const {
      return kFragmentSide * getSubgroups()[axis] * getFragments()[axis];
    }
    int64_t getThreads() const { return product(getSubgroups()) * kFragmentThreads; }
  }];
}

def Schedule_MatricesAttr : Schedule_Attr<"Matrices", "matrices"> {
  let summary = "A workgroup computes a tile of a product on cooperative matrices";
  let description = [{
    Each list is in the order m, n, k. The workgroup has a grid of `subgroups`, each of which
    multiplies a grid of `fragments` of the matrix `shape` in each step.

    The loads of `prefetch` steps are in flight. `double_buffer` gives steps two places in shared
    memory, by turns, which saves one of their two barriers. With `lag`, each product waits until
    the fragments of the next are on their way, so that there is work to do around the barriers.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$shape, "::mlir::DenseI64ArrayAttr":$subgroups,
    "::mlir::DenseI64ArrayAttr":$fragments, "int64_t":$subgroup_size,
    DefaultValuedParameter<"int64_t", "1">:$prefetch, Schedule_Flag:$double_buffer,
    Schedule_Flag:$lag, Schedule_Splits:$splits);
  let extraClassDeclaration = !strconcat("enum Axis : size_t { M, N, K };", Schedule_MatrixGrid);
}

def Schedule_DirectMatricesAttr : Schedule_Attr<"DirectMatrices", "direct_matrices"> {
  let summary = "Subgroups load the fragments of a product straight from global memory";
  let description = [{
    Each list is in the order m, n, k. The workgroup has a grid of `subgroups`, each of which
    multiplies a grid of `fragments` in each step. One is 16 x 16, and 64 bytes deep. The loads of
    `prefetch` steps are in flight. With `staged`, the workgroup loads the left operand once, and
    passes it through shared memory.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$subgroups,
    "::mlir::DenseI64ArrayAttr":$fragments, DefaultValuedParameter<"int64_t", "1">:$prefetch,
    Schedule_Flag:$staged, Schedule_Splits:$splits);
  let extraClassDeclaration = [{
    using Axis = MatricesAttr::Axis;
    /// The extent of the workgroup's tile. Along K, it counts vectors of 16 bytes.
    int64_t getTile(Axis axis) const {
      return (axis == Axis::K ? kQuadSize : kFragmentSide) * getSubgroups()[axis] *
             getFragments()[axis];
    }
    int64_t getThreads() const { return product(getSubgroups()) * kFragmentThreads; }
  }];
}

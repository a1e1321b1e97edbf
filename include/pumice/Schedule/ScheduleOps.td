include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Schedule_Dialect : Dialect {
  let name = "schedule";
  let summary = "How a group's work is divided among threads. Each attribute has a generator";
  let cppNamespace = "::pumice::schedule";
  let useDefaultAttributePrinterParser = 1;
}

class Schedule_Attr<string name, string attrMnemonic> : AttrDef<Schedule_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Schedule_Flag : DefaultValuedParameter<"bool", "false">;

def Schedule_TilesAttr : Schedule_Attr<"Tiles", "tiles"> {
  let summary = "Each thread computes a tile of the result in registers";
  let description = [{
    A tile is `rows` by `texels`, and a loop step takes up to `unroll` terms of the anchor's
    reduction. Neighbouring threads take `columns` tiles along the lane axis, then the next rows.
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

def Schedule_MatricesAttr : Schedule_Attr<"Matrices", "matrices"> {
  let summary = "A workgroup computes a tile of a product on cooperative matrices";
  let description = [{
    Each list is in the order m, n, k. The workgroup has a grid of `subgroups`, each of which
    multiplies a grid of `fragments` of the matrix `shape` in each step.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$shape, "::mlir::DenseI64ArrayAttr":$subgroups,
    "::mlir::DenseI64ArrayAttr":$fragments, "int64_t":$subgroup_size);
  let extraClassDeclaration = [{
    enum Axis : size_t { M, N, K };
    /// The extent of the workgroup's tile.
    int64_t getTile(Axis axis) const {
      return getShape()[axis] * getSubgroups()[axis] * getFragments()[axis];
    }
    int64_t getThreads() const;
    /// At most this much, whichever way the operands lie.
    int64_t getSharedBytes() const;
  }];
}

#include "Masks.h"

#include "Importer.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::onnx {
namespace {

/// Bounds the recursion through the arithmetic on the selected elements.
constexpr int kMaxDepth = 64;

/// Recomputes rows of updates for all places of the mask, whether true or not.
class Spreader {
public:
  Spreader(const Node &n, Tensor mask, Tensor updates)
      : g(n.g), memory(n.getImporter().memory.masks), mask(mask), rank(updates.rank()) {}

  /// Returns null unless each row follows element by element from what was selected by the mask.
  Value spread(Value rows, int depth) {
    if (!spreads.contains(rows)) {
      Value all = depth < kMaxDepth ? recompute(rows, depth + 1) : Value();
      spreads[rows] = all;
    }
    return spreads[rows];
  }

private:
  Value recompute(Value rows, int depth) {
    if (rankOf(rows) < rank)
      return rows;
    if (extentsOf(rows)[0] == 1)
      return g.reshape(rows, extentsOf(rows).part(1));
    if (auto [data, own] = memory.selections.lookup(rows); own == mask)
      return data;
    if (auto broadcast = rows.getDefiningOp<graph::BroadcastOp>())
      return spread(broadcast.getInput(), depth);
    auto map = rows.getDefiningOp<graph::MapOp>();
    if (!map)
      return {};
    Values inputs =
        llvm::map_to_vector(map.getInputs(), [&](Value input) { return spread(input, depth); });
    if (llvm::is_contained(inputs, Value()))
      return {};
    // The copy belongs to the node that it was made from.
    graph::Builder like(g.getRewriter(), graph::originOf(map));
    return like.map(map.getFunction(), inputs, elementTypeOf(rows));
  }

  graph::Builder &g;
  const MaskMemory &memory;
  Value mask;
  int64_t rank;
  DenseMap<Value, Value> spreads;
};

} // namespace

Tensor shareCoordinates(const Node &n, function_ref<Tensor()> build) {
  MaskMemory &memory = n.getImporter().memory.masks;
  if (!memory.coordinates.contains(n[0])) {
    Value built = build();
    memory.coordinates[n[0]] = built;
    memory.masks[built] = n[0];
  }
  return n.g.wrap(memory.coordinates[n[0]]);
}

Tensor findMask(const Node &n) {
  auto transpose = n[1].getDefiningOp<graph::TransposeOp>();
  Value mask =
      transpose ? n.getImporter().memory.masks.masks.lookup(transpose.getInput()) : Value();
  bool covers = mask && rankOf(mask) > 0 && rankOf(mask) <= n[0].rank() &&
                n[0].extents().part(0, rankOf(mask)) == extentsOf(mask);
  return covers ? n.g.wrap(mask) : Tensor();
}

void noteSelection(const Node &n, Tensor mask, Tensor result) {
  n.getImporter().memory.masks.selections[result] = {n[0], mask};
}

Tensor scatterThroughMask(const Node &n, Tensor data, Tensor mask, Tensor updates) {
  graph::Builder &g = n.g;
  if (updates.extent(0) == 0)
    return data;
  Value all = Spreader(n, mask, updates).spread(updates, 0);
  mask = g.cast(mask, g.i1);
  if (!all) {
    // A true element takes the row whose number is that of the true elements before it.
    Tensor ones = g.reshape(g.cast(mask, g.i32), {1, mask.extents().count(), 1});
    Tensor counts = g.reshape(sort_scan::scan(Function::Add, ones), mask.extents());
    all = g.take(updates, max(counts - 1.0, 0.0), 0);
  }
  Extents aligned = joined(mask.extents(), Extents(data.rank() - mask.rank(), 1));
  return select(g.reshape(mask, aligned), g.wrap(all), data);
}

} // namespace pumice::onnx

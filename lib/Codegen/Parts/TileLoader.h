#ifndef PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H
#define PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H

#include "TileMemory.h"

namespace pumice::codegen {

/// Copies tiles of one operand of cooperative matrices from global memory, through registers, to
/// shared memory. Each thread takes vectors of eight floats and writes them as f16, or takes
/// vectors of four words of bytes.
class TileLoader {
public:
  /// A point of the access's iteration space. The element there is 0 unless the bounds hold.
  struct Source {
    Coordinates point;
    Bounds bounds;
  };
  /// Maps an element of the tile of one iteration to its source.
  using Locate = std::function<Source(Index iteration, Index line, Index inLine)>;

  /// With `defers`, masking and dequantization wait for finishLoads() where possible, so that other
  /// work can run while the loads are in flight. Otherwise issueLoads() does them.
  TileLoader(Evaluator &group, const TileMemory &memory, const SharedTile &tile,
             graph::Access operand, bool defers, Locate locate)
      : k(memory.k), group(group), memory(memory), tile(tile), operand(std::move(operand)),
        defers(defers), locate(std::move(locate)) {}

  /// Issues this thread's loads for one iteration, and returns the values that are pending.
  Vals issueLoads(Index iteration);
  /// Writes a result of issueLoads() to the tile, which a double buffer moves by `offset`.
  void finishLoads(ArrayRef<Val> pending, Index offset = {});

private:
  Val load(const graph::Access &access, const Source &source);
  Val loadContiguous(const graph::Access &access, const Source &source);
  Vals issueWords(const Source &source);
  Vals issueVector(const graph::Access &access, const Source &source);
  Val finishVector(const graph::Access &access, ArrayRef<Val> &pending);
  Vals issueQuantized(const graph::Access &access, const Source &source);
  Val finishQuantized(graph::DequantizeOp op, ArrayRef<Val> &pending);
  Val exists(const graph::Access &access, ArrayRef<Index> point);
  SmallVector<graph::Access, 2> factorsOf(const graph::Access &access) const;
  Type narrowStorageOf(Value tensor) const;

  kernel::Builder &k;
  Evaluator &group;
  const TileMemory &memory;
  SharedTile tile;
  graph::Access operand;
  bool defers;
  Locate locate;
  bool hasWords = !isa<FloatType>(elementTypeOf(operand.source));
  /// In a Source, this variable runs over the elements of a vector.
  Index element = hasWords ? k.component() : k.placeholder(kHalvesPerVector);
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H

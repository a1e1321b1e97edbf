#ifndef PUMICE_LIB_CODEGEN_PARTS_TILEMEMORY_H
#define PUMICE_LIB_CODEGEN_PARTS_TILEMEMORY_H

#include "Evaluator.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {

/// The shared array that holds a kernel's tiles, as `size` vectors of four words. Cooperative
/// matrices hide which thread has which element, so all their fragments pass through it.
struct TileMemory {
  kernel::Builder &k;
  Index thread;
  int64_t threads, size;
  /// Whether forEachVector() permutes short lines, so that neighbouring threads share no bank.
  bool spreadsLines = false;
  Value array = k.shared(VectorType::get(kComponents, k.i32), size);

  /// Calls visit(line, vector) for this thread's share of a tile. The last may be past its end.
  void forEachVector(const SharedTile &tile, function_ref<void(Index, Index)> visit) const {
    for (int64_t first = 0; first < tile.lines * tile.vectors; first += threads) {
      Index line = (thread + first).floorDiv(tile.vectors);
      visit(spreadsLines ? tile.spread(line) : line, (thread + first) % tile.vectors);
    }
  }
  Val loadFragment(Type type, const SharedTile &tile, Index at, bool isColumnMajor = false) const {
    return k.make<kernel::MatrixLoadOp>(type, array, k.emit(at), tile.stride(), isColumnMajor);
  }
  void storeFragment(Val fragment, const SharedTile &tile, Index at) const {
    k.create<kernel::MatrixStoreOp>(fragment, array, k.emit(at), tile.stride());
  }
  Val readFloats(Index at) const { return k.read(array, at).convert<arith::BitcastOp>(k.f32); }
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_TILEMEMORY_H

#ifndef PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H
#define PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H

#include "OperandLoader.h"
#include "TileMemory.h"

namespace pumice::codegen {

/// Copies tiles of one operand of cooperative matrices from global memory, through registers, to
/// shared memory.
class TileLoader {
public:
  using Source = OperandLoader::Source;
  /// Maps an element of the tile of one iteration to its source.
  using Locate = std::function<Source(Index iteration, Index line, Index inLine)>;

  TileLoader(Evaluator &group, const TileMemory &memory, const SharedTile &tile,
             graph::Access operand, bool defers, Locate locate)
      : memory(memory), tile(tile), loader(memory.k, group, std::move(operand), defers),
        locate(std::move(locate)) {}

  /// Issues this thread's loads for one iteration, and returns the values that are pending.
  Vals issueLoads(Index iteration) {
    Vals pending;
    memory.forEachVector(tile, [&](Index line, Index vector) {
      Index inLine = vector * tile.perVector + loader.getElement();
      pending.append(loader.issue(locate(iteration, line, inLine)));
    });
    return pending;
  }

  /// Writes a result of issueLoads() to the tile, which a double buffer moves by `offset`.
  void finishLoads(ArrayRef<Val> pending, Index offset = {}) {
    kernel::Builder &k = memory.k;
    memory.forEachVector(tile, [&](Index line, Index vector) {
      Val words = loader.finish(pending);
      Index at = offset ? offset + tile.at(line, vector) : tile.at(line, vector);
      k.when(k.mask({{line, tile.lines}}), [&] { k.write(memory.array, at, words); });
    });
  }

private:
  const TileMemory &memory;
  SharedTile tile;
  OperandLoader loader;
  Locate locate;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_TILELOADER_H

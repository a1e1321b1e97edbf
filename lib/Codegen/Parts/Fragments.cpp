#include "Fragments.h"

namespace pumice::codegen {

using namespace kernel;

MatrixType Fragments::typeOf(StringRef role) const {
  using enum MatricesAttr::Axis;
  return MatrixType::get(k.space.getContext(), role, shape[M], shape[N], shape[K]);
}

Vals Fragments::zeros(StringRef role, int64_t count) const {
  return Vals(count, k.make<MatrixZeroOp>(typeOf(role)));
}

Val Fragments::load(StringRef role, const SharedTile &slab, Index start, bool isColumnMajor) const {
  return k.make<MatrixLoadOp>(typeOf(role), shared, k.emit(start), slab.stride(), isColumnMajor);
}

void Fragments::store(Val sums, const SharedTile &slab, Index start) const {
  k.create<MatrixStoreOp>(sums, shared, k.emit(start), slab.stride());
}

Val Fragments::readSums(Index place) const {
  return k.read(shared, place).convert<arith::BitcastOp>(k.f32);
}

void Fragments::accumulate(Vals &sums, ArrayRef<Val> rows, ArrayRef<Val> columns, int64_t begin,
                           int64_t end) const {
  int64_t width = std::ssize(columns);
  for (int64_t position : llvm::seq(begin, end))
    sums[position] = k.make<MatrixMulAddOp>(typeOf("sum"), rows[position / width],
                                            columns[position % width], sums[position]);
}

void forEachVector(const SharedTile &slab, Index thread, int64_t threads,
                   function_ref<void(Index line, Index vector)> visit) {
  for (int64_t round : llvm::seq(ceilDiv(slab.lines * slab.vectors, threads))) {
    Index number = thread + round * threads;
    visit(number.floorDiv(slab.vectors), number % slab.vectors);
  }
}

} // namespace pumice::codegen

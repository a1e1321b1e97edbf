#include "pumice/Graph/Constants/Bands.h"

#include "Evaluation.h"

namespace pumice::graph {
namespace {

Doubles numbersAt(Value value, const Points &points) {
  return std::visit([](const auto &column) { return Doubles(column.begin(), column.end()); },
                    valueAt(value, points));
}

/// Returns the first element of each diagonal of the first matrix, from the lowest diagonal up.
Doubles sampleDiagonals(Value value, int64_t rows, int64_t columns) {
  auto count = static_cast<size_t>(rows + columns - 1);
  Points points{count, SmallVector<Integers>(rankOf(value), Integers(count))};
  for (auto [position, diagonal] : llvm::enumerate(llvm::seq(1 - rows, columns))) {
    points.axes.end()[-2][position] = std::max<int64_t>(-diagonal, 0);
    points.axes.back()[position] = std::max<int64_t>(diagonal, 0);
  }
  return numbersAt(value, points);
}

} // namespace

std::optional<Band> findBand(Value value) {
  ArrayRef<int64_t> shape = shapeOf(value);
  int64_t rows = shape.end()[-2], columns = shape.back();
  Doubles diagonals = sampleDiagonals(value, rows, columns);
  SmallVector<int64_t> starts;
  for (int64_t position : llvm::seq<int64_t>(1, std::ssize(diagonals)))
    if (diagonals[position] != diagonals[position - 1])
      starts.push_back(position);
  if (starts.empty() || starts.size() > 2 ||
      (starts.size() == 2 && diagonals.front() != diagonals.back()))
    return std::nullopt;

  for (int64_t first = 0; first < sizeOf(value); first += kChunk) {
    Points points = pointsOf(shape, first, std::min(kChunk, sizeOf(value) - first));
    for (auto [number, row, column] :
         llvm::zip_equal(numbersAt(value, points), points.axes.end()[-2], points.axes.back()))
      if (number != diagonals[column - row + rows - 1])
        return std::nullopt;
  }
  Band band{.last = starts.back() - rows,
            .inside = diagonals[starts.back() - 1],
            .outside = diagonals.back()};
  if (starts.size() == 2)
    band.first = starts.front() - rows + 1;
  return band;
}

} // namespace pumice::graph

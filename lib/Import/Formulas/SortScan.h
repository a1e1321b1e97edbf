// What rules build from scans, sorts and searches.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_SORTSCAN_H
#define PUMICE_LIB_IMPORT_FORMULAS_SORTSCAN_H

#include "../Checks.h"

namespace pumice::onnx {

/// Signed integers of 32 or 64 bits that ascend, or descend, as the elements do. NaN is above
/// every number, and the two zeros are equal.
Tensor sortKeys(Tensor x, bool descending = false);

/// The last of some running counts, which is at most `most`, or 0 if there are none.
Extent readLast(Tensor counts, int64_t most);

/// The row-major positions of the true elements, as a vector of i32. There are at most `most`, and
/// the host waits for the device to count them.
Tensor findTrue(Tensor mask, int64_t most = graph::kMaxElements);

/// Puts updates [rows, count, width] into data [rows, cells, width], at the cells that the integers
/// in positions [rows, count] name. Any that is not from 0 to cells - 1 is left out. Of several for
/// one cell the last is taken, or with a combiner, all are combined with the data.
Tensor scatter(Tensor data, Tensor positions, Tensor updates,
               std::optional<Function> combiner = {});

/// result[row, i] = table[row, indices[row, i]], with any further axes of the table.
Tensor takeInRows(Tensor table, Tensor indices);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_SORTSCAN_H

// Operations that rules build from scans, sorts and searches.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_SORTSCAN_H
#define PUMICE_LIB_IMPORT_FORMULAS_SORTSCAN_H

#include "../Checks.h"

namespace pumice::onnx {

/// Maps elements to i32 or i64 keys that sort in the same order, or with `descending` in reverse.
/// NaN is greater than every number, and +0 equals -0.
Tensor sortKeys(Tensor x, bool descending = false);

/// Reads the last of some running counts back as an extent of at most `most`. Returns 0 if there
/// are none.
Extent readLast(Tensor counts, int64_t most);

/// Returns the row-major positions of the true elements, as an i32 vector. There must be at most
/// `most`. The host waits for the device to count them.
Tensor findTrue(Tensor mask, int64_t most = graph::kMaxElements);

/// Scatters updates [rows, count, width] into data [rows, cells, width], at the cells given by
/// positions [rows, count]. Positions outside [0, cells) are ignored. If a cell has several
/// updates, the last one wins, or with a combiner, all are combined with the data.
Tensor scatter(Tensor data, Tensor positions, Tensor updates,
               std::optional<Function> combiner = {});

/// Returns result[row, i, ...] = table[row, indices[row, i], ...].
Tensor takeInRows(Tensor table, Tensor indices);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_SORTSCAN_H

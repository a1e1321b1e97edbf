// NumPy's .npy files, for little-endian arrays in row-major order.

#ifndef PUMICE_CLI_NPY_H
#define PUMICE_CLI_NPY_H

#include "core/HostTensor.h"

#include <filesystem>

namespace pumice::cli {

HostTensor readNpy(const std::filesystem::path &path);

void writeNpy(const std::filesystem::path &path, const HostView &tensor);

} // namespace pumice::cli

#endif // PUMICE_CLI_NPY_H

#ifndef PUMICE_SPIRV_DISASSEMBLE_H
#define PUMICE_SPIRV_DISASSEMBLE_H

#include <cstdint>
#include <span>
#include <string>

namespace pumice {

/// Throws Error if the words are not SPIR-V.
std::string disassemble(std::span<const uint32_t> spirv);

} // namespace pumice

#endif // PUMICE_SPIRV_DISASSEMBLE_H

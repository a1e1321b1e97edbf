// Wraps the validator and the disassembler of SPIRV-Tools.

#include "core/Error.h"
#include "pumice/SPIRV/Disassemble.h"
#include "pumice/SPIRV/Emit.h"

#include <spirv-tools/libspirv.hpp>

namespace pumice {
namespace {

/// Runs a tool, and returns its error message if it fails.
std::optional<std::string> run(function_ref<spv_result_t(spv_context, spv_diagnostic *)> tool) {
  std::unique_ptr<spv_context_t, decltype(&spvContextDestroy)> context(
      spvContextCreate(SPV_ENV_VULKAN_1_1), spvContextDestroy);
  spv_diagnostic diagnostic = nullptr;
  if (tool(context.get(), &diagnostic) == SPV_SUCCESS)
    return std::nullopt;
  std::string error = diagnostic ? diagnostic->error : "it is not SPIR-V";
  spvDiagnosticDestroy(diagnostic);
  return error;
}

} // namespace

std::optional<std::string> spirv::validate(std::span<const uint32_t> words) {
  return run([&](spv_context context, spv_diagnostic *diagnostic) {
    // Naming the ids for a message that seldom comes would take another pass over the module.
    spvtools::ValidatorOptions options;
    options.SetFriendlyNames(false);
    spv_const_binary_t binary{words.data(), words.size()};
    return spvValidateWithOptions(context, options, &binary, diagnostic);
  });
}

std::string disassemble(std::span<const uint32_t> spirv) {
  spv_text text = nullptr;
  std::optional<std::string> error = run([&](spv_context context, spv_diagnostic *diagnostic) {
    return spvBinaryToText(context, spirv.data(), spirv.size(),
                           SPV_BINARY_TO_TEXT_OPTION_INDENT |
                               SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES,
                           &text, diagnostic);
  });
  if (error)
    throw Error(Error::Kind::BadInput, "cannot disassemble the kernel: " + *error);
  std::string assembly(text->str, text->length);
  spvTextDestroy(text);
  return assembly;
}

} // namespace pumice

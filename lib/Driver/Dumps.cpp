#include "Dumps.h"

#include "core/File.h"
#include "pumice/SPIRV/Disassemble.h"

namespace pumice {
namespace {

std::string plainName(StringRef name) {
  std::string plain = name.str();
  std::ranges::replace_if(plain, [](char c) { return !llvm::isAlnum(c); }, '_');
  return plain;
}

} // namespace

void Dumps::addIR(StringRef entry, StringRef pass, ModuleOp module) {
  if (folder.empty())
    return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  // A local scope leaves out the resources, which are the weights.
  module.print(stream, OpPrintingFlags().elideLargeElementsAttrs().useLocalScope());
  std::string name = llvm::formatv("{0,0+2}-{1}.mlir", passes[entry]++, pass);
  write(std::filesystem::path(plainName(entry)) / name, text + "\n");
}

void Dumps::addSpirv(const schema::PlanT &plan) const {
  if (folder.empty())
    return;
  for (const auto &kernel : plan.kernels) {
    if (!kernel->spirv.empty())
      write(plainName(kernel->name) + ".spvasm", disassemble(kernel->spirv));
  }
}

void Dumps::write(const std::filesystem::path &name, std::string_view text) const {
  // If this fails, so does the write, with a better message.
  std::error_code failure;
  std::filesystem::create_directories((folder / name).parent_path(), failure);
  writeFile(folder / name, {std::as_bytes(std::span(text))});
}

} // namespace pumice

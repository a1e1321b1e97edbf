#include "Dumps.h"

#include "core/File.h"
#include "pumice/SPIRV/Disassemble.h"

namespace pumice {

void Dumps::addIR(StringRef pass, ModuleOp module) {
  if (folder.empty())
    return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  // A local scope leaves out the resources, which are the weights.
  module.print(stream, OpPrintingFlags().elideLargeElementsAttrs().useLocalScope());
  write(llvm::formatv("{0,0+2}-{1}.mlir", passes++, pass), text + "\n");
}

void Dumps::addSpirv(const schema::PlanT &plan) const {
  if (folder.empty())
    return;
  for (const auto &kernel : plan.kernels) {
    std::string name = kernel->name;
    std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
    if (!kernel->spirv.empty())
      write(name + ".spvasm", disassemble(kernel->spirv));
  }
}

void Dumps::write(const std::string &name, std::string_view text) const {
  // If this fails, so does the write, with a better message.
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  writeFile(folder / name, {std::as_bytes(std::span(text))});
}

} // namespace pumice

// Runs the compiler's passes on text IR.

#include "pumice/Driver/Pipeline.h"
#include "pumice/SPIRV/Disassemble.h"
#include "pumice/SPIRV/Emit.h"
#include "pumice/Target/Target.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"

using namespace pumice;
namespace cl = llvm::cl;

namespace {

LogicalResult printSpirv(ModuleOp module, const CompileOptions &options) {
  for (func::FuncOp function : kernel::kernelsOf(module)) {
    FailureOr<spirv::Binary> binary = spirv::emit(function, options.target);
    if (failed(binary))
      return failure();
    llvm::outs() << "; Kernel: " << function.getName() << "\n" << disassemble(binary->words);
  }
  llvm::outs().flush();
  return success();
}

constexpr pumice::PassInfo kPrintSpirv{"print-spirv", "Print each lowered kernel's SPIR-V",
                                       printSpirv};

Target readTarget(const std::string &nameOrPath) {
  auto file = llvm::MemoryBuffer::getFile(nameOrPath);
  return file ? parseTargetJson((*file)->getBuffer().str()) : builtinTarget(nameOrPath);
}

} // namespace

int main(int argc, char **argv) try {
  CompileOptions options;
  cl::opt<std::string> target("target", cl::init("vulkan"),
                              cl::desc("vulkan, llvm or a JSON file"));
  cl::opt<Precision, true> precision(
      "precision", cl::location(options.precision), cl::desc("The type of floats between kernels"),
      cl::values(clEnumValN(Precision::FP32, "fp32", ""), clEnumValN(Precision::FP16, "fp16", "")));
  cl::opt<Storage, true> storage(
      "storage", cl::location(options.storage), cl::desc("Where tensors between kernels live"),
      cl::values(clEnumValN(Storage::Auto, "auto", ""), clEnumValN(Storage::Buffer, "buffer", ""),
                 clEnumValN(Storage::Texture, "texture", "")));
  cl::opt<int64_t, true> bits("quantize", cl::location(options.quantize.bits),
                              cl::desc("The bits of weights, 4 or 8"));

  for (const pumice::PassInfo &pass : pipeline())
    registerPass([&] { return createPass(pass, options); });
  registerPass([&] { return createPass(kPrintSpirv, options); });
  PassPipelineRegistration<>("lower", "Run every pass, in order", [&](OpPassManager &passes) {
    for (const pumice::PassInfo &pass : pipeline())
      passes.addPass(createPass(pass, options));
  });

  DialectRegistry registry;
  registerDialects(registry);
  auto [input, output] = registerAndParseCLIOptions(argc, argv, "Pumice's passes\n", registry);
  options.target = readTarget(target);
  return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
} catch (const std::exception &error) {
  llvm::errs() << "error: " << error.what() << "\n";
  return 1;
}

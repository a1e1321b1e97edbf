// Compiles kernels for the CPU. Each becomes a function that takes pointers, and runs the kernel's
// threads one after another in a loop nest:
//
//   func @k(%t: memref<...>) { kernel.buffer_load %t[...] }
//     ->  func @k(%t: !llvm.ptr) { for group_z, group_y, group_x, thread { llvm.load ... } }

#include "pumice/CPU/HostModule.h"
#include "pumice/Kernel/Builder.h"
#include "pumice/Support/Diagnostics.h"
#include "schema/Sizes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Support/TargetSelect.h"

namespace pumice::cpu {
namespace {

using namespace kernel;

/// The workgroup ids along x, y and z, followed by the thread id.
using Ids = std::array<Value, 4>;

Ids wrapInGrid(func::FuncOp function) {
  Block &body = function.front();
  auto ops = llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  OpBuilder builder(body.getTerminator());
  ValBuilder k(builder, function.getLoc());
  auto index = [&](int64_t value) {
    return k.constant(builder.getIndexType(), static_cast<double>(value));
  };

  LaunchAttr launch = launchOf(function);
  Ids ids;
  for (int64_t axis : {2, 1, 0, 3}) {
    int64_t count = axis < 3 ? launch.getGroupsAlong(axis) : launch.getThreads();
    auto loop = k.create<scf::ForOp>(index(0), index(count), index(1));
    ids[axis] = loop.getInductionVar();
    builder.setInsertionPoint(loop.getBody()->getTerminator());
  }
  for (Operation *op : ops)
    op->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
  return ids;
}

/// Lowers an op of the kernel dialect, and returns the replacements for its results. Fails for an
/// op that needs a GPU. `extraBindings` are the sizes records, followed by the flags.
FailureOr<SmallVector<Value>> lowerOp(Operation *op, const Ids &ids, ValueRange extraBindings) {
  constexpr unsigned kWordAlignment = 4;
  OpBuilder builder(op);
  ValBuilder k(builder, op->getLoc());
  auto halves = VectorType::get(2, builder.getF16Type());
  // The buffers are already pointers, which the ops' typed accessors would reject.
  auto address = [&](Type type, OpOperand &buffer, Value position) -> Value {
    return k.create<LLVM::GEPOp>(buffer.get().getType(), type, buffer.get(),
                                 Value(k.wrap(position).convert<arith::IndexCastOp>(k.i64)));
  };
  auto addressOfWord = [&](Value binding, int32_t number) -> Value {
    return k.create<LLVM::GEPOp>(binding.getType(), k.i32, binding, LLVM::GEPArg(number));
  };
  using Values = SmallVector<Value>;
  return TypeSwitch<Operation *, FailureOr<Values>>(op)
      .Case([&](GroupIdOp group) { return Values{ids[group.getAxis()]}; })
      .Case([&](ThreadIdOp) { return Values{ids.back()}; })
      .Case([&](SizeOp size) {
        Value record = extraBindings[size.getNumber() / schema::kMaxRank];
        Value pointer = addressOfWord(record, size.getNumber() % schema::kMaxRank);
        Val word = k.wrap(k.create<LLVM::LoadOp>(k.i32, pointer, kWordAlignment));
        return Values{word.convert<arith::IndexCastOp>(size.getType())};
      })
      .Case([&](FlagOp flag) {
        Value pointer = addressOfWord(extraBindings.back(), flag.getNumber());
        Val word = k.wrap(k.create<LLVM::LoadOp>(k.i32, pointer, kWordAlignment));
        k.create<LLVM::StoreOp>(select(k.wrap(flag.getFailed()), 1, word), pointer, kWordAlignment);
        return Values();
      })
      .Case([&](BufferLoadOp load) {
        Value from = address(load.getType(), load.getBufferMutable(), load.getPosition());
        return Values{k.create<LLVM::LoadOp>(load.getType(), from, kWordAlignment)};
      })
      .Case([&](BufferStoreOp store) {
        Value to =
            address(store.getValue().getType(), store.getBufferMutable(), store.getPosition());
        k.create<LLVM::StoreOp>(store.getValue(), to, kWordAlignment);
        return Values();
      })
      .Case([&](PackHalvesOp pack) {
        return Values{
            k.create<LLVM::BitcastOp>(k.i32, k.make<arith::TruncFOp>(halves, pack.getPair()))};
      })
      .Case([&](UnpackHalvesOp unpack) {
        return Values{k.create<arith::ExtFOp>(unpack.getType(),
                                              k.make<LLVM::BitcastOp>(halves, unpack.getWord()))};
      })
      .Case([&](DotOp dot) {
        Val a = k.wrap(dot.getLhs()), b = k.wrap(dot.getRhs());
        Val sum = k.constant(k.i32, 0);
        for (int shift : {0, 8, 16, 24}) {
          Val left = dot.getSignedLhs() ? a << (24 - shift) >> 24 : a >> shift & 0xff;
          sum = sum + left * (b << (24 - shift) >> 24);
        }
        return Values{sum};
      })
      .Default([](Operation *) { return failure(); });
}

LogicalResult serialize(func::FuncOp function) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa<KernelDialect>(op->getDialect()))
      ops.push_back(op);
  });

  Ids ids = wrapInGrid(function);
  Type pointer = LLVM::LLVMPointerType::get(function.getContext());
  size_t tensors = function.getNumArguments();
  for (BlockArgument argument : function.getArguments())
    argument.setType(pointer);
  int64_t extraBindings = countSizeRecords(function) + (countFlags(function) > 0 ? 1 : 0);
  for (int64_t left = extraBindings; left > 0; --left)
    function.front().addArgument(pointer, function.getLoc());
  function.setType(
      FunctionType::get(function.getContext(), function.front().getArgumentTypes(), {}));
  function->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  function.removeArgAttrsAttr();
  for (Operation *op : ops) {
    FailureOr<SmallVector<Value>> results =
        lowerOp(op, ids, function.getArguments().drop_front(tensors));
    if (failed(results))
      return emitUnsupported(op->getLoc())
             << "'" << op->getName() << "' needs a GPU\n  compile this kernel for a Vulkan target";
    op->replaceAllUsesWith(*results);
    op->erase();
  }
  return success();
}

LogicalResult convertToLLVM(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

} // namespace

FailureOr<HostCode> compileKernels(ModuleOp module) {
  [[maybe_unused]] static const bool isReady =
      !llvm::InitializeNativeTarget() && !llvm::InitializeNativeTargetAsmPrinter();
  MLIRContext *context = module.getContext();
  context->loadDialect<LLVM::LLVMDialect, cf::ControlFlowDialect>();
  registerBuiltinDialectTranslation(*context);
  registerLLVMDialectTranslation(*context);

  // Rename the kernels, because a kernel's own name could clash with a function of the C library.
  auto nameOf = [](size_t number) { return "pumice_kernel_" + std::to_string(number); };
  SmallVector<func::FuncOp> functions = kernelsOf(module);
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (!launchOf(&op))
      op.erase();
  for (auto [number, function] : llvm::enumerate(functions)) {
    function.setName(nameOf(number));
    if (failed(serialize(function)))
      return failure();
  }
  if (failed(convertToLLVM(module)))
    return failure();

  ExecutionEngineOptions options;
  options.enableGDBNotificationListener = options.enablePerfNotificationListener = false;
  auto engine = ExecutionEngine::create(module, options);
  if (!engine)
    return emitUnsupported(module.getLoc()) << llvm::toString(engine.takeError());
  HostCode code;
  for (size_t number : llvm::seq(functions.size())) {
    auto function = (*engine)->lookupPacked(nameOf(number));
    if (!function)
      return emitUnsupported(module.getLoc()) << llvm::toString(function.takeError());
    code.kernels.push_back(*function);
  }
  code.owners.emplace_back(std::move(*engine));
  return code;
}

} // namespace pumice::cpu

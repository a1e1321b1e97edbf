// A buffer that is larger than the target lets one binding be is bound in parts:
//
//   kernel.buffer_load %t[%i]  ->  if %i < n then buffer_load %t[%i] else buffer_load %rest[%i - n]
//
// Where that takes more bindings than the target has, the dispatch is split too: see
// SplitDispatch.h.

#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Passes.h"
#include "pumice/Kernel/SplitDispatch.h"
#include "schema/Container.h"

namespace pumice {
namespace {

using namespace kernel;

/// The bytes that one position of a buffer access stands for.
int64_t strideOf(Operation *access) {
  Value words = isa<BufferLoadOp>(access) ? access->getResult(0) : access->getOperand(0);
  return 4 * (isa<VectorType>(words.getType()) ? sizeOf(words) : 1);
}

/// Builds the access on whichever of the parts holds its position, and gives its results.
ValueRange accessParts(OpBuilder &builder, Operation *access, ArrayRef<Value> parts, Value position,
                       int64_t partLength) {
  // The buffer and the position are the last two operands of a load and of a store.
  unsigned first = access->getNumOperands() - 2;
  auto accessFirstPart = [&] {
    Operation *copy = builder.clone(*access);
    copy->setOperands(first, 2, {parts[0], position});
    return copy->getResults();
  };
  if (parts.size() == 1)
    return accessFirstPart();

  ValBuilder k(builder, access->getLoc());
  auto length = static_cast<double>(partLength);
  auto branch =
      k.create<scf::IfOp>(access->getResultTypes(), lessUnsigned(k.wrap(position), length),
                          /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(branch.thenBlock());
  k.create<scf::YieldOp>(accessFirstPart());
  builder.setInsertionPointToEnd(branch.elseBlock());
  k.create<scf::YieldOp>(
      accessParts(builder, access, parts.drop_front(), k.wrap(position) - length, partLength));
  return branch.getResults();
}

void split(func::FuncOp function, BlockArgument buffer, int64_t partBytes) {
  OpBuilder builder(function.getContext());
  SmallVector<Value> parts = {buffer};
  for (int64_t offset = partBytes; offset < Layout::of(buffer).getByteSize(); offset += partBytes) {
    Attribute part = builder.getDenseI64ArrayAttr({buffer.getArgNumber(), offset});
    (void)function.insertArgument(function.getNumArguments(), buffer.getType(),
                                  builder.getDictionaryAttr({{kPart, part}}), buffer.getLoc());
    parts.push_back(function.getArguments().back());
  }
  for (Operation *access : llvm::to_vector(buffer.getUsers())) {
    builder.setInsertionPoint(access);
    access->replaceAllUsesWith(accessParts(builder, access, parts, access->getOperands().back(),
                                           partBytes / strideOf(access)));
    access->erase();
  }
}

void takeTurns(func::FuncOp function, BlockArgument result, int64_t partBytes) {
  SplitDispatch turns{result.getArgNumber(), ceilDiv(Layout::of(result).getByteSize(), partBytes),
                      partBytes, 0};
  function.walk(
      [&](SizeOp size) { turns.size = std::max<int64_t>(turns.size, size.getNumber() + 1); });
  turns.applyTo(function);

  OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
  kernel::Builder k(builder, function);
  Val turn = k.make<SizeOp>(builder.getIndexType(), turns.size, 0, turns.count - 1);
  for (Operation *user : llvm::to_vector(result.getUsers())) {
    auto store = cast<BufferStoreOp>(user);
    builder.setInsertionPoint(store);
    int64_t length = partBytes / strideOf(store);
    Val position = k.wrap(store.getPosition()) - turn * static_cast<double>(length);
    k.when(lessUnsigned(position, static_cast<double>(length)),
           [&] { k.create<BufferStoreOp>(store.getValue(), result, position); });
    store.erase();
  }
}

void splitKernel(func::FuncOp function, const schema::LimitsT &limits) {
  auto limit = static_cast<int64_t>(limits.storageBufferBytes);
  int64_t partBytes = limit - limit % schema::kWeightAlignment, bindings = 0;
  SmallVector<BlockArgument> large;
  for (BlockArgument argument : function.getArguments()) {
    Layout layout = Layout::of(argument);
    bool isLarge = !layout.isImage() && layout.getByteSize() > limit;
    if (isLarge)
      large.push_back(argument);
    bindings += isLarge ? ceilDiv(layout.getByteSize(), partBytes) : layout.isImage() ? 0 : 1;
  }
  if (bindings > limits.storageBuffers && !large.empty() &&
      llvm::all_of(large.back().getUsers(), llvm::IsaPred<BufferStoreOp>))
    takeTurns(function, large.pop_back_val(), partBytes);
  for (BlockArgument buffer : large)
    split(function, buffer, partBytes);
}

} // namespace

LogicalResult splitBindings(ModuleOp module, const CompileOptions &options) {
  return forEachKernel(module, [&](func::FuncOp function) {
    splitKernel(function, *options.target.limits);
    return success();
  });
}

} // namespace pumice

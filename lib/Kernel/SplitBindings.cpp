// A buffer that is larger than the target lets one binding be is bound in parts:
//
//   kernel.buffer_load %t[%i]  ->  if %i < n then buffer_load %t[%i] else buffer_load %rest[%i - n]

#include "pumice/Kernel/Builder.h"
#include "pumice/Passes.h"
#include "schema/Container.h"

namespace pumice {
namespace {

using namespace kernel;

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
    Value words = isa<BufferLoadOp>(access) ? access->getResult(0) : access->getOperand(0);
    int64_t bytes = 4 * (isa<VectorType>(words.getType()) ? sizeOf(words) : 1);
    builder.setInsertionPoint(access);
    access->replaceAllUsesWith(
        accessParts(builder, access, parts, access->getOperands().back(), partBytes / bytes));
    access->erase();
  }
}

} // namespace

LogicalResult splitBindings(ModuleOp module, const CompileOptions &options) {
  auto limit = static_cast<int64_t>(options.target.limits->storageBufferBytes);
  return forEachKernel(module, [&](func::FuncOp function) {
    for (BlockArgument argument : llvm::to_vector(function.getArguments()))
      if (Layout layout = Layout::of(argument); !layout.isImage() && layout.getByteSize() > limit)
        split(function, argument, limit - limit % schema::kWeightAlignment);
    return success();
  });
}

} // namespace pumice

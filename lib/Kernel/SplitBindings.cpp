// Splits a buffer that exceeds the target's size limit for a binding into several bindings:
//
//   kernel.buffer_load %t[%i]  ->  if %i < n then buffer_load %t[%i] else buffer_load %rest[%i - n]
//
// If that needs more bindings than the target has, the dispatch is split too. See SplitDispatch.h.

#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Passes.h"
#include "pumice/Kernel/SplitDispatch.h"
#include "schema/Container.h"

namespace pumice {
namespace {

using namespace kernel;

/// Returns the size in bytes of the unit in which a buffer access counts its position.
int64_t strideOf(Operation *access) {
  Value words = isa<BufferLoadOp>(access) ? access->getResult(0) : access->getOperand(0);
  return 4 * (isa<VectorType>(words.getType()) ? sizeOf(words) : 1);
}

/// Builds a chain of branches that performs `access` on the part that holds `position`, and returns
/// the access's results.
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
  auto inFirst = [&](OpBuilder &, Location) { k.create<scf::YieldOp>(accessFirstPart()); };
  auto inRest = [&](OpBuilder &, Location) {
    k.create<scf::YieldOp>(
        accessParts(builder, access, parts.drop_front(), k.wrap(position) - length, partLength));
  };
  return k.create<scf::IfOp>(lessUnsigned(k.wrap(position), length), inFirst, inRest).getResults();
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

/// Makes the kernel run once for each part of `result`. An extra size tells it which part is bound,
/// and it skips the stores outside that part.
void splitDispatch(func::FuncOp function, BlockArgument result, int64_t partBytes) {
  SplitDispatch dispatches{result.getArgNumber(),
                           ceilDiv(Layout::of(result).getByteSize(), partBytes), partBytes, 0};
  function.walk([&](SizeOp size) {
    dispatches.size = std::max<int64_t>(dispatches.size, size.getNumber() + 1);
  });
  dispatches.applyTo(function);

  OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
  kernel::Builder k(builder, function);
  Val part = k.make<SizeOp>(builder.getIndexType(), dispatches.size, 0, dispatches.count - 1);
  for (Operation *user : llvm::to_vector(result.getUsers())) {
    auto store = cast<BufferStoreOp>(user);
    builder.setInsertionPoint(store);
    int64_t length = partBytes / strideOf(store);
    Val position = k.wrap(store.getPosition()) - part * static_cast<double>(length);
    k.when(lessUnsigned(position, static_cast<double>(length)),
           [&] { k.create<BufferStoreOp>(store.getValue(), result, position); });
    store.erase();
  }
}

} // namespace

LogicalResult splitBindings(func::FuncOp function, const CompileOptions &options) {
  auto limit = static_cast<int64_t>(options.target.limits->storageBufferBytes);
  int64_t partBytes = limit - limit % schema::kWeightAlignment, bindings = 0;
  SmallVector<BlockArgument> large;
  for (BlockArgument argument : function.getArguments()) {
    Layout layout = Layout::of(argument);
    bool isLarge = !layout.isImage() && layout.getByteSize() > limit;
    if (isLarge)
      large.push_back(argument);
    bindings += isLarge ? ceilDiv(layout.getByteSize(), partBytes) : layout.isImage() ? 0 : 1;
  }
  if (bindings > options.target.limits->storageBuffers && !large.empty() &&
      llvm::all_of(large.back().getUsers(), llvm::IsaPred<BufferStoreOp>))
    splitDispatch(function, large.pop_back_val(), partBytes);
  for (BlockArgument buffer : large)
    split(function, buffer, partBytes);
  return success();
}

} // namespace pumice

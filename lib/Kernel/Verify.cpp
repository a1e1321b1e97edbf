// Verifies the kernel dialect's ops and attributes.

#include "pumice/Kernel/Kernel.h"

namespace pumice::kernel {
namespace {

/// Returns whether `value` is provably the same for all threads of a workgroup.
bool isUniform(Value value, DenseSet<Value> &seen) {
  if (!seen.insert(value).second)
    return true;
  Operation *op = value.getDefiningOp();
  if (!op)
    op = value.getParentBlock()->getParentOp();
  if (isa<func::FuncOp>(op))
    return true;
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && loop.getInductionVar() == value)
    return isUniform(loop.getLowerBound(), seen) && isUniform(loop.getStep(), seen);
  if (isa<ThreadIdOp, SubgroupIdOp, SubgroupThreadIdOp, SubgroupReduceOp, SubgroupAnyOp,
          SubgroupShuffleOp, FragmentLoadOp, FragmentMulAddOp>(op))
    return false;
  SmallVector<Value> sources(op->getOperands());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(sources, block.back().getOperands());
  return llvm::all_of(sources, [&](Value source) { return isUniform(source, seen); });
}

template <typename Op>
LogicalResult verifyLogicalAccess(Op op, Type type) {
  Value tensor = op.getTensor();
  AffineMap map = op.getMap();
  if (!isa<BlockArgument>(tensor))
    return op.emitOpError("needs an argument of the kernel");
  if (map.getNumResults() != rankOf(tensor) || map.getNumSymbols() > 0 ||
      map.getNumDims() != op.getVariables().size())
    return op.emitOpError("needs one coordinate for each axis, without symbols");
  Type expected = arithmeticType(elementTypeOf(tensor));
  if (llvm::any_of(op.getVariables(), [](Value v) { return v.getDefiningOp<LaneOp>(); }))
    expected = VectorType::get(kComponents, expected);
  if (type != expected)
    return op.emitOpError("needs the type ") << expected << " at these coordinates";
  return success();
}

LogicalResult verifyBuffer(Operation *op, Value buffer, Type type) {
  if (buffer.getDefiningOp<SharedOp>()) {
    if (cast<MemRefType>(buffer.getType()).getElementType() != type)
      return op->emitOpError("needs the shared array's element type");
  } else if (!isa<BlockArgument>(buffer) || Layout::of(buffer).isImage()) {
    return op->emitOpError("needs shared memory, or an argument in the scope 'global'");
  }
  return success();
}

LogicalResult verifyImage(Operation *op, Value image) {
  if (!isa<BlockArgument>(image) || !Layout::of(image).isImage())
    return op->emitOpError("needs an argument in a texture scope");
  return success();
}

LogicalResult verifyArgument(func::FuncOp kernel, BlockArgument argument) {
  auto type = dyn_cast<MemRefType>(argument.getType());
  if (!type || !type.hasStaticShape() || type.getNumElements() == 0)
    return kernel.emitOpError("needs arguments that are memrefs of a fixed shape, and not empty");
  if (failed(Layout::verify(type, kernel)))
    return failure();
  if (Layout::of(type).isImage() && isWritten(argument) &&
      llvm::any_of(argument.getUsers(), llvm::IsaPred<LoadOp, TextureLoadOp, TextureSampleOp>))
    return kernel.emitOpError("both reads and writes the image in argument ")
           << argument.getArgNumber();
  return success();
}

} // namespace

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == kExact) {
    if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::LogOp>(op))
      return op->emitError("kernel.exact belongs on arith.addf, subf and mulf, and math.log");
    return success();
  }
  if (attribute.getName() == kRelaxed) {
    if (!isa<arith::AddFOp, arith::MulFOp>(op))
      return op->emitError("kernel.relaxed belongs on arith.addf and arith.mulf");
    return success();
  }
  auto kernel = dyn_cast<func::FuncOp>(op);
  LaunchAttr launch = launchOf(op);
  if (!kernel || !launch || attribute.getName() != kLaunch || kernel.getNumResults() > 0 ||
      !kernel.getBody().hasOneBlock())
    return op->emitError("kernel.launch belongs on a function of one block, without results");
  ArrayRef<int64_t> groups = launch.getGroups();
  int64_t subgroupSize = launch.getSubgroupSize();
  if (launch.getThreads() < 1 || groups.empty() || groups.size() > 3 ||
      *llvm::min_element(groups) < 1 || subgroupSize < 0 ||
      (subgroupSize > 0 && launch.getThreads() % subgroupSize != 0))
    return op->emitError(
        "a launch needs whole subgroups of threads, and one to three group counts");
  return success(llvm::all_of(kernel.getArguments(), [&](BlockArgument argument) {
    return succeeded(verifyArgument(kernel, argument));
  }));
}

LogicalResult MatrixType::verify(function_ref<InFlightDiagnostic()> emitError, StringRef role,
                                 int64_t m, int64_t n, int64_t k, Type element) {
  if (!llvm::is_contained({"lhs", "rhs", "sum"}, role) || std::min({m, n, k}) < 1)
    return emitError() << "a matrix is the lhs, rhs or sum of a product with positive extents";
  bool isSum = role == "sum";
  if (!element.isF16() && !(isSum && element.isF32()) && !element.isSignlessInteger(isSum ? 32 : 8))
    return emitError() << "a matrix holds operands of f16 or i8, or sums of f16, f32 or i32";
  return success();
}

LogicalResult BarrierOp::verify() {
  DenseSet<Value> seen;
  for (Operation *around = (*this)->getParentOp(); isa<scf::IfOp, scf::ForOp>(around);
       around = around->getParentOp()) {
    // These operands are an if's condition, or a loop's bounds and step.
    for (Value control : around->getOperands().take_front(3))
      if (!isUniform(control, seen))
        return emitOpError("may be reached by only some threads of a workgroup");
  }
  return success();
}

LogicalResult LaneOp::verify() {
  if (!llvm::all_of((*this)->getUsers(), llvm::IsaPred<LoadOp, StoreOp>))
    return emitOpError("belongs only in the coordinates of kernel.load and kernel.store");
  return success();
}

LogicalResult LoadOp::verify() {
  if (getFill() && getFill()->getType() != getElementTypeOrSelf(getType()))
    return emitOpError("needs a fill of the result's element type");
  return verifyLogicalAccess(*this, getType());
}

LogicalResult StoreOp::verify() { return verifyLogicalAccess(*this, getValue().getType()); }
LogicalResult BufferLoadOp::verify() { return verifyBuffer(*this, getBuffer(), getType()); }
LogicalResult BufferStoreOp::verify() {
  return verifyBuffer(*this, getBuffer(), getValue().getType());
}
LogicalResult TextureLoadOp::verify() { return verifyImage(*this, getImage()); }
LogicalResult TextureSampleOp::verify() { return verifyImage(*this, getImage()); }
LogicalResult TextureStoreOp::verify() { return verifyImage(*this, getImage()); }

} // namespace pumice::kernel

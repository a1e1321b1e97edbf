#include "ParseModel.h"

#include "core/File.h"
#include "pumice/State/State.h"

namespace pumice {
namespace {

using namespace graph;

constexpr StringLiteral kByteOrderMark = "\xEF\xBB\xBF";

bool hasElements(ConstantOp constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (!resource)
    return isa<DenseElementsAttr>(constant.getValue());
  return std::ssize(resource.getData()) == sizeOf(constant) * elementBytes(elementTypeOf(constant));
}

/// What the passes take for granted of a model, and a text file need not keep to.
LogicalResult check(Operation *op, func::FuncOp model) {
  if (auto constant = dyn_cast<ConstantOp>(op); constant && !hasElements(constant))
    return op->emitOpError("has no elements: a dump leaves them out, so compile the model itself");
  if (isa<ReadSizeOp, AssignOp, CheckOp, AssertOp, BranchOp, LoopOp, StateOp>(op) ||
      op->hasAttr(kRepeats) || op->hasAttr(kLength) || op->hasAttr(kGuard))
    return op->emitOpError("is the compiler's own, so compile the model itself");
  if (op->getParentOp() == model && !isa<GraphDialect, func::FuncDialect>(op->getDialect()))
    return op->emitOpError("belongs in a kernel: @main holds only graph ops");
  return success();
}

} // namespace

OwningOpRef<ModuleOp> parseModel(const std::filesystem::path &path, MLIRContext *context) {
  MappedFile file = mapFile(path);
  StringRef text(reinterpret_cast<const char *>(file.bytes.get()), file.size);
  text.consume_front(kByteOrderMark);
  // The parser needs the zero that ends a string.
  auto module = parseSourceString<ModuleOp>(text.str(), context, path.string());
  if (!module)
    return nullptr;
  func::FuncOp model = getModel(*module);
  auto checkOp = [&](Operation *op) { return WalkResult(check(op, model)); };
  return module->getBody()->walk(checkOp).wasInterrupted() ? nullptr : std::move(module);
}

} // namespace pumice

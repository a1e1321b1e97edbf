#include "pumice/Kernel/Kernel.h"

#include "schema/Sizes.h"

namespace pumice::kernel {
namespace {

// Parses coordinates such as [%row * 4 + 1, %component].
ParseResult parseCoordinates(OpAsmParser &parser, AffineMapAttr &map,
                             SmallVectorImpl<OpAsmParser::UnresolvedOperand> &variables) {
  NamedAttrList unused;
  return parser.parseAffineMapOfSSAIds(variables, map, "map", unused);
}

void printCoordinates(OpAsmPrinter &printer, Operation *, AffineMapAttr map,
                      OperandRange variables) {
  printer << '[';
  printer.printAffineMapOfSSAIds(map, variables);
  printer << ']';
}

} // namespace
} // namespace pumice::kernel

#include "pumice/Kernel/KernelDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Kernel/KernelAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "pumice/Kernel/KernelTypes.cpp.inc"
#define GET_OP_CLASSES
#include "pumice/Kernel/KernelOps.cpp.inc"

namespace pumice::kernel {

void KernelDialect::initialize() {
  addAttributes<LaunchAttr>();
  addTypes<MatrixType>();
  addOperations<
#define GET_OP_LIST
#include "pumice/Kernel/KernelOps.cpp.inc"
      >();
}

ArrayRef<Type> LaunchAttr::dispatchedTypes(func::FuncOp kernel) const {
  ArrayRef<Type> types = kernel.getArgumentTypes();
  // split-bindings appends an argument for each extra part of a buffer. The dispatch does not list
  // those.
  while (!types.empty() && kernel.getArgAttr(types.size() - 1, kPart))
    types = types.drop_back();
  return types;
}

Type arithmeticType(Type logical) {
  if (isa<FloatType>(logical))
    return Float32Type::get(logical.getContext());
  return logical.isInteger(1)
             ? logical
             : IntegerType::get(logical.getContext(), logical.isInteger(64) ? 64 : 32);
}

bool isWritten(Value argument) {
  return llvm::any_of(argument.getUsers(), llvm::IsaPred<StoreOp, BufferStoreOp, TextureStoreOp>);
}

int64_t countSizeRecords(func::FuncOp kernel) {
  int64_t records = 0;
  kernel.walk([&](SizeOp size) {
    records = std::max<int64_t>(records, size.getNumber() / schema::kMaxRank + 1);
  });
  return records;
}

int64_t countFlags(func::FuncOp kernel) {
  int64_t count = 0;
  kernel.walk([&](FlagOp flag) { count = std::max(count, flag.getNumberAttr().getInt() + 1); });
  return count;
}

SmallVector<func::FuncOp> kernelsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                [](func::FuncOp function) { return !!launchOf(function); });
}

} // namespace pumice::kernel

#include "pumice/Graph/IR/Groups.h"

namespace pumice::graph {

SmallVector<GroupOp> groupsOf(ModuleOp module) {
  SmallVector<GroupOp> groups;
  for (func::FuncOp function : graphsOf(module))
    llvm::append_range(groups, function.getOps<GroupOp>());
  return groups;
}

SmallVector<Operation *> opsWithRole(GroupOp group, Role role) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*group.getBody()),
                                [&](Operation *op) { return roleOf(op) == role; });
}

Destination destinationOf(Value result) {
  for (Operation *user : result.getUsers())
    if (auto append = dyn_cast<AppendOp>(user); append && append.getMap())
      return {append.getState(), append.getMapAttr()};
  if (auto whole = result.hasOneUse() ? dyn_cast<AssembleOp>(*result.user_begin()) : nullptr)
    if (ArrayAttr maps = whole.getMapsAttr())
      return {whole, cast<AffineMapAttr>(maps[result.use_begin()->getOperandNumber()])};
  return {result};
}

bool splitsAxis(Operation *op) {
  if (!isView(op))
    return false;
  IndexSpace space(op->getContext(), shapeOf(op->getResult(0)));
  bool hasRemainder = false;
  for (Index coordinate : space.simplify(cast<Computation>(op).define().accesses[0].coordinates))
    coordinate.walk([&](Index part) { hasRemainder |= part.getKind() == AffineExprKind::Mod; });
  return hasRemainder;
}

int64_t countSplits(GroupOp group) {
  return llvm::count_if(llvm::make_pointer_range(*group.getBody()), splitsAxis);
}

BlockArgument argumentFor(GroupOp group, Value tensor) {
  size_t number = llvm::find(group.getInputs(), tensor) - group.getInputs().begin();
  if (number == group.getNumOperands()) {
    group.getInputsMutable().append(tensor);
    group.getBody()->addArgument(tensorType(extentsOf(tensor), elementTypeOf(tensor)),
                                 tensor.getLoc());
  }
  return group.getBody()->getArgument(number);
}

GroupOp outline(ArrayRef<Operation *> ops, GroupKind kind, const Roles &roles,
                ArrayRef<Value> firstInputs) {
  Value root = ops.back()->getResult(0);
  OpBuilder builder(ops.back());
  auto group = mergeOrigins(ops).create<GroupOp>(builder, root.getType(), ValueRange());
  group.setKind(kind);

  builder.createBlock(&group.getExpression());
  IRMapping inside;
  for (Value input : firstInputs)
    inside.map(input, argumentFor(group, input));
  for (Operation *op : ops) {
    for (Value operand : op->getOperands()) {
      if (inside.contains(operand))
        continue;
      if (literalOf(operand))
        builder.clone(*operand.getDefiningOp(), inside);
      else
        inside.map(operand, argumentFor(group, operand));
    }
    Operation *copy = builder.clone(*op, inside);
    if (const auto *role = roles.find(op); role != roles.end())
      setRole(copy, role->second);
  }
  builder.create<YieldOp>(root.getLoc(), inside.lookup(root));
  root.replaceAllUsesWith(group);
  return group;
}

GroupOp copyInGroup(OpBuilder &builder, Value source) {
  Location location = source.getLoc();
  Type type = tensorType(extentsOf(source), elementTypeOf(source));
  auto group = originOfTensor(source).create<GroupOp>(builder, type, source);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&group.getExpression(), {}, type, location);
  Value copy = builder.create<MapOp>(location, type, Function::Cast, body->getArgument(0));
  builder.create<YieldOp>(location, copy);
  if (isWide(source))
    markWide(group);
  return group;
}

GroupOp flattenInGroup(OpBuilder builder, ValueRange tensors) {
  Location location = builder.getUnknownLoc();
  Extent count = extentsOf(tensors[0]).count();
  Type element = tensors.size() == 1 ? elementTypeOf(tensors[0]) : builder.getF32Type();
  Type flat = tensorType({count * std::ssize(tensors)}, element);
  auto copy = builder.create<GroupOp>(location, flat, tensors);
  Block *body = builder.createBlock(&copy.getExpression());
  SmallVector<Value> pieces;
  for (Value tensor : tensors) {
    Type own = elementTypeOf(tensor);
    Value piece =
        builder.create<ReshapeOp>(location, tensorType({count}, own),
                                  body->addArgument(tensorType(extentsOf(tensor), own), location));
    if (own != element)
      piece = builder.create<MapOp>(location, tensorType({count}, element), Function::Cast, piece);
    pieces.push_back(piece);
  }
  if (pieces.size() > 1)
    pieces = {builder.create<ConcatOp>(location, flat, pieces, 0)};
  builder.create<YieldOp>(location, pieces);
  return copy;
}

} // namespace pumice::graph

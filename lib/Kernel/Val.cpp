#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

Val Val::operator[](int64_t component) const {
  return isVector() ? builder->make<vector::ExtractOp>(*this, component) : *this;
}

Type Val::typeWith(Type element) const {
  return isVector() ? cast<VectorType>(getType()).clone(element) : element;
}

Val ValBuilder::constant(Type type, double value) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr attr = element.isIndex() ? builder.getIndexAttr(static_cast<int64_t>(value))
                                     : graph::scalarAttr(element, value);
  if (auto vectorType = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vectorType, attr);
  return wrap(create<arith::ConstantOp>(attr));
}

Val ValBuilder::constant(TypedAttr element) {
  return wrap(create<arith::ConstantOp>(toArithmetic(element)));
}

Val ValBuilder::vector(ArrayRef<Val> components) {
  auto type = VectorType::get(std::ssize(components), components[0].getType());
  return make<vector::FromElementsOp>(type, SmallVector<Value>(components));
}

Val ValBuilder::vector(int64_t count, function_ref<Val(int64_t)> component) {
  return vector(llvm::map_to_vector(llvm::seq(count), component));
}

Val ValBuilder::vec4(Val value) {
  if (value.isVector())
    return value;
  return make<vector::BroadcastOp>(VectorType::get(kComponents, value.getType()), value);
}

Vals ValBuilder::wrapAll(ValueRange all) {
  return llvm::map_to_vector(all, [&](Value value) { return wrap(value); });
}

void ValBuilder::when(Val condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto op = create<scf::IfOp>(condition, /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.thenBlock());
  body();
}

Vals ValBuilder::when(Val condition, ArrayRef<Val> values, function_ref<Vals()> body) {
  if (!condition)
    return body();
  SmallVector<Value> before(values);
  auto op = create<scf::IfOp>(ValueRange(before).getTypes(), condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.thenBlock());
  Vals after = body();
  create<scf::YieldOp>(SmallVector<Value>(after.begin(), after.end()));
  builder.setInsertionPointToStart(op.elseBlock());
  create<scf::YieldOp>(before);
  return wrapAll(op.getResults());
}

TypedAttr toArithmetic(TypedAttr element) {
  Type type = arithmeticType(element.getType());
  if (auto real = dyn_cast<FloatAttr>(element))
    return FloatAttr::get(type, real.getValueAsDouble());
  APInt value = cast<IntegerAttr>(element).getValue();
  unsigned bits = type.getIntOrFloatBitWidth();
  return IntegerAttr::get(type, element.getType().isUnsignedInteger() ? value.zext(bits)
                                                                      : value.sext(bits));
}

std::pair<Val, Val> match(Operand a, Operand b) {
  Val like = a.value && (a.value.isVector() || !b.value) ? a.value : b.value;
  ValBuilder &k = like.getBuilder();
  auto matched = [&](Operand operand) {
    if (!operand.value)
      return k.constant(like.getType(), operand.number);
    if (like.isVector() && !operand.value.isVector())
      return k.make<vector::BroadcastOp>(like.getType(), operand.value);
    return operand.value;
  };
  return {matched(a), matched(b)};
}

Val compare(arith::CmpFPredicate floats, arith::CmpIPredicate integers, Operand a, Operand b) {
  auto [x, y] = match(a, b);
  ValBuilder &k = x.getBuilder();
  return x.isFloat() ? k.make<arith::CmpFOp>(floats, x, y) : k.make<arith::CmpIOp>(integers, x, y);
}

Val exactly(Val value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::LogOp>(op))
    op->setAttr(kExact, UnitAttr::get(op->getContext()));
  return value;
}

Val anyComponent(Val condition) {
  Val any = condition[0];
  for (int64_t component = 1; condition.isVector() && component < sizeOf(condition); ++component)
    any = any | condition[component];
  return any;
}

Val select(Val condition, Operand a, Operand b) {
  if (!condition)
    return a.value;
  auto [x, y] = match(a, b);
  ValBuilder &k = x.getBuilder();
  if (condition.isVector()) {
    x = k.vec4(x);
    y = k.vec4(y);
  }
  return k.make<arith::SelectOp>(condition, x, y);
}

} // namespace pumice::kernel

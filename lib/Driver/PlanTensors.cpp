#include "PlanTensors.h"

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/State/State.h"
#include "schema/Container.h"

namespace pumice {

using namespace graph;

namespace {

schema::DataType dataTypeOf(Type type) {
  using enum schema::DataType;
  if (isa<FloatType>(type))
    return type.isF16() ? F16 : type.isBF16() ? BF16 : F32;
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return Bool;
  case 8:
    return type.isUnsignedInteger() ? U8 : I8;
  case 16:
    return type.isUnsignedInteger() ? U16 : I16;
  case 32:
    return type.isUnsignedInteger() ? U32 : I32;
  default:
    return type.isUnsignedInteger() ? U64 : I64;
  }
}

} // namespace

uint32_t PlanTensors::addTensor(const Extents &extents) {
  schema::TensorT &tensor = append(plan.header.tensors);
  llvm::append_range(tensor.shape, extents.bounds());
  tensor.extents = expressions.addVarying(extents);
  return plan.header.tensors.size() - 1;
}

void PlanTensors::reserve(uint32_t tensor, uint64_t bytes) {
  uint64_t &reserved = plan.header.tensors[tensor]->bytes;
  reserved = std::max(reserved, bytes);
}

uint32_t PlanTensors::tensorOf(Value value, Location user) {
  // No two ports may share a tensor, and nothing copies an empty one. So each use gets its own.
  bool isEmpty = sizeOf(value) == 0;
  if (auto known = numbers.find(value); known != numbers.end() && !isEmpty)
    return known->second;
  WeightOp weight = isEmpty ? nullptr : value.getDefiningOp<WeightOp>();
  if (weight) {
    auto [twin, isNew] = weights.try_emplace({identityOf(weight), value.getType()}, value);
    if (!isNew)
      return tensorOf(twin->second, user);
  }

  uint32_t number = addTensor(extentsOf(value));
  numbers[value] = number;
  Layout layout = Layout::of(value);
  needs.add(layout, user);
  schema::TensorT &tensor = *plan.header.tensors[number];
  tensor.scope = layout.getScope();
  tensor.type = dataTypeOf(layout.getStorage());
  tensor.bytes = layout.getByteSize();
  if (layout.isImage()) {
    Shape shape = layout.getImageShape();
    tensor.layers = shape[0];
    tensor.height = shape[1];
    tensor.width = shape[2];
  }
  if (weight) {
    tensor.weightOffset = plan.weightBytes;
    plan.weights.push_back({weight, plan.weightBytes});
    plan.weightBytes = llvm::alignTo(plan.weightBytes + tensor.bytes, schema::kWeightAlignment);
  }
  return number;
}

void PlanTensors::share(ValueRange values, ValueRange counterparts, Location user) {
  for (auto [value, counterpart] : llvm::zip_equal(values, counterparts)) {
    uint32_t number = tensorOf(counterpart, user);
    numbers[value] = number;
    reserve(number, Layout::of(value).getByteSize());
    needs.add(Layout::of(value), user);
  }
}

uint32_t PlanTensors::recordOf(const Extents &sizes, MLIRContext *context) {
  auto [entry, isNew] = records.try_emplace(toAttr(sizes, context));
  if (isNew)
    entry->second = addTensor(sizes);
  return entry->second;
}

schema::PortT PlanTensors::describePort(Value value, const Twine &defaultName,
                                        DictionaryAttr facts) {
  auto name = facts ? facts.getAs<StringAttr>(kPortName) : nullptr;
  auto stated = facts ? facts.getAs<TypeAttr>(kPortType) : nullptr;
  Extents extents = extentsOf(stated ? stated.getValue() : value.getType());
  schema::PortT port;
  port.name = name ? name.str() : defaultName.str();
  port.type = facts && facts.contains(kPortHoldsDoubles) ? schema::DataType::F64
                                                         : dataTypeOf(elementTypeOf(value));
  llvm::append_range(port.shape, extents.bounds());
  port.extents = expressions.addVarying(extents);
  port.tensor = tensorOf(value, value.getLoc());
  // The product of the bounds may be more than the bound of the product.
  reserve(port.tensor, Layout::dense(extents.bounds(), elementTypeOf(value)).getByteSize());
  return port;
}

void PlanTensors::addInputs(func::FuncOp model) {
  for (auto [number, input] : llvm::enumerate(model.getArguments()))
    append(plan.header.inputs,
           describePort(input, "input" + Twine(number), model.getArgAttrDict(number)));
}

void PlanTensors::addOutputs(func::FuncOp model) {
  for (auto [number, output] : llvm::enumerate(resultsOf(model)))
    append(plan.header.outputs,
           describePort(output, "output" + Twine(number), model.getResultAttrDict(number)));
}

schema::StateT &PlanTensors::stateFor(Value value) {
  StringRef name = value.getDefiningOp<StateOp>().getInput();
  schema::StateT *&state = states[name];
  if (!state)
    state = &append(plan.header.states,
                    {.name = name.str(), .tensor = tensorOf(value, value.getLoc())});
  numbers[value] = state->tensor;
  return *state;
}

void PlanTensors::addStates(func::FuncOp function) {
  for (AppendOp op : function.getOps<AppendOp>()) {
    uint32_t cache = stateFor(op.getState()).tensor;
    numbers[op.getRows()] = cache;
    numbers[op] = cache;
  }
  for (CarryOp carry : function.getOps<CarryOp>()) {
    schema::StateT &state = stateFor(carry.getState());
    if (!state.next)
      state.next = tensorOf(carry.getNext(), carry.getLoc());
    numbers[carry.getNext()] = *state.next;
  }
  auto length = function->getAttrOfType<AffineMapAttr>(kLength);
  if (!length || plan.header.length)
    return;
  auto before = cast<AffineSymbolExpr>(length.getValue().getResult(0));
  plan.header.length = std::make_unique<schema::LengthT>();
  plan.header.length->variable = expressions.variable(before.getPosition());
  plan.header.length->next = expressions.add(extentsOf(length.getValue())[1]);
}

} // namespace pumice

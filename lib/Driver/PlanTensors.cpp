#include "PlanTensors.h"

#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/State/State.h"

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

void PlanTensors::beginEntry(schema::EntryT &added, MLIRContext *context) {
  entry = &added;
  expressions.emplace(plan, context);
  numbers.clear();
  records.clear();
}

uint32_t PlanTensors::addTensor(const Extents &extents) {
  schema::TensorT &tensor = append(plan.tensors);
  llvm::append_range(tensor.shape, extents.bounds());
  tensor.extents = expressions->addVarying(extents);
  return plan.tensors.size() - 1;
}

void PlanTensors::reserve(uint32_t tensor, uint64_t bytes) {
  uint64_t &reserved = plan.tensors[tensor]->bytes;
  reserved = std::max(reserved, bytes);
}

uint32_t PlanTensors::tensorOf(Value value, Location user) {
  // Each use of an empty value gets a tensor of its own, because no two ports may share a tensor
  // and no kernel copies an empty one.
  bool isEmpty = sizeOf(value) == 0;
  if (auto known = numbers.find(value); known != numbers.end() && !isEmpty)
    return known->second;
  flatbuffers::Optional<uint64_t> offset;
  if (auto weight = value.getDefiningOp<WeightOp>(); weight && !isEmpty) {
    offset = packed.place(weight);
    if (auto [twin, isNew] = weights.try_emplace(*offset, plan.tensors.size()); !isNew)
      return twin->second;
  }

  uint32_t number = addTensor(extentsOf(value));
  numbers[value] = number;
  Layout layout = Layout::of(value);
  needs.add(layout, user);
  schema::TensorT &tensor = *plan.tensors[number];
  tensor.scope = layout.getScope();
  tensor.type = dataTypeOf(layout.getStorage());
  tensor.bytes = layout.getByteSize();
  if (layout.isImage()) {
    Shape shape = layout.getImageShape();
    tensor.layers = shape[0];
    tensor.height = shape[1];
    tensor.width = shape[2];
  }
  tensor.weightOffset = offset;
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
  auto [record, isNew] = records.try_emplace(toAttr(sizes, context));
  if (isNew)
    record->second = addTensor(sizes);
  return record->second;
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
  port.extents = expressions->addVarying(extents);
  port.tensor = tensorOf(value, value.getLoc());
  // The product of the bounds may be more than the bound of the product.
  reserve(port.tensor, Layout::dense(extents.bounds(), elementTypeOf(value)).getByteSize());
  return port;
}

void PlanTensors::addInputs(func::FuncOp model) {
  for (auto [number, input] : llvm::enumerate(model.getArguments()))
    append(entry->inputs,
           describePort(input, "input" + Twine(number), model.getArgAttrDict(number)));
}

void PlanTensors::addOutputs(func::FuncOp model) {
  for (auto [number, output] : llvm::enumerate(resultsOf(model)))
    append(entry->outputs,
           describePort(output, "output" + Twine(number), model.getResultAttrDict(number)));
}

uint32_t PlanTensors::stateFor(Value value) {
  StringRef name = value.getDefiningOp<StateOp>().getInput();
  auto [known, isNew] = states.try_emplace(name, plan.states.size());
  if (isNew) {
    Layout layout = Layout::of(value);
    schema::StateT &state = append(plan.states);
    state.name = name;
    state.tensor = tensorOf(value, value.getLoc());
    state.elementType = dataTypeOf(elementTypeOf(value));
    llvm::append_range(state.order, layout.getOrder());
    state.packedAxis = layout.getContiguousAxis();
    auto facts = StateFacts::of(value.getDefiningOp()->getParentOfType<func::FuncOp>(), name);
    for (int64_t counter : facts.counters)
      state.axisLengths.push_back(counter < 0 ? -1 : static_cast<int32_t>(counters.at(counter)));
    if (facts.ringRows > 0)
      state.window = facts.window;
  }
  numbers[value] = plan.states[known->second]->tensor;
  return known->second;
}

void PlanTensors::addLengths(func::FuncOp function) {
  auto lengths = function->getAttrOfType<AffineMapAttr>(kLength);
  if (!lengths || !entry->lengths.empty())
    return;
  Extents pairs = extentsOf(lengths.getValue());
  for (size_t pair = 0; pair < pairs.size(); pair += 2) {
    auto before = cast<AffineSymbolExpr>(pairs[pair].toIndex(function.getContext()));
    uint32_t variable = expressions->variable(before.getPosition());
    for (NamedAttribute state : function->getAttrOfType<DictionaryAttr>(kStates)) {
      auto facts = StateFacts::of(function, state.getName());
      size_t axis = llvm::find(facts.extents, pairs[pair]) - facts.extents.begin();
      if (axis == facts.extents.size())
        continue;
      auto [counter, isNew] = counters.try_emplace(facts.counters[axis], plan.variables.size());
      if (isNew) {
        const schema::VariableT &own = *plan.variables[variable];
        // State.h explains why the entry point's own variable may end one row short.
        auto capacity = static_cast<uint32_t>(facts.capacities[axis]);
        append(plan.variables, {.name = own.name, .max = std::max(own.max, capacity)});
      }
      append(entry->lengths, {.variable = variable,
                              .next = expressions->add(pairs[pair + 1]),
                              .counter = counter->second,
                              .followsInput = facts.capacities[axis] == 0});
      break;
    }
  }
}

void PlanTensors::addStates(func::FuncOp function) {
  addLengths(function);
  for (AppendOp op : function.getOps<AppendOp>()) {
    schema::StateT &cache = *plan.states[stateFor(op.getState())];
    cache.update = schema::Update::Append;
    Shape capacities = StateFacts::of(function, cache.name).capacities;
    cache.length = cache.axisLengths[llvm::max_element(capacities) - capacities.begin()];
    numbers[op.getRows()] = cache.tensor;
    numbers[op] = cache.tensor;
  }
  for (CarryOp op : function.getOps<CarryOp>()) {
    uint32_t state = stateFor(op.getState());
    auto known = std::ranges::find(entry->carries, state, &schema::CarryT::state);
    uint32_t next =
        known != entry->carries.end()
            ? (*known)->next
            : append(entry->carries, {.state = state, .next = tensorOf(op.getNext(), op.getLoc())})
                  .next;
    numbers[op.getNext()] = next;
  }
  for (StateOp op : function.getOps<StateOp>())
    stateFor(op);
}

} // namespace pumice

#include "support/ModuleBuilder.h"

#include "schema/Container.h"
#include "support/Kernels.h"

namespace pumice {
namespace {

template <typename T>
uint32_t append(std::vector<std::unique_ptr<T>> &list, T element) {
  list.push_back(std::make_unique<T>(std::move(element)));
  return list.size() - 1;
}

} // namespace

ModuleBuilder::ModuleBuilder(Extent extent) : extent(extent) {
  append(header.plans, {});
  getPlan().needs = std::make_unique<schema::TargetT>();
  getPlan().needs->name = "test";
  getPlan().needs->vulkanVersion = 11;
  addEntry("main");
}

void ModuleBuilder::addEntry(std::string name) {
  append(getPlan().entries, {});
  getEntry().name = std::move(name);
  append(getEntry().specializations, {.firstStep = static_cast<uint32_t>(getPlan().steps.size())});
}

void ModuleBuilder::endSpecialization(uint32_t guard) {
  getEntry().specializations.back()->guard = guard;
  append(getEntry().specializations, {.firstStep = static_cast<uint32_t>(getPlan().steps.size())});
}

void ModuleBuilder::clearSteps() {
  getPlan().steps.clear();
  getEntry().specializations[0]->steps = 0;
}

uint32_t ModuleBuilder::addBuffer() {
  return append(getPlan().tensors, {.bytes = extent.countFloats() * sizeof(float)});
}

uint32_t ModuleBuilder::addImage(DataType type) {
  return append(getPlan().tensors, {.scope = schema::Scope::Texture,
                                    .type = type,
                                    .bytes = extent.countFloats() * getElementBytes(type),
                                    .width = extent.width,
                                    .height = extent.height,
                                    .layers = extent.layers});
}

uint32_t ModuleBuilder::addInput(std::string name) {
  return addPort(getEntry().inputs, std::move(name));
}

uint32_t ModuleBuilder::addOutput(std::string name) {
  return addPort(getEntry().outputs, std::move(name));
}

uint32_t ModuleBuilder::addState(std::string name, uint32_t tensor, uint32_t next) {
  uint32_t state = append(getPlan().states, {.name = std::move(name), .tensor = tensor});
  append(getEntry().carries, {.state = state, .next = next});
  return tensor;
}

uint32_t ModuleBuilder::addCache(std::string name, uint32_t tensor, Variable length,
                                 uint32_t nextLength) {
  uint32_t counter =
      append(getPlan().variables, {.max = getPlan().variables[length.index]->max + 1});
  append(getPlan().states, {.name = std::move(name),
                            .tensor = tensor,
                            .update = schema::Update::Append,
                            .length = counter});
  append(getEntry().lengths, {.variable = length.index, .next = nextLength, .counter = counter});
  return tensor;
}

uint32_t ModuleBuilder::addPort(Ports &ports, std::string name) {
  uint32_t tensor = addBuffer();
  auto count = static_cast<int64_t>(extent.countFloats());
  append(ports, {.name = std::move(name), .shape = {count}, .tensor = tensor});
  return tensor;
}

void ModuleBuilder::appendWeight(uint32_t tensor, std::span<const std::byte> bytes) {
  weights.resize(alignUp(weights.size(), schema::kWeightAlignment));
  getPlan().tensors[tensor]->weightOffset = weights.size();
  weights.insert(weights.end(), bytes.begin(), bytes.end());
}

uint32_t ModuleBuilder::addSum(std::vector<uint32_t> operands, uint32_t result) {
  operands.push_back(result);
  std::vector<const schema::TensorT *> tensors;
  tensors.reserve(operands.size());
  for (uint32_t index : operands)
    tensors.push_back(getPlan().tensors[index].get());
  addDispatch(makeSumKernel(tensors), operands, extent);
  return result;
}

void ModuleBuilder::addDispatch(const schema::KernelT &kernel, std::vector<uint32_t> tensors,
                                Extent grid) {
  schema::PlanT &plan = getPlan();
  auto same = std::ranges::find_if(plan.kernels, [&](auto &other) { return *other == kernel; });
  uint32_t index =
      same != plan.kernels.end() ? same - plan.kernels.begin() : append(plan.kernels, kernel);
  addStep(schema::DispatchT{.kernel = index,
                            .tensors = std::move(tensors),
                            .groupsX = grid.width,
                            .groupsY = grid.height,
                            .groupsZ = grid.layers,
                            .nodes = {concat("node", plan.steps.size())}});
}

ModuleBuilder::Variable ModuleBuilder::addVariable(uint32_t min, uint32_t max, std::string name) {
  uint32_t index = append(getPlan().variables, {.name = std::move(name), .min = min, .max = max});
  return {index, append(getPlan().expressions,
                        {.operation = schema::Operation::Variable, .value = index})};
}

uint32_t ModuleBuilder::addConstant(int64_t value) {
  return append(getPlan().expressions, {.value = value});
}

uint32_t ModuleBuilder::apply(schema::Operation operation, uint32_t left, uint32_t right) {
  return append(getPlan().expressions, {.operation = operation, .left = left, .right = right});
}

void ModuleBuilder::setRows(std::string_view name, uint32_t rows) {
  for (const Ports *ports : {&getEntry().inputs, &getEntry().outputs}) {
    for (const auto &port : *ports) {
      if (port->name == name) {
        port->shape = {static_cast<int64_t>(extent.countFloats() / 4), 4};
        port->extents = {rows, addConstant(4)};
      }
    }
  }
}

uint32_t ModuleBuilder::countSteps(const std::function<void()> &body) {
  size_t before = getPlan().steps.size();
  body();
  return getPlan().steps.size() - before;
}

void ModuleBuilder::addBranch(uint32_t condition, const std::function<void()> &body) {
  schema::BranchT &branch = addStep(schema::BranchT{.condition = condition});
  branch.steps = countSteps(body);
}

void ModuleBuilder::addLoop(uint32_t condition, const std::function<void()> &body) {
  schema::LoopT &loop = addStep(schema::LoopT{.condition = condition});
  loop.steps = countSteps(body);
}

void ModuleBuilder::addCountedLoop(uint32_t count, const std::function<void(uint32_t)> &body) {
  using schema::AssignT, schema::Operation;
  Variable round = addVariable(0, INT32_MAX);
  addStep(AssignT{.variable = round.index, .value = addConstant(0)});
  addLoop(apply(Operation::Add, count, apply(Operation::Multiply, addConstant(-1), round.value)),
          [&] {
            body(round.value);
            addStep(AssignT{.variable = round.index,
                            .value = apply(Operation::Add, round.value, addConstant(1))});
          });
}

std::vector<std::byte> ModuleBuilder::serialize() const {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Module::Pack(builder, &header));
  auto packed = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  schema::Preamble preamble{.headerBytes = static_cast<uint32_t>(packed.size()),
                            .weightBytes = weights.size(),
                            .headerChecksum = schema::checksum(packed),
                            .weightChecksum = schema::checksum(weights)};
  std::vector<std::byte> file(preamble.weightsOffset() + weights.size());
  std::memcpy(file.data(), &preamble, sizeof(preamble));
  std::ranges::copy(packed, file.begin() + sizeof(preamble));
  std::ranges::copy(weights, file.begin() + preamble.weightsOffset());
  return file;
}

std::shared_ptr<Module> ModuleBuilder::build() const { return readModule(serialize()); }

std::shared_ptr<Module> readModule(std::span<const std::byte> file) {
  constexpr std::align_val_t kAlignment{schema::kWeightAlignment};
  std::shared_ptr<std::byte[]> bytes(new (kAlignment) std::byte[file.size()], [](std::byte *block) {
    operator delete[](block, kAlignment);
  });
  std::ranges::copy(file, bytes.get());
  return std::make_shared<Module>(bytes, file.size());
}

ModuleBuilder makeChain(size_t steps, Extent extent) {
  ModuleBuilder builder(extent);
  uint32_t last = builder.addInput("x");
  for (size_t step = 1; step < steps; ++step)
    last = builder.addSum({last}, step % 2 ? builder.addImage() : builder.addBuffer());
  builder.addSum({last}, builder.addOutput("y"));
  return builder;
}

ModuleBuilder makeRows() {
  ModuleBuilder builder = makeChain(1, {.width = 4});
  uint32_t rows = builder.addVariable(1, 4, "n").value;
  builder.setRows("x", rows);
  builder.setRows("y", rows);
  builder.getPlan().steps[0]->action.AsDispatch()->groups = rows;
  return builder;
}

ModuleBuilder makeRunningSum() {
  ModuleBuilder builder;
  uint32_t x = builder.addInput("x"), y = builder.addOutput("y"), next = builder.addBuffer();
  builder.addSum({x, builder.addState("sum", builder.addBuffer(), next)}, next);
  builder.addSum({next}, y);
  return builder;
}

ModuleBuilder makeTwoEntries() {
  ModuleBuilder builder = makeRunningSum();
  builder.addEntry("peek");
  uint32_t w = builder.addInput("w");
  builder.addSum({w, builder.getPlan().states[0]->tensor}, builder.addOutput("z"));
  return builder;
}

ModuleBuilder makeCache() {
  using enum schema::Operation;
  ModuleBuilder builder({.width = 8});
  uint32_t x = builder.addInput("x"), y = builder.addOutput("y");
  ModuleBuilder::Variable past = builder.addVariable(0, 7, "past");
  uint32_t added = builder.addVariable(1, 8, "n").value,
           all = builder.apply(Add, past.value, added);
  uint32_t cache = builder.addCache("rows", builder.addBuffer(), past, all);
  builder.setRows("x", added);
  builder.setRows("y", all);
  auto bytes = [&](uint32_t rows) {
    return builder.apply(Multiply, rows, builder.addConstant(16));
  };
  builder.addStep(schema::CopyT{
      .source = x, .target = cache, .bytes = bytes(added), .offset = bytes(past.value)});
  builder.addSum({cache}, y);
  return builder;
}

} // namespace pumice

#include "core/api/Feeds.h"

#include "core/Support.h"
#include "core/plan/Plan.h"
#include "core/plan/PortAxes.h"
#include "core/plan/States.h"

#include <set>

namespace pumice {
namespace {

using enum Error::Kind;
using schema::EntryT, schema::PlanT, schema::PortT;

std::string describeInputs(const PlanT &plan, const EntryT &entry) {
  std::string subject =
      plan.entries.size() == 1 ? "the model" : concat("the entry point '", entry.name, "'");
  if (entry.inputs.empty())
    return subject + " takes no inputs";
  return subject + " takes " + join(entry.inputs, ", ", [&](const auto &port) {
           return concat("'", port->name, "' as ", describeType(plan, *port));
         });
}

void checkDevice(const Tensor &tensor, const Device *device, std::string_view role,
                 const PortT &port) {
  if (&tensor.getDevice() != device)
    fail(BadInput, role, " '", port.name,
         "' is a tensor of another device\n  use one that the model's own device made");
}

std::optional<uint32_t> findAxisVariable(const PlanT &plan, const PortT &port, size_t axis) {
  return port.extents.empty() ? std::nullopt : findVariable(plan, port.extents[axis]);
}

/// Returns a length that the run would take beyond its capacity, or null.
const schema::LengthT *findOverflow(const PlanValues &values) {
  for (const auto &length : values.getEntry().lengths)
    if (static_cast<uint64_t>(values.evaluate(length->next)) >
        values.getPlan().variables[length->counter]->max)
      return length.get();
  return nullptr;
}

[[noreturn]] void refuseFullContext(const PlanT &plan, const schema::LengthT &length, uint32_t held,
                                    std::string_view excess) {
  fail(BadInput, "the context is full: it holds ", held, " of ",
       plan.variables[length.counter]->max, " positions", excess,
       "\n  reset or truncate the model, or compile it with a larger bound for '",
       plan.variables[length.variable]->name, "'");
}

/// Gives the variables their values from the inputs' shapes, one input after the other.
class InputBinder {
public:
  InputBinder(const PlanT &plan, size_t entry, uint32_t length, const OtherLengths &others)
      : plan(plan), values(plan, entry), origins(plan.variables.size()) {
    for (const auto &seen : values.getEntry().lengths) {
      auto other = others.find(seen->counter);
      uint32_t held = seen->counter == findMainCounter(plan) ? length
                      : other == others.end()                ? 0
                                                             : other->second;
      if (seen->followsInput && held == 0)
        continue;
      if (held > plan.variables[seen->variable]->max)
        refuseFullContext(plan, *seen, held, "");
      origins[seen->variable] = Origin();
      values.setVariable(seen->variable, held);
    }
  }

  void bind(const PortT &port, const HostType &given) {
    checkFixedParts(port, given);
    for (size_t axis = 0; axis < port.extents.size(); ++axis)
      if (std::optional<uint32_t> variable = findAxisVariable(plan, port, axis))
        bindVariable(*variable, Origin{&port, axis}, given.shape[axis]);
  }

  /// Sets each open dimension that no input has bound to its maximum. With caches, it then lowers
  /// one of them if that lets the run start: the number of new rows for caches that are nearly
  /// full, or the width of a mask over caches that are not.
  void chooseUnboundSizes() {
    const EntryT &entry = values.getEntry();
    std::set<uint32_t> unbound;
    for (const auto &port : entry.inputs)
      for (uint32_t extent : port->extents)
        if (std::optional<uint32_t> index = findVariable(plan, extent); index && !origins[*index])
          unbound.insert(*index);
    for (uint32_t index : unbound)
      values.setVariable(index, plan.variables[index]->max);
    if (entry.lengths.empty())
      return;

    ShapeInference inference(plan, entry);
    for (uint32_t index : unbound) {
      const schema::VariableT &variable = *plan.variables[index];
      for (int64_t size = variable.max; size >= variable.min; size -= variable.multipleOf) {
        values.setVariable(index, size);
        if (!findOverflow(values) && inference.passes(values))
          return;
      }
      values.setVariable(index, variable.max);
    }
  }

  PlanValues takeValues() { return std::move(values); }

private:
  /// Where a variable got its value: an input's axis or, without a port, the caches' length.
  struct Origin {
    const PortT *port;
    size_t axis;

    std::string str() const {
      return port ? concat("dimension ", axis, " of input '", port->name, "'")
                  : "the model's length";
    }
  };

  void checkFixedParts(const PortT &port, const HostType &given) const {
    bool fits = given.element == port.type && given.shape.size() == port.shape.size();
    for (size_t axis = 0; fits && axis < port.shape.size(); ++axis)
      fits = given.shape[axis] == port.shape[axis] || findAxisVariable(plan, port, axis);
    if (!fits)
      fail(BadInput, "input '", port.name, "' must be ", describeType(plan, port), ", but is ",
           given.str(),
           given.element != port.type ? "\n  convert its elements to the model's type"
                                      : "\n  reshape it, or compile the model for this shape");
  }

  void bindVariable(uint32_t index, Origin origin, int64_t size) {
    const schema::VariableT &variable = *plan.variables[index];
    if (size < variable.min || size > variable.max)
      fail(BadInput, origin.str(), " is ", size, ", outside the range ", variable.min, "..",
           variable.max, " of '", variable.name,
           "'\n  give a size in that range, or compile the model with a wider one");
    if (size % variable.multipleOf != 0)
      fail(BadInput, origin.str(), " is ", size, ", but '", variable.name,
           "' must be a multiple of ", variable.multipleOf, "\n  pad it to ",
           size + variable.multipleOf - size % variable.multipleOf,
           ", or compile the model without multiple_of");
    if (int64_t bound = values.getVariables()[index]; origins[index] && size != bound)
      fail(BadInput, origin.str(), " is ", size, " and ", origins[index]->str(), " is ", bound,
           ", but both are '", variable.name, "'\n  give them one size in the range ", variable.min,
           "..", variable.max);
    origins[index] = origin;
    values.setVariable(index, size);
  }

  const PlanT &plan;
  PlanValues values;
  /// For each variable, the axis that has bound it.
  std::vector<std::optional<Origin>> origins;
};

[[noreturn]] void refuseTensor(const PortT &port, std::string_view type, const Tensor &tensor) {
  fail(BadInput, "output '", port.name, "' is ", type, ", but was given a tensor of ",
       tensor.getType().str());
}

void checkOutputMemory(size_t bytes, const PortT &port, const HostType &largest) {
  if (port.extents.empty() ? bytes != largest.getBytes() : bytes < largest.getBytes())
    fail(BadInput, "output '", port.name, port.extents.empty() ? "' is " : "' can be ",
         largest.str(), " and needs ", largest.getBytes(), " bytes, but was given ", bytes);
}

void checkOutputTensor(const Tensor &tensor, const PortT &port, const HostType &largest,
                       const ShapeInference &inference) {
  const HostType &given = tensor.getType();
  bool fits = given.element == largest.element && given.shape.size() == largest.shape.size();
  for (size_t axis = 0; fits && axis < given.shape.size(); ++axis)
    fits = given.shape[axis] == largest.shape[axis] || !inference.isSettled(port, axis);
  if (!fits)
    refuseTensor(port, largest.str(), tensor);
}

} // namespace

const HostType &getFeedType(const Feed &feed) {
  const auto *view = std::get_if<HostView>(&feed);
  return view ? view->type : std::get<std::shared_ptr<Tensor>>(feed)->getType();
}

std::vector<const Feed *> orderFeeds(const Feeds &feeds, const PlanT &plan, size_t entry,
                                     const Device *device) {
  const EntryT &called = *plan.entries[entry];
  for (const auto &feed : feeds)
    if (std::ranges::none_of(called.inputs,
                             [&](const auto &port) { return port->name == feed.first; }))
      fail(BadInput, "there is no input '", feed.first, "'\n  ", describeInputs(plan, called));

  std::vector<const Feed *> inputs;
  inputs.reserve(called.inputs.size());
  for (const auto &port : called.inputs) {
    auto feed = feeds.find(port->name);
    if (feed == feeds.end())
      fail(BadInput, "input '", port->name, "' is missing\n  ", describeInputs(plan, called));
    if (const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&feed->second))
      checkDevice(**tensor, device, "input", *port);
    inputs.push_back(&feed->second);
  }
  return inputs;
}

PlanValues bindInputs(std::span<const Feed *const> inputs, const PlanT &plan, size_t entry,
                      uint32_t length, const OtherLengths &others) {
  InputBinder binder(plan, entry, length, others);
  for (size_t index = 0; index < inputs.size(); ++index)
    binder.bind(*plan.entries[entry]->inputs[index], getFeedType(*inputs[index]));
  PlanValues values = binder.takeValues();
  if (const schema::LengthT *full = findOverflow(values))
    refuseFullContext(plan, *full, values.getVariables()[full->variable],
                      concat(", and this run needs ", values.evaluate(full->next)));
  return values;
}

std::vector<HostTensor> addRandomFeeds(Feeds &feeds, const PlanT &plan, size_t entry,
                                       uint32_t length, const OtherLengths &others) {
  InputBinder binder(plan, entry, length, others);
  for (const auto &port : plan.entries[entry]->inputs)
    if (auto feed = feeds.find(port->name); feed != feeds.end())
      binder.bind(*port, getFeedType(feed->second));
  binder.chooseUnboundSizes();
  PlanValues values = binder.takeValues();

  std::vector<HostTensor> tensors;
  for (const auto &port : plan.entries[entry]->inputs) {
    if (feeds.contains(port->name))
      continue;
    tensors.push_back(HostTensor::random(values.getType(*port), /*seed=*/feeds.size()));
    feeds[port->name] = tensors.back().getView();
  }
  return tensors;
}

void checkOutputs(std::span<const Output> outputs, const PlanValues &inputs,
                  const ShapeInference &inference, const Device *device) {
  const auto &ports = inputs.getEntry().outputs;
  if (outputs.size() != ports.size())
    fail(BadInput, "the model has ", ports.size(), " outputs, but was given memory for ",
         outputs.size());
  for (size_t index = 0; index < ports.size(); ++index) {
    const PortT &port = *ports[index];
    HostType largest = inference.predict(port, inputs);
    if (const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&outputs[index])) {
      checkDevice(**tensor, device, "output", port);
      checkOutputTensor(**tensor, port, largest, inference);
      (*tensor)->checkWritable();
    } else if (const auto *bytes = std::get_if<std::span<std::byte>>(&outputs[index])) {
      checkOutputMemory(bytes->size(), port, largest);
    }
  }
}

std::vector<HostType> settleOutputs(std::span<const Output> outputs, const PlanValues &values) {
  std::vector<HostType> types;
  types.reserve(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const PortT &port = *values.getEntry().outputs[index];
    const HostType &type = types.emplace_back(values.getType(port));
    const auto *tensor = std::get_if<std::shared_ptr<Tensor>>(&outputs[index]);
    if (tensor && (*tensor)->getType() != type)
      refuseTensor(port, type.str(), **tensor);
  }
  return types;
}

} // namespace pumice

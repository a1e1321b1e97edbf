// The part of Model that keeps the lengths of its states, and truncates, reads and writes them.

#include "core/Support.h"
#include "core/api/Model.h"
#include "core/plan/Plan.h"
#include "core/plan/States.h"

namespace pumice {
namespace {

using schema::PlanT, schema::StateT;

constexpr Error::Kind kBadInput = Error::Kind::BadInput;

/// Returns the ring with the fewest spare rows among those of the main length, or null.
const StateT *findTightestRing(const PlanT &plan) {
  const StateT *tightest = nullptr;
  for (const auto &state : plan.states)
    if (state->window && state->length == findMainCounter(plan) &&
        (!tightest || countSpareRows(plan, *state) < countSpareRows(plan, *tightest)))
      tightest = state.get();
  return tightest;
}

const StateT &findState(const PlanT &plan, size_t number) {
  if (number >= plan.states.size())
    fail(kBadInput, "there is no state ", number, " among ", plan.states.size());
  if (!plan.states[number]->elementType)
    fail(Error::Kind::Unsupported,
         "the module's format does not describe its state\n  compile the model again");
  return *plan.states[number];
}

/// Spells a state's type with the range of each length, as in "float32[1, 0..2048, 64]".
std::string describeType(const PlanT &plan, const StateT &state) {
  std::vector<std::string> sizes;
  sizes.reserve(state.axisLengths.size());
  for (int32_t counter : state.axisLengths)
    sizes.push_back(counter < 0 ? concat(plan.tensors[state.tensor]->shape[sizes.size()])
                                : concat("0..", plan.variables[counter]->max));
  return concat(getTypeName(*state.elementType), "[", join(sizes, ", "), "]");
}

/// Adds the lengths that a state of this type has. Throws if it cannot have the type.
void noteLengths(const PlanT &plan, const StateT &state, const HostType &type,
                 OtherLengths &lengths) {
  bool fits = type.element == state.elementType && type.shape.size() == state.axisLengths.size();
  for (size_t axis = 0; fits && axis < type.shape.size(); ++axis) {
    int64_t size = type.shape[axis], counter = state.axisLengths[axis];
    fits = counter < 0 ? size == plan.tensors[state.tensor]->shape[axis]
                       : size >= 0 && size <= plan.variables[counter]->max;
    if (fits && counter >= 0 && lengths.try_emplace(counter, size).first->second != size)
      fail(kBadInput, "the state '", state.name, "' has ", size, " for '",
           plan.variables[counter]->name, "', but another has ", lengths[counter],
           "\n  give them one length");
  }
  if (!fits)
    fail(kBadInput, "the state '", state.name, "' must be ", describeType(plan, state), ", but is ",
         type.str(), "\n  give the state of a model with the same graph");
}

HostType findType(const PlanT &plan, const StateT &state, uint32_t length,
                  const OtherLengths &others) {
  HostType type{*state.elementType, {}};
  for (int32_t counter : state.axisLengths) {
    if (counter < 0)
      type.shape.push_back(plan.tensors[state.tensor]->shape[type.shape.size()]);
    else if (findMainCounter(plan) == static_cast<uint32_t>(counter))
      type.shape.push_back(length);
    else
      type.shape.push_back(others.contains(counter) ? others.at(counter) : 0);
  }
  return type;
}

} // namespace

Model::CheckedFeeds Model::check(const Feeds &feeds, size_t entry) const {
  const PlanT &plan = getPlan();
  std::vector<const Feed *> inputs = orderFeeds(feeds, plan, entry, description.device.get());
  PlanValues values = bindInputs(inputs, plan, entry, length, otherLengths);
  inferences[entry].check(values);
  return {std::move(inputs), std::move(values)};
}

void Model::noteWrittenRows(const PlanValues &values) {
  const PlanT &plan = getPlan();
  // The decode specialization writes one row. The general case may write as many as it has room
  // for, also if it fails or is only timed.
  for (const auto &change : values.getEntry().lengths) {
    const StateT *ring =
        change->counter == findMainCounter(plan) ? findTightestRing(plan) : nullptr;
    if (!ring)
      continue;
    uint32_t added = values.evaluate(change->next) - length;
    bool isExact = added == 0 || (added == 1 && values.chooseSpecialization().guard);
    farthestRow = std::max(farthestRow, length + (isExact ? added : countSpareRows(plan, *ring)));
  }
}

void Model::advance(const PlanValues &values) {
  for (const auto &change : values.getEntry().lengths) {
    uint32_t next = values.evaluate(change->next);
    if (change->counter == findMainCounter(getPlan()))
      length = next;
    else
      otherLengths[change->counter] = next;
  }
}

void Model::truncate(int64_t rows) {
  auto lock = beginCall();
  const PlanT &plan = getPlan();
  if (rows < 0 || rows > length)
    fail(kBadInput, "cannot keep ", rows, " positions: the model holds ", getLength(),
         "\n  give a number from 0 to ", getLength());
  auto refuse = [&](const StateT &state, std::string_view reason) {
    fail(kBadInput, "cannot go back to position ", rows, ": the state '", state.name, "' ", reason,
         "\n  reset the model, and run those positions again");
  };
  if (rows != 0 && rows != length) {
    // A state that only entry points without these caches write, such as an encoder's, can stay.
    for (const auto &entry : plan.entries)
      for (const auto &change : entry->lengths)
        if (change->counter == findMainCounter(plan) && !entry->carries.empty())
          refuse(*plan.states[entry->carries.front()->state], "has a fixed size");
    // A ring has lost the rows that are a whole turn before the farthest one.
    for (const auto &state : plan.states)
      if (state->window && state->length == findMainCounter(plan) &&
          std::max<int64_t>(rows, *state->window) + countSpareRows(plan, *state) < farthestRow)
        refuse(*state, "keeps only a window");
  }
  rewind(rows);
  length = rows;
  if (rows == 0) {
    otherLengths.clear();
    farthestRow = 0;
  }
}

HostTensor Model::getState(size_t state) {
  auto lock = beginCall();
  HostTensor elements(findType(getPlan(), findState(getPlan(), state), length, otherLengths));
  readState(state, elements);
  return elements;
}

void Model::setState(const std::map<std::string, HostView> &states) {
  auto lock = beginCall();
  const PlanT &plan = getPlan();
  auto listNames = [&] {
    return join(plan.states, ", ", [](const auto &state) { return "'" + state->name + "'"; });
  };
  for (const auto &given : states)
    if (std::ranges::find(plan.states, given.first, &StateT::name) == plan.states.end())
      fail(kBadInput, "there is no state '", given.first, "'\n  the model has ",
           plan.states.empty() ? "none" : listNames());

  std::vector<HostView> ordered;
  OtherLengths lengths;
  for (size_t number = 0; number < plan.states.size(); ++number) {
    const StateT &state = findState(plan, number);
    auto given = states.find(state.name);
    if (given == states.end())
      fail(kBadInput, "the state '", state.name, "' is missing\n  give all of ", listNames());
    noteLengths(plan, state, given->second.type, lengths);
    ordered.push_back(given->second);
  }
  writeStates(ordered);

  std::optional<uint32_t> main = findMainCounter(plan);
  length = main ? lengths[*main] : 0;
  otherLengths = std::move(lengths);
  // A ring got only the rows of its window.
  farthestRow = 0;
  for (const auto &state : plan.states)
    if (state->window && state->length == main)
      farthestRow = std::max(farthestRow, length + countSpareRows(plan, *state));
}

} // namespace pumice

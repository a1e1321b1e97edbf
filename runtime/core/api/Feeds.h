// What a caller hands to a run, and how it must match the ports of an entry point.

#ifndef PUMICE_CORE_API_FEEDS_H
#define PUMICE_CORE_API_FEEDS_H

#include "core/api/Tensor.h"
#include "core/plan/ShapeInference.h"

#include <map>
#include <variant>

namespace pumice {

/// An input, in the host's memory or on the model's device.
using Feed = std::variant<HostView, std::shared_ptr<Tensor>>;
/// A model's inputs by name.
using Feeds = std::map<std::string, Feed>;

/// Where an output goes: to a tensor of its actual shape, or densely to the caller's memory. That
/// has exactly its size or, if the shape varies, at least that of `Model::predictOutputs`. With
/// the last alternative it goes nowhere.
using Output = std::variant<std::span<std::byte>, std::shared_ptr<Tensor>, std::monostate>;

/// The values of a plan's length variables but the first, by number. One that is missing is 0.
using OtherLengths = std::map<uint32_t, uint32_t>;

const HostType &getFeedType(const Feed &feed);

/// Puts the feeds in the order of the ports. Throws unless there is one for each, of this device.
std::vector<const Feed *> orderFeeds(const Feeds &feeds, const schema::PlanT &plan, size_t entry,
                                     const Device *device);

/// The values at the start of a run, with `length` rows in any caches. Throws unless the inputs
/// have types that their ports allow, and the caches have room for what they add.
PlanValues bindInputs(std::span<const Feed *const> inputs, const schema::PlanT &plan, size_t entry,
                      uint32_t length, const OtherLengths &others = {});

/// Makes a random tensor for each input that has no feed, and adds its view to the feeds. Each open
/// dimension gets the size that the given feeds imply, or else the largest that suits `length`.
std::vector<HostTensor> addRandomFeeds(Feeds &feeds, const schema::PlanT &plan, size_t entry,
                                       uint32_t length, const OtherLengths &others = {});

/// Throws unless the outputs suit all that is known before a run.
void checkOutputs(std::span<const Output> outputs, const PlanValues &inputs,
                  const ShapeInference &inference, const Device *device);

/// The outputs' actual types after the last step. Throws if a tensor among them has another.
std::vector<HostType> settleOutputs(std::span<const Output> outputs, const PlanValues &values);

} // namespace pumice

#endif // PUMICE_CORE_API_FEEDS_H

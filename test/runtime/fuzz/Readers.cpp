#include "fuzz/Readers.h"

#include "core/Error.h"
#include "core/plan/Plan.h"
#include "core/plan/PlanSelection.h"
#include "core/plan/PortAxes.h"
#include "core/plan/ShapeInference.h"
#include "rpc/wire/Conversions.h"
#include "rpc/wire/Messages.h"
#include "schema/Container.h"

#include <cstring>

namespace pumice::fuzz {
namespace {

constexpr size_t kWeightBytes = 2 * schema::kWeightAlignment;

template <typename Read>
bool accepts(Read read) {
  try {
    read();
    return true;
  } catch (const Error &error) {
    if (error.getKind() == Error::Kind::Internal)
      throw;
    return false;
  }
}

std::vector<std::byte> fileAround(std::span<const std::byte> header, uint32_t version) {
  schema::Preamble preamble{.version = version,
                            .headerBytes = static_cast<uint32_t>(header.size()),
                            .weightBytes = kWeightBytes,
                            .headerChecksum = schema::checksum(header)};
  std::vector<std::byte> file(preamble.weightsOffset() + kWeightBytes);
  preamble.weightChecksum = schema::checksum(std::span(file).last(kWeightBytes));
  std::memcpy(file.data(), &preamble, sizeof(preamble));
  std::ranges::copy(header, file.begin() + sizeof(preamble));
  return file;
}

void question(const Module &module, const schema::PlanT &plan, size_t number) {
  const schema::EntryT &entry = *plan.entries[number];
  for (const auto &tensor : plan.tensors)
    if (isWeight(*tensor))
      schema::checksum(module.getWeight(*tensor).getMemory());
  PlanValues values(plan, number);
  ShapeInference inference(plan, entry);
  accepts([&] { inference.check(values); });
  for (const Ports *ports : {&entry.inputs, &entry.outputs}) {
    for (const auto &port : *ports) {
      describeType(plan, *port);
      accepts([&] { inference.predict(*port, values); });
    }
  }
  for (size_t step : getSteps(entry))
    for (uint32_t tensor : getSizedTensors(plan, step))
      accepts([&] { values.getRecord(*plan.tensors[tensor]); });
}

void convert(const wire::CallUnion &call) {
  if (const wire::CreateTensorT *create = call.AsCreateTensor()) {
    rpc::fromWire(*create->type).getBytes();
    rpc::fromWire(create->scope);
  } else if (const wire::RunT *run = call.AsRun()) {
    for (const auto &input : run->inputs)
      if (input->type)
        rpc::fromWire(*input->type).getBytes();
  } else if (const wire::MeasureT *measure = call.AsMeasure()) {
    rpc::fromWire(*measure);
  }
}

void convert(const wire::ResultUnion &result) {
  auto convertAny = [](const auto *...tables) {
    ((tables ? static_cast<void>(rpc::fromWire(*tables)) : void()), ...);
  };
  convertAny(result.AsFailure(), result.AsOpened(), result.AsBenchmark(), result.AsProfile(),
             result.AsStatistics());
  if (const wire::OutputsT *outputs = result.AsOutputs())
    for (const auto &type : outputs->types)
      rpc::fromWire(*type).getBytes();
}

} // namespace

bool readModule(std::span<const std::byte> bytes) {
  std::shared_ptr<Module> module;
  if (!accepts([&] { module = Module::read(bytes); }) &&
      !accepts([&] { module = Module::read(fileAround(bytes, schema::kFormatVersion)); }) &&
      !accepts([&] { module = Module::read(fileAround(bytes, 1)); }))
    return false;
  for (const auto &plan : module->getPlans())
    for (size_t entry = 0; entry < plan->entries.size(); ++entry)
      question(*module, *plan, entry);
  schema::TargetT device;
  device.limits = std::make_unique<schema::LimitsT>();
  accepts([&] { choosePlan(*module, device); });
  return true;
}

bool readMessage(std::span<const std::byte> bytes) {
  // The copy is aligned, as what comes from a socket is.
  std::vector<std::byte> message(bytes.begin(), bytes.end());
  bool isRequest = accepts([&] { convert(rpc::decodeRequest(message).call); });
  bool isReply = accepts([&] { convert(rpc::decodeReply(message).result); });
  return isRequest || isReply;
}

} // namespace pumice::fuzz

#include "rpc/wire/Conversions.h"

#include "core/Support.h"
#include "schema/Generation.h"

namespace pumice::rpc {
namespace {

static_assert(static_cast<int>(wire::ErrorKind::MAX) == static_cast<int>(Error::Kind::Cancelled));
static_assert(static_cast<int>(wire::Clock::MAX) == static_cast<int>(Clock::Host));

template <typename Enum>
bool isUnknown(Enum value) {
  return value > Enum::MAX;
}

template <typename Enum>
Enum checkKnown(Enum value, std::string_view name) {
  if (isUnknown(value))
    fail(Error::Kind::Unsupported, "the other side of the connection names the unknown ", name, " ",
         static_cast<int>(value), "\n  use the same release of Pumice on both sides");
  return value;
}

/// Copies all but the operands, to the wire or from it.
template <typename To, typename From>
To copyRow(const From &row) {
  To result;
  result.kernel = row.kernel;
  result.nodes = row.nodes;
  result.schedule = row.schedule;
  result.count = row.count;
  result.operations = row.operations;
  result.bytes = row.bytes;
  result.deviceUs = row.deviceUs;
  return result;
}

} // namespace

wire::FailureT toWire(const Error &error) {
  return {.kind = static_cast<wire::ErrorKind>(error.getKind()), .message = error.what()};
}

Error fromWire(const wire::FailureT &failure) {
  return {isUnknown(failure.kind) ? Error::Kind::Internal : static_cast<Error::Kind>(failure.kind),
          failure.message};
}

wire::Clock toWire(Clock clock) { return static_cast<wire::Clock>(clock); }

Clock fromWire(wire::Clock clock) { return static_cast<Clock>(checkKnown(clock, "clock")); }

schema::Scope fromWire(schema::Scope scope) { return checkKnown(scope, "scope"); }

wire::TypeT toWire(const HostType &type) {
  wire::TypeT result;
  result.element = type.element;
  for (int64_t size : type.shape)
    result.shape.push_back(box(wire::AxisT{.size = size}));
  return result;
}

HostType fromWire(const wire::TypeT &type) {
  HostType result{checkKnown(type.element, "element type")};
  for (const auto &axis : type.shape)
    result.shape.push_back(axis->size);
  if (!result.isValid())
    fail(Error::Kind::BadInput, "no tensor can be ", result.str());
  return result;
}

wire::OpenedT toWire(const Device &device) {
  wire::OpenedT opened;
  opened.target = box(device.getTarget());
  opened.isSoftware = device.isSoftware();
  return opened;
}

DeviceInfo fromWire(const wire::OpenedT &opened) {
  schema::TargetT target = *opened.target;
  if (!target.limits)
    fail(Error::Kind::Unsupported, "the server does not state its device's limits");
  checkKnown(target.backend, "back end");
  schema::inferGeneration(target);
  // A server of a later release may offer more, which no module of this one asks for.
  if (isUnknown(target.family))
    target.family = schema::Family::Portable;
  std::erase_if(target.features, isUnknown<schema::Feature>);
  std::erase_if(target.matrixShapes, [](const auto &shape) {
    return isUnknown(shape->operand) || isUnknown(shape->accumulator);
  });
  return {.target = std::move(target), .isSoftware = opened.isSoftware};
}

wire::MeasureT toWire(const Sampling &sampling) {
  wire::MeasureT call;
  call.warmUp = sampling.warmUp.count();
  call.duration = sampling.duration.count();
  call.coolDown = sampling.coolDown.count();
  call.minSamples = sampling.minSamples;
  call.maxSamples = sampling.maxSamples;
  return call;
}

Sampling fromWire(const wire::MeasureT &call) {
  return {.warmUp = Duration(call.warmUp),
          .duration = Duration(call.duration),
          .coolDown = Duration(call.coolDown),
          .minSamples = call.minSamples,
          .maxSamples = call.maxSamples};
}

wire::BenchmarkT toWire(const Benchmark &benchmark) {
  wire::BenchmarkT result;
  result.hostMs = benchmark.hostMs;
  result.deviceMs = benchmark.deviceMs;
  for (auto [hostMs, deviceMs] : benchmark.samples)
    result.samples.push_back(box(wire::SampleT{.hostMs = hostMs, .deviceMs = deviceMs}));
  result.clock = toWire(benchmark.clock);
  return result;
}

Benchmark fromWire(const wire::BenchmarkT &benchmark) {
  Benchmark result{.hostMs = benchmark.hostMs,
                   .deviceMs = benchmark.deviceMs,
                   .clock = fromWire(benchmark.clock)};
  for (const auto &sample : benchmark.samples)
    result.samples.push_back({sample->hostMs, sample->deviceMs});
  return result;
}

wire::ProfileT toWire(const Profile &profile) {
  wire::ProfileT result;
  for (const Profile::Row &row : profile.rows) {
    auto &operands = result.rows.emplace_back(box(copyRow<wire::RowT>(row)))->operands;
    for (const Profile::Operand &operand : row.operands) {
      wire::OperandT &added = *operands.emplace_back(std::make_unique<wire::OperandT>());
      added.type = box(toWire(operand.type));
      added.scope = operand.scope;
      added.isWritten = operand.isWritten;
    }
  }
  result.runUs = profile.runUs;
  result.clock = toWire(profile.clock);
  return result;
}

Profile fromWire(const wire::ProfileT &profile) {
  Profile result{.runUs = profile.runUs, .clock = fromWire(profile.clock)};
  for (const auto &row : profile.rows) {
    auto &operands = result.rows.emplace_back(copyRow<Profile::Row>(*row)).operands;
    for (const auto &operand : row->operands)
      operands.push_back({fromWire(*operand->type), fromWire(operand->scope), operand->isWritten});
  }
  return result;
}

wire::StatisticsT toWire(const Statistics &statistics) {
  wire::StatisticsT result;
  for (const KernelStatistics &each : statistics) {
    wire::KernelStatisticsT kernel;
    kernel.kernel = each.kernel;
    for (const auto &[name, value] : each.figures)
      kernel.figures.push_back(box(wire::FigureT{.name = name, .value = value}));
    for (const auto &[name, text] : each.listings)
      kernel.listings.push_back(box(wire::ListingT{.name = name, .text = text}));
    result.kernels.push_back(box(std::move(kernel)));
  }
  return result;
}

Statistics fromWire(const wire::StatisticsT &statistics) {
  Statistics result;
  for (const auto &each : statistics.kernels) {
    KernelStatistics &kernel = result.emplace_back();
    kernel.kernel = each->kernel;
    for (const auto &figure : each->figures)
      kernel.figures.emplace_back(figure->name, figure->value);
    for (const auto &listing : each->listings)
      kernel.listings.emplace_back(listing->name, listing->text);
  }
  return result;
}

} // namespace pumice::rpc

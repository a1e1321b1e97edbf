// The core's types as those of Wire.fbs, and back. What comes from the wire is checked.

#ifndef PUMICE_RPC_WIRE_CONVERSIONS_H
#define PUMICE_RPC_WIRE_CONVERSIONS_H

#include "core/api/Device.h"
#include "rpc/wire/Wire_generated.h"

namespace pumice::rpc {

wire::FailureT toWire(const Error &error);
Error fromWire(const wire::FailureT &failure);

wire::Clock toWire(Clock clock);
Clock fromWire(wire::Clock clock);

schema::Scope fromWire(schema::Scope scope);

wire::TypeT toWire(const HostType &type);
HostType fromWire(const wire::TypeT &type);

wire::OpenedT toWire(const Device &device);
/// Leaves the spec empty, and leaves out what the device offers beyond this release's knowledge.
DeviceInfo fromWire(const wire::OpenedT &opened);

/// Only the sampling's part of the call.
wire::MeasureT toWire(const Sampling &sampling);
Sampling fromWire(const wire::MeasureT &call);

wire::BenchmarkT toWire(const Benchmark &benchmark);
Benchmark fromWire(const wire::BenchmarkT &benchmark);

wire::ProfileT toWire(const Profile &profile);
Profile fromWire(const wire::ProfileT &profile);

wire::StatisticsT toWire(const Statistics &statistics);
Statistics fromWire(const wire::StatisticsT &statistics);

/// A message holds each of its tables by a pointer.
template <typename Table>
std::unique_ptr<Table> box(Table table) {
  return std::make_unique<Table>(std::move(table));
}

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_CONVERSIONS_H

#include "rpc/client/RemoteTensor.h"

#include "rpc/wire/Conversions.h"

namespace pumice::rpc {
namespace {

uint32_t create(Connection &connection, const Tensor &tensor, uint32_t original) {
  wire::CreateTensorT call;
  call.type = box(toWire(tensor.getType()));
  call.scope = tensor.getScope();
  call.original = original;
  return connection.call<wire::NewTensorT>(std::move(call)).tensor;
}

} // namespace

RemoteTensor::RemoteTensor(Description description, Connection &connection, uint32_t original)
    : Tensor(std::move(description)), handle(connection, create(connection, *this, original)) {}

void RemoteTensor::writeBytes(std::span<const std::byte> source) {
  handle.connection.call(wire::WriteTensorT{.tensor = handle.number}, {.data = {source}});
}

void RemoteTensor::readBytes(std::span<std::byte> destination) const {
  handle.connection.call(wire::ReadTensorT{.tensor = handle.number},
                         {.place = [&](const auto &) { return MutableParts{destination}; }});
}

void RemoteTensor::copyBytes(const Tensor &source) {
  handle.connection.call(wire::CopyTensorT{.source = getNumber(source), .target = handle.number});
}

std::shared_ptr<Tensor> RemoteTensor::createAlias(Description description) const {
  return std::make_shared<RemoteTensor>(std::move(description), handle.connection, handle.number);
}

} // namespace pumice::rpc

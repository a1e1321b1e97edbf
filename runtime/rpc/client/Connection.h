#ifndef PUMICE_RPC_CLIENT_CONNECTION_H
#define PUMICE_RPC_CLIENT_CONNECTION_H

#include "core/api/Device.h"
#include "rpc/wire/Address.h"
#include "rpc/wire/Messages.h"

namespace pumice::rpc {

/// The data that goes with a call's message, and how to receive the reply's.
template <typename Result>
struct CallOptions {
  Parts data;
  /// Says where the result's data goes. If it throws, the reply counts as malformed.
  std::function<MutableParts(const Result &)> place;
  /// How long the call is expected to take. This is added to its time-out.
  Duration allowance{};
};

/// The client's end of a connection. Calls from several threads are serialized. It stays usable
/// after an error that the server reports. Any other error closes it, and every later call throws a
/// DeviceLost error that says why.
class Connection {
public:
  /// Connects and shakes hands.
  Connection(Address address, DeviceOptions options);

  /// One round trip.
  template <typename Result = wire::DoneT, typename Call>
  Result call(Call message, const CallOptions<Result> &options = {}) {
    wire::RequestT request;
    request.call.Set(std::move(message));
    Result result;
    exchange(std::move(request), options.data, options.allowance, [&](wire::ResultUnion &given) {
      expect(given, wire::ResultUnionTraits<Result>::enum_value);
      result = std::move(*static_cast<Result *>(given.value));
      return options.place ? options.place(result) : MutableParts();
    });
    return result;
  }

  /// Has the server drop an object before the next call. It never waits.
  void release(uint32_t object);

  /// For one call that is split into several: closes the connection and throws if the call has
  /// taken longer than its time-out.
  void checkPatience(Duration waited);

private:
  static constexpr std::string_view kSubject = "the connection to the remote device";

  /// Takes a result, and says where its data goes.
  using Taker = std::function<MutableParts(wire::ResultUnion &)>;

  static void expect(const wire::ResultUnion &result, wire::Result type);

  void shakeHands() const;
  std::unique_lock<InterruptibleMutex> lockIfOpen();
  void exchange(wire::RequestT request, const Parts &data, Duration allowance, const Taker &take);
  void send(const Frame &frame) const;
  FrameHeader awaitReply(Duration timeout) const;
  std::optional<Error> receive(const FrameHeader &header, const Taker &take) const;
  void end(std::string_view reason);

  Address address;
  DeviceOptions options;

  Origin origin;
  InterruptibleMutex mutex{kSubject};
  /// Empty once the connection is closed. `loss` then says why.
  std::optional<Socket> socket;
  std::string loss;

  std::mutex releasing;
  std::vector<uint32_t> released;
};

/// Owns an object on the server.
class Handle {
public:
  Handle(Connection &connection, uint32_t number) : connection(connection), number(number) {}
  Handle(const Handle &) = delete;
  Handle &operator=(const Handle &) = delete;
  ~Handle() { connection.release(number); }

  Connection &connection;
  const uint32_t number;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_CLIENT_CONNECTION_H

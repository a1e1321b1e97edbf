// The client, with a server in a thread. test_remote*.py has the server's processes.

#include "rpc/server/Session.h"
#include "rpc/wire/Conversions.h"
#include "rpc/wire/Messages.h"
#include "support/ModuleBuilder.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

namespace pumice::rpc {
namespace {

/// Welcomes one client, and then follows a script. It must outlive the client.
class Peer {
public:
  explicit Peer(const std::function<void(const Socket &)> &script) {
    sockaddr_un address{.sun_family = AF_UNIX};
    name.copy(&address.sun_path[1], name.size());
    EXPECT_EQ(bind(listener, reinterpret_cast<sockaddr *>(&address),
                   offsetof(sockaddr_un, sun_path) + 1 + name.size()),
              0);
    listen(listener, 1);
    thread = std::thread([this, script] {
      Socket socket(FileDescriptor(accept(listener, nullptr, nullptr)), std::chrono::minutes(1));
      EXPECT_EQ(socket.receiveValue<Hello>().token, computeDigest("token"));
      socket.sendValue(Greeting{.verdict = Verdict::Welcome});
      script(socket);
    });
  }
  ~Peer() { thread.join(); }

  std::shared_ptr<Device> open() const { return openDevice("rpc://token@localabstract:" + name); }

private:
  std::string name = concat("pumice-test-", std::random_device()());
  FileDescriptor listener{::socket(AF_UNIX, SOCK_STREAM, 0)};
  std::thread thread;
};

class RemoteDevices : public testing::Test {
protected:
  Peer server{[](const Socket &socket) { serve(socket, {"vulkan"}); }};
  std::shared_ptr<Device> device = server.open();
};

TEST_F(RemoteDevices, RunFromTheHostAndFromTensors) {
  auto model = device->load(makeChain(2).build());
  Floats x = countFrom(0, 4), y(4);
  EXPECT_EQ(runOn(*model, x), countFrom(2, 4));

  auto tensor = device->createTensor(viewOf(x).type);
  auto clone = model->clone();
  model->submit({{"x", viewOf(x)}}, std::array{Output(tensor)});
  auto submission =
      clone->submit({{"x", tensor}}, std::array{Output(std::as_writable_bytes(std::span(y)))});
  EXPECT_THAT(submission->wait(), ElementsAre(viewOf(x).type));
  EXPECT_EQ(y, countFrom(4, 4));
  EXPECT_EQ(valuesOf(*tensor->to(Scope::Texture)), countFrom(2, 4));
}

TEST_F(RemoteDevices, Measure) {
  auto timer = device->startTimer();
  auto model = device->load(makeChain(2).build());
  EXPECT_EQ(model->benchmark({}, kThreeSamples).samples.size(), 3);
  EXPECT_EQ(model->profile({}, kThreeSamples).rows.size(), 2);
  timer->stop();
  EXPECT_GT(timer->getElapsed().count(), 0);
}

TEST_F(RemoteDevices, FreeWhatIsDropped) {
  uint64_t before = device->countAllocatedBytes();
  auto tensor = device->createTensor({DataType::U8, {1 << 20}});
  EXPECT_GE(device->countAllocatedBytes(), before + (1 << 20));
  tensor.reset();
  EXPECT_EQ(device->countAllocatedBytes(), before);
}

template <typename Result>
void replyWith(const Socket &socket, Result result, const Parts &data = {}) {
  auto header = socket.receiveValue<FrameHeader>();
  receiveMessage(socket, {.messageBytes = header.messageBytes + header.dataBytes});
  wire::ReplyT reply;
  reply.result.Set(std::move(result));
  Frame(reply, data).send(socket);
}

/// Runs a model from four floats to four, on a server that gives this result.
template <typename Result>
auto runningAgainst(const Result &result, size_t floats = 0) {
  return [=] {
    Peer server([&](const Socket &socket) {
      replyWith(socket, toWire(*openDevice("vulkan")));
      replyWith(socket, wire::NewModelT{.model = 1});
      replyWith(socket, result, {viewOf(Floats(floats)).getBytes()});
    });
    runOn(*server.open()->load(makeChain(1).build()), Floats(4));
  };
}

wire::OutputsT describeOutput(int64_t floats) {
  wire::OutputsT outputs;
  outputs.types.push_back(box(toWire(HostType{DataType::F32, {floats}})));
  return outputs;
}

TEST(RemoteReplies, CannotOverrunAnOutput) {
  EXPECT_NO_THROW(runningAgainst(describeOutput(4), 4)());
  EXPECT_THAT(runningAgainst(describeOutput(5), 5), fails(DeviceLost, "float32[5]", "'y'"));
  EXPECT_THAT(runningAgainst(describeOutput(4), 5), fails(DeviceLost, "20 bytes of data"));
  EXPECT_THAT(runningAgainst(wire::OutputsT()), fails(DeviceLost, "0 outputs"));
  EXPECT_THAT(runningAgainst(wire::DoneT()), fails(DeviceLost, "does not fit the call"));
}

TEST(RemoteReplies, MayOfferWhatOnlyALaterReleaseKnows) {
  using schema::Family, schema::Feature;
  wire::OpenedT opened = toWire(*openDevice("vulkan"));
  schema::TargetT expected = *opened.target;
  expected.family = Family::Portable;
  opened.target->family = Family{200};
  opened.target->features.push_back(Feature{200});
  opened.target->matrixShapes.push_back(box(schema::MatrixShapeT{.operand = DataType{200}}));
  Peer server([&](const Socket &socket) { replyWith(socket, opened); });
  EXPECT_EQ(server.open()->getTarget(), expected);
}

TEST(RemoteReplies, BringTheWarningOfALoad) {
  Peer server([](const Socket &socket) {
    replyWith(socket, toWire(*openDevice("vulkan")));
    replyWith(socket, wire::NewModelT{.model = 1, .warning = "another plan"});
  });
  EXPECT_EQ(server.open()->load(makeChain(1).build())->getWarning(), "another plan");
}

TEST(RemoteReplies, KeepTheKindOfAnError) {
  for (Error::Kind kind : {BadInput, Unsupported, OutOfMemory, DeviceLost, Internal})
    EXPECT_THAT(runningAgainst(toWire(Error(kind, "as it was"))), fails(kind, "as it was"));
}

} // namespace
} // namespace pumice::rpc

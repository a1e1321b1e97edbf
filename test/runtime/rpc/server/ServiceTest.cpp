// Requests that Pumice's own client never makes.

#include "rpc/server/Service.h"

#include "rpc/wire/Conversions.h"
#include "rpc/wire/Messages.h"
#include "support/ModuleBuilder.h"

namespace pumice::rpc {
namespace {

using Bytes = std::vector<std::byte>;

template <typename Call>
wire::RequestT makeRequest(Call call) {
  wire::RequestT request;
  request.call.Set(std::move(call));
  return request;
}

Bytes encode(const wire::RequestT &request) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(wire::Request::Pack(builder, &request));
  std::span bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

wire::LoadT describeLoad(const Bytes &file) {
  Digest digest = identifyModule(file);
  return {.digest = {digest.begin(), digest.end()}};
}

wire::CreateTensorT describeTensor(const HostType &type, Scope scope = Scope::Buffer) {
  wire::CreateTensorT call;
  call.type = box(toWire(type));
  call.scope = scope;
  return call;
}

wire::RunT describeRun(uint32_t model) {
  wire::RunT call;
  call.model = model;
  call.inputs.emplace_back(std::make_unique<wire::InputT>())->type =
      box(toWire(viewOf(Floats(4)).type));
  call.outputs = {0};
  return call;
}

class Services : public testing::Test {
protected:
  Services() { ask(wire::OpenT()); }

  wire::ResultUnion answer(const Bytes &message, const Bytes &data) {
    std::ranges::copy(data, service.getBuffer().resize(data.size()).begin());
    return service.answer(decodeRequest(message).call).reply.result;
  }

  template <typename Call>
  wire::ResultUnion ask(const Call &call, const Bytes &data = {}) {
    return answer(encode(makeRequest(call)), data);
  }

  template <typename Call>
  auto asking(const Call &call, const Bytes &data = {}) {
    return [=, this] { ask(call, data); };
  }

  uint32_t loadChain() {
    Bytes file = makeChain(1).serialize();
    return ask(describeLoad(file), file).AsNewModel()->model;
  }

  TemporaryFolder folder;
  Service service{{"vulkan", {.cacheFolder = folder / "cache"}, /*cacheLimit=*/1 << 20}};
};

TEST_F(Services, AreOpenedFirstAndOnce) {
  EXPECT_THAT(asking(wire::OpenT()), fails(BadInput, "only once"));
  EXPECT_THAT([] { Service({"vulkan"}).answer(makeRequest(wire::StartTimerT()).call); },
              fails(BadInput, "must come first"));
}

TEST_F(Services, RefuseACallOfALaterRelease) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(wire::CreateRequest(builder, wire::Call{200}, wire::CreateOpen(builder).Union()));
  wire::RequestT request =
      decodeRequest(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
  EXPECT_THAT([&] { service.answer(request.call); }, fails(Unsupported, "the call 200"));
}

TEST_F(Services, CacheNothingUnderAFalseDigest) {
  Bytes file = makeChain(1).serialize();
  EXPECT_THAT(asking(describeLoad(file), makeChain(2).serialize()),
              fails(BadInput, "does not match its digest"));
  EXPECT_EQ(ask(describeLoad(file)).AsNewModel()->model, 0);
  EXPECT_THAT(asking(wire::LoadT{.digest = {1}}), fails(BadInput, "16 bytes of digest"));
  EXPECT_EQ(folder.countEntries(), 0);
}

TEST_F(Services, RefuseModulesThatAreDamagedOrForTheHost) {
  ModuleBuilder builder = makeChain(1);
  builder.getPlan().needs->backend = schema::Backend::LLVM;
  Bytes file = builder.serialize();
  EXPECT_THAT(asking(describeLoad(file), file), fails(Unsupported, "for the target 'llvm'"));
  file.pop_back();
  EXPECT_THAT(asking(describeLoad(file), file), fails(BadInput, "truncated"));
  EXPECT_EQ(folder.countEntries(), 0);
}

TEST_F(Services, CheckTensorsAndTheirData) {
  EXPECT_THAT(asking(describeTensor({DataType{99}})), fails(Unsupported, "element type 99"));
  EXPECT_THAT(asking(describeTensor({}, Scope{9})), fails(Unsupported, "scope 9"));
  EXPECT_THAT(asking(describeTensor({DataType::F32, {INT64_MAX}})), fails(BadInput, "no tensor"));

  uint32_t tensor = ask(describeTensor({DataType::F32, {4}})).AsNewTensor()->tensor;
  EXPECT_THAT(asking(wire::WriteTensorT{.tensor = tensor}, Bytes(15)), fails(BadInput, "16 bytes"));
  EXPECT_THAT(asking(wire::CloneT{.model = tensor}), fails(BadInput, "of another kind"));
  service.release(std::array{tensor, tensor + 1});
  EXPECT_THAT(asking(wire::ReadTensorT{.tensor = tensor}), fails(BadInput, "is gone"));
}

TEST_F(Services, CheckRunsAndTheirData) {
  wire::RunT run = describeRun(loadChain());
  EXPECT_THAT(asking(run, Bytes(15)), fails(BadInput, "ends within input 'x'"));
  EXPECT_THAT(asking(run, Bytes(17)), fails(BadInput, "goes on after"));
  EXPECT_THAT(asking(wire::WaitT{.model = run.model}), fails(BadInput, "no submission"));
  run.outputs.clear();
  EXPECT_THAT(asking(run, Bytes(16)), fails(BadInput, "1 outputs"));
  run.inputs.clear();
  EXPECT_THAT(asking(run), fails(BadInput, "1 inputs"));
}

TEST_F(Services, AnswerOrRefuseEveryMutationOfARun) {
  const Bytes original = encode(makeRequest(describeRun(loadChain())));
  std::mt19937 engine(0); // NOLINT(bugprone-random-generator-seed): tests repeat
  size_t answered = 0, refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Bytes message = original;
    for (int change = 0; change <= trial % 3; ++change)
      message[engine() % message.size()] ^= static_cast<std::byte>(1 << engine() % 8);
    try {
      answer(message, Bytes(16));
      ++answered;
    } catch (const Error &error) {
      EXPECT_NE(error.getKind(), Internal) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(answered, 0);
  EXPECT_GT(refused, 0);
}

} // namespace
} // namespace pumice::rpc

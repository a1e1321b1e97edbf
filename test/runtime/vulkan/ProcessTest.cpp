// Interrupts, forks and exits while models run. test_processes.py has Python's side.

#include "core/Process.h"

#include "core/api/Device.h"
#include "support/Leaks.h"
#include "support/ModuleBuilder.h"

#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

namespace pumice {
namespace {

/// Counts its runs in a state. For an x of two rows, it then loops for hours.
ModuleBuilder makeEndless() {
  using enum schema::Operation;
  ModuleBuilder builder({.width = 2});
  uint32_t x = builder.addInput("x"), y = builder.addOutput("y"), next = builder.addBuffer();
  uint32_t rows = builder.addVariable(1, 2, "n").value;
  builder.setRows("x", rows);
  builder.addSum({builder.addState("count", builder.addBuffer(), next)}, next);
  builder.addSum({next}, y);
  uint32_t isLong = builder.apply(Add, rows, builder.addConstant(-1));
  builder.addCountedLoop(builder.apply(Multiply, isLong, builder.addConstant(INT32_MAX)),
                         [&](uint32_t) { builder.addSum({x}, y); });
  return builder;
}

/// Gives 2 in its first run, 3 in its second, and so on.
float runRows(Model &model, int64_t rows) {
  Floats x(4 * rows);
  return valuesOf(model.run({{"x", HostView{{DataType::F32, {rows, 4}}, x.data()}}})[0])[0];
}

class Interrupts : public testing::Test {
protected:
  ~Interrupts() override { setInterruptHandler(nullptr); }

  static void handleWith(std::function<void()> body) {
    static std::function<void()> handler;
    handler = std::move(body);
    setInterruptHandler([] { handler(); });
  }

  static void stop() { fail(BadInput, "interrupted"); }

  std::unique_ptr<Model> model = openDevice("vulkan")->load(makeEndless().build());
};

TEST_F(Interrupts, EndALoopAndLeaveTheStateAsItWas) {
  EXPECT_EQ(runRows(*model, 1), 2);
  handleWith(stop);
  EXPECT_THAT([&] { runRows(*model, 2); }, fails(BadInput, "interrupted"));
  EXPECT_EQ(runRows(*model, 1), 3);
}

TEST_F(Interrupts, EndAMeasurement) {
  auto chain = model->getDevice().load(makeChain(1).build());
  handleWith(stop);
  constexpr std::chrono::hours kLong(1);
  for (Sampling sampling : {Sampling{.warmUp = kLong}, {.warmUp = {}, .coolDown = kLong}})
    EXPECT_THAT([&] { chain->benchmark({}, sampling); }, fails(BadInput, "interrupted"));
}

TEST_F(Interrupts, CannotUseTheModelThatTheyInterrupt) {
  handleWith([&] { runRows(*model, 1); });
  EXPECT_THAT([&] { runRows(*model, 2); }, fails(BadInput, "is busy", "signal handler"));
}

TEST(InterruptibleMutexes, AWaitForOneCanBeInterrupted) {
  InterruptibleMutex mutex("it");
  std::promise<void> taken, done;
  std::jthread holder([&] {
    std::scoped_lock lock(mutex);
    taken.set_value();
    done.get_future().wait();
  });
  taken.get_future().wait();
  setInterruptHandler([] { fail(BadInput, "interrupted"); });
  EXPECT_THAT([&] { mutex.lock(); }, fails(BadInput, "interrupted"));
  setInterruptHandler(nullptr);
  done.set_value();
}

TEST(Forks, AChildGetsErrorsAndCanDropWhatItInherited) {
  auto device = openDevice("vulkan");
  auto model = device->load(makeChain(2).build());
  auto tensor = device->createTensor({DataType::F32, {4}});
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    auto refused = fails(Unsupported, "forked", "spawn");
    EXPECT_THAT([&] { runOn(*model, Floats(4)); }, refused);
    EXPECT_THAT([&] { valuesOf(*tensor); }, refused);
    EXPECT_THAT([&] { model->clone(); }, refused);
    EXPECT_THAT([] { openDevice("vulkan"); }, refused);
    EXPECT_THAT(listDevices(), testing::Not(IsEmpty()));
    model.reset();
    tensor.reset();
    device.reset();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure());
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(runOn(*model, Floats(4)), Each(2));
}

/// The main thread never uses Vulkan. Once the exit has stopped the other, it says so.
[[noreturn]] void exitWhileAThreadRuns() {
  static std::promise<void> started, stopped;
  std::thread([] {
    try {
      auto model = openDevice("vulkan")->load(makeEndless().build());
      runRows(*model, 1);
      checkForLeaks();
      started.set_value();
      runRows(*model, 2);
    } catch (const Error &error) {
      std::fputs(error.what(), stderr);
    }
    stopped.set_value();
  }).detach();
  started.get_future().wait();
  std::atexit([] { stopped.get_future().wait(); });
  std::exit(0);
}

TEST(ExitDeathTest, StopsTheRunsOfOtherThreads) {
  EXPECT_EXIT(exitWhileAThreadRuns(), testing::ExitedWithCode(0),
              "^another thread is ending the process$");
}

} // namespace
} // namespace pumice

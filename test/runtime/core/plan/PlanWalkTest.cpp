// Expressions, and the host's way through a plan's steps.

#include "core/plan/PlanWalk.h"

#include "core/plan/PortAxes.h"
#include "support/ModuleBuilder.h"

namespace pumice {
namespace {

using schema::AssignT, schema::CheckT, schema::CopyT, schema::ReadSizeT;
using enum schema::Operation;

TEST(Expressions, DivisionRoundsDownAndNothingTraps) {
  EXPECT_EQ(applyOperation(Divide, 7, 2), 3);
  EXPECT_EQ(applyOperation(Divide, -7, 2), -4);
  EXPECT_EQ(applyOperation(Divide, -8, 2), -4);
  EXPECT_EQ(applyOperation(Remainder, 7, 3), 1);
  EXPECT_EQ(applyOperation(Remainder, -7, 3), 2);
  EXPECT_EQ(applyOperation(Divide, 7, 0), 7);
  EXPECT_EQ(applyOperation(Divide, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(applyOperation(Remainder, INT64_MIN, -1), 0);
  EXPECT_EQ(applyOperation(Add, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(applyOperation(Multiply, INT64_MAX, 2), -2);
  EXPECT_EQ(applyOperation(Min, -1, 2), -1);
  EXPECT_EQ(applyOperation(Max, -1, 2), 2);
}

TEST(PortAxes, HaveAFormulaAndARange) {
  ModuleBuilder builder({.width = 1000});
  builder.addOutput("y");
  uint32_t n = builder.addVariable(2, 9, "n").value, two = builder.addConstant(2);
  auto describe = [&](uint32_t size) {
    builder.setRows("y", size);
    return describeAxes(builder.getPlan(), *builder.getEntry().outputs[0]).front();
  };
  uint32_t less = builder.apply(Add, n, builder.addConstant(-3));
  EXPECT_EQ(describe(n), (PortAxis{"n", 2, 9}));
  EXPECT_EQ(describe(less), (PortAxis{"n - 3", 0, 6}));
  EXPECT_EQ(describe(builder.apply(Divide, less, two)), (PortAxis{"(n - 3) // 2", 0, 3}));
  EXPECT_EQ(describe(builder.apply(Multiply, n, builder.apply(Remainder, n, two))),
            (PortAxis{"n * (n % 2)", 0, 9}));
  EXPECT_EQ(describe(builder.apply(Max, less, two)), (PortAxis{"max(n - 3, 2)", 2, 6}));
  uint32_t negative = builder.apply(Multiply, builder.addConstant(-1), n);
  EXPECT_EQ(describe(builder.apply(Add, builder.addConstant(10), negative)),
            (PortAxis{"10 - n", 1, 8}));
  EXPECT_EQ(describe(builder.addVariable(0, 5).value), (PortAxis{"y.shape[0]", 0, 5}));

  for (int level = 0; level < 100; ++level)
    n = builder.apply(Multiply, n, n);
  EXPECT_EQ(describe(n), (PortAxis{"y.shape[0]", 0, 1000}));
}

/// Logs what it is asked to do, and reads from a script.
class Walks : public testing::Test, private StepRunner {
protected:
  std::vector<std::string> walk() {
    std::shared_ptr<Module> module = builder.build();
    log.clear();
    PlanWalk walk{PlanValues(*module->getPlans().front())};
    walk.run(*this);
    variables = walk.getValues().getVariables();
    return log;
  }

  auto walking() {
    return [this] { walk(); };
  }

  void addDispatch() { builder.addSum({}, builder.addBuffer()); }

  ModuleBuilder builder;
  int64_t element = 0;
  std::vector<uint32_t> variables;

private:
  void dispatch(size_t begin, size_t end, const PlanValues &) override {
    log.push_back(concat("dispatch ", begin, "..", end));
  }

  void copy(size_t, uint64_t bytes, uint64_t offset) override {
    log.push_back(concat("copy ", bytes, " to ", offset));
  }

  void read(size_t, std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), &element, bytes.size());
  }

  std::vector<std::string> log;
};

TEST_F(Walks, ABasicBlockSpansChecksAndEndsWithItsBranch) {
  for (int condition : {0, -5}) {
    builder.addBranch(builder.addConstant(condition), [&] {
      addDispatch();
      builder.addStep(CheckT{.condition = builder.addConstant(condition), .message = "skipped"});
      addDispatch();
    });
    addDispatch();
  }
  EXPECT_THAT(walk(), ElementsAre("dispatch 4..5", "dispatch 6..9", "dispatch 9..10"));
}

TEST_F(Walks, LoopsNestAndMayNotRunAtAll) {
  uint32_t source = builder.addBuffer(), target = builder.addBuffer();
  builder.addCountedLoop(builder.addConstant(3), [&](uint32_t outer) {
    builder.addCountedLoop(outer, [&](uint32_t inner) {
      builder.addStep(CopyT{.source = source, .target = target, .bytes = outer, .offset = inner});
    });
  });
  EXPECT_THAT(walk(), ElementsAre("copy 1 to 0", "copy 2 to 0", "copy 2 to 1"));
}

TEST_F(Walks, ASizeIsReadByItsTypeAndClamped) {
  for (DataType type : {DataType::I64, DataType::I32, DataType::Bool}) {
    uint32_t tensor = builder.addBuffer();
    builder.getPlan().tensors[tensor]->type = type;
    builder.addStep(ReadSizeT{.tensor = tensor, .variable = builder.addVariable(1, 300).index});
  }
  auto read = [&](int64_t bits) {
    element = bits;
    walk();
    return variables;
  };
  EXPECT_THAT(read(0x100), ElementsAre(256, 256, 1));
  EXPECT_THAT(read(0x1'0000'0007), ElementsAre(300, 7, 7));
  EXPECT_THAT(read(0xffff'ff00), ElementsAre(300, 1, 1));
}

TEST_F(Walks, AnAssignmentMustStayInRange) {
  uint32_t value = builder.addConstant(0);
  builder.addStep(AssignT{.variable = builder.addVariable(2, 4).index, .value = value});
  for (int64_t wrong : {int64_t{1}, int64_t{5}, int64_t{0x1'0000'0003}}) {
    builder.getPlan().expressions[value]->value = wrong;
    EXPECT_THAT(walking(), fails(BadInput, concat("would be ", wrong, ", outside 2..4")));
  }
}

TEST_F(Walks, ACopyMustStayWithinBothTensors) {
  uint32_t bytes = builder.addConstant(0), offset = builder.addConstant(0);
  uint32_t source = builder.addBuffer(), target = builder.addBuffer();
  builder.getPlan().tensors[source]->bytes = 8;
  builder.addStep(CopyT{.source = source, .target = target, .bytes = bytes, .offset = offset});
  auto copying = [&](int64_t count, int64_t place) {
    builder.getPlan().expressions[bytes]->value = count;
    builder.getPlan().expressions[offset]->value = place;
    return [this] { return walk(); };
  };
  EXPECT_THAT(copying(8, 8)(), ElementsAre("copy 8 to 8"));
  EXPECT_THAT(copying(0, 16)(), IsEmpty());
  for (auto [count, place] : {std::pair{9, 0}, {8, 9}, {1, 17}, {-1, 1}, {1, -1}})
    EXPECT_THAT(copying(count, place), fails(BadInput, "damaged", "step 0 copies"));
}

} // namespace
} // namespace pumice

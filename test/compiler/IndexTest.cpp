#include "pumice/Graph/Indices/Index.h"

#include <gtest/gtest.h>

#include <random>

namespace pumice {
namespace {

class IndexTest : public testing::Test {
protected:
  int64_t pick(int64_t min, int64_t max) {
    return std::uniform_int_distribution<int64_t>(min, max)(random);
  }

  /// Built as given, so that MLIR's own folding leaves the simplifier something to do.
  Index randomIndex(ArrayRef<Index> variables, int depth) {
    static constexpr std::array<int64_t, 9> kFactors = {2, 3, 4, 4, 6, 8, 12, 16, 24};
    if (depth == 0)
      return variables[pick(0, std::ssize(variables) - 1)] * pick(-1, 4) + pick(-3, 3);
    Index a = randomIndex(variables, depth - 1);
    int64_t factor = kFactors[pick(0, std::ssize(kFactors) - 1)];
    switch (pick(0, 6)) {
    case 0:
      return a.floorDiv(factor);
    case 1:
      return a % factor;
    case 2:
      return a.ceilDiv(factor);
    case 3:
      return a.floorDiv(factor) % pick(2, 6) * factor + a % factor;
    case 4:
      return a * variables[0];
    default:
      return a * factor + randomIndex(variables, static_cast<int>(pick(0, depth - 1)));
    }
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::mt19937 random{1}; // NOLINT(bugprone-random-generator-seed): tests repeat
};

TEST_F(IndexTest, SimplifyingKeepsEveryValueAndRangesHoldThem) {
  for (int trial = 0; trial < 3000; ++trial) {
    Shape extents = {pick(1, 4), pick(1, 9), pick(1, 30)};
    IndexSpace space(&context, extents);
    Index index = randomIndex(axisVariables(&context, 3), static_cast<int>(pick(1, 4)));
    Index simple = space.simplify(index);
    Interval range = space.range(simple);
    for (int sample = 0; sample < 20; ++sample) {
      Shape point =
          llvm::map_to_vector(extents, [&](int64_t extent) { return pick(0, extent - 1); });
      int64_t expected = evaluate(index, point);
      ASSERT_EQ(evaluate(simple, point), expected) << "trial " << trial;
      ASSERT_TRUE(range.min <= expected && expected <= range.max) << "trial " << trial;
    }
  }
}

TEST_F(IndexTest, LinearizingUndoesDelinearizing) {
  for (int trial = 0; trial < 200; ++trial) {
    Shape shape = {pick(1, 7), pick(1, 7), pick(1, 7), pick(2, 7)};
    IndexSpace space(&context);
    Index position = space.addVariable({0, product(shape) - 1});
    EXPECT_EQ(space.linearize(space.delinearize(position, shape), shape), position)
        << toString(shape);
  }
}

TEST_F(IndexTest, DividendsOfViewsFit32Bits) {
  for (int trial = 0; trial < 500; ++trial) {
    Shape shape = {pick(1, 50) * 4, pick(1, 30) * 6, pick(1, 20) * 10, pick(2, 250)};
    IndexSpace space(&context);
    Index position = space.addVariable({0, product(shape) - 1});
    for (int view = 0; view < 3; ++view) {
      std::ranges::shuffle(shape, random);
      Coordinates coordinates = space.delinearize(position, shape);
      int64_t axis = pick(1, 3);
      std::swap(coordinates[0], coordinates[axis]);
      std::swap(shape[0], shape[axis]);
      position = space.linearize(coordinates, shape);
    }
    int64_t largest = 0;
    position.walk([&](Index part) {
      if (part.getKind() == AffineExprKind::Mod || part.getKind() == AffineExprKind::FloorDiv)
        largest = std::max(largest, space.range(cast<AffineBinaryOpExpr>(part).getLHS()).max);
    });
    ASSERT_LE(largest, INT32_MAX) << "trial " << trial;
  }
}

TEST_F(IndexTest, JoinsNoDigitsPast32Bits) {
  IndexSpace space(&context, {1000, 1 << 30});
  Coordinates x = axisVariables(&context, 2);
  Index index = (x[0].floorDiv(7) + x[1]) % 3 * 7 + x[0] % 7;
  EXPECT_EQ(space.simplify(index).getKind(), AffineExprKind::Add);
  EXPECT_EQ(IndexSpace(&context, {1000, 1000}).simplify(index), (x[0] + x[1] * 7) % 21);
}

TEST_F(IndexTest, SeparatesAComponentFromItsTexel) {
  IndexSpace space(&context);
  Index texel = space.addVariable({0, 95}), component = space.addVariable({0, 3});
  Index channel = texel * 4 + component;
  EXPECT_EQ(space.simplify(channel.floorDiv(4)), texel);
  EXPECT_EQ(space.simplify(channel % 4), component);
  EXPECT_EQ(space.simplify(channel.floorDiv(32)), texel.floorDiv(8));
  EXPECT_EQ(space.simplify(channel % 32 % 4), component);
  EXPECT_TRUE(dependsOn(space.simplify(channel.floorDiv(6)), component));
}

} // namespace
} // namespace pumice

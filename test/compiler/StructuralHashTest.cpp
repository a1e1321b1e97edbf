#include "pumice/Graph/IR/StructuralHash.h"

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"

#include <gtest/gtest.h>

namespace pumice::graph {
namespace {

class StructuralHashTest : public testing::Test {
protected:
  StructuralHashTest() { context.loadDialect<GraphDialect>(); }

  /// Hashes these ops on %x and %y, of which %r is the result. !T stands for their tensor type.
  std::string hash(StringRef ops, StructuralHash::Options options = {}) {
    std::string text = "!T = tensor<4xi32> \"test.body\"() ({ ^bb0(%x: !T, %y: !T): " + ops.str() +
                       " \"test.end\"(%r) : (!T) -> () }) : () -> ()";
    context.allowUnregisteredDialects();
    OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
    StructuralHash result(options);
    result.add(module->getBody()->front().getRegion(0).front());
    return result.toHex();
  }

  std::string hash(const Extents &extents) {
    StructuralHash result;
    result.add(tensorType(extents, Float32Type::get(&context)));
    return result.toHex();
  }

  std::string hash(std::span<const std::byte> bytes) {
    StructuralHash result;
    result.add(constantFromBytes(
        RankedTensorType::get(std::ssize(bytes), IntegerType::get(&context, 8)), bytes));
    return result.toHex();
  }

  MLIRContext context;
};

TEST_F(StructuralHashTest, IgnoresNamesLocationsAndDiscardableAttributes) {
  std::string plain = hash("%r = graph.map sub %x, %y : (!T, !T) -> !T");
  EXPECT_EQ(plain, hash(R"(%r = graph.map sub %x, %y {later.note} : (!T, !T) -> !T loc("node"))"));
  EXPECT_NE(plain, hash("%r = graph.map sub %y, %x : (!T, !T) -> !T"));
  EXPECT_NE(plain, hash("%r = graph.map add %x, %y : (!T, !T) -> !T"));
}

TEST_F(StructuralHashTest, IgnoresTheAttributesThatTheCallerDoesNotName) {
  StringRef one = "%r = graph.constant dense<1> : !T", two = "%r = graph.constant dense<2> : !T";
  constexpr StringLiteral kNames[] = {"function"};
  EXPECT_NE(hash(one), hash(two));
  EXPECT_EQ(hash(one, {.onlyAttributes = kNames}), hash(two, {.onlyAttributes = kNames}));
}

TEST_F(StructuralHashTest, IgnoresOrderOnlyIfAsked) {
  std::string a = "%a = graph.map neg %x : (!T) -> !T ", b = "%b = graph.map abs %y : (!T) -> !T ";
  std::string r = "%r = graph.map sub %a, %b : (!T, !T) -> !T";
  StructuralHash::Options anyOrder{.ignoresOrder = true};
  EXPECT_NE(hash(a + b + r), hash(b + a + r));
  EXPECT_EQ(hash(a + b + r, anyOrder), hash(b + a + r, anyOrder));
  EXPECT_NE(hash(a + b + r, anyOrder),
            hash(a + b + "%r = graph.map sub %b, %a : (!T, !T) -> !T", anyOrder));
}

TEST_F(StructuralHashTest, KnowsSymbolsByTheirFirstUseAndRange) {
  Extent m = addVariable(&context, {1, 8}, "m"), n = addVariable(&context, {1, 8}, "n");
  Extent fromTwo = addVariable(&context, {2, 8});
  EXPECT_EQ(hash(Extents{m, n, m + n}), hash(Extents{n, m, m + n}));
  EXPECT_NE(hash(Extents{m, n}), hash(Extents{m, m}));
  EXPECT_NE(hash(Extents{m, n}), hash(Extents{m, fromTwo}));
}

TEST_F(StructuralHashTest, LargeConstantsThatShareTheirBytesAreEqual) {
  std::vector<std::byte> first(2 * kSmallConstant), second(first.size(), std::byte{1});
  EXPECT_EQ(hash(first), hash(first));
  EXPECT_NE(hash(first), hash(second));
}

} // namespace
} // namespace pumice::graph

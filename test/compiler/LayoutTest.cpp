#include "pumice/Graph/Constants/Constants.h"

#include <gtest/gtest.h>

namespace pumice {
namespace {

class LayoutTest : public testing::Test {
protected:
  LayoutTest() { context.loadDialect<graph::GraphDialect, func::FuncDialect>(); }

  Layout parse(StringRef type) { return Layout::of(parseType(type, &context)); }

  /// The texel's coordinates, and then the component.
  Shape locate(const Layout &layout, ArrayRef<int64_t> element) {
    Layout::Address address =
        layout.addressOf(IndexSpace(&context), getAffineConstantExprs(element, &context));
    address.texel.push_back(address.component);
    return llvm::map_to_vector(address.texel, [](Index index) { return *constantOf(index); });
  }

  template <typename T>
  std::vector<T> pack(StringRef constant, StringRef type, StringRef layout) {
    std::string text = llvm::formatv(R"(
      %0 = graph.weight : tensor<{1}, #graph.layout<{2}>> {{
        %1 = graph.constant dense<{0}> : tensor<{1}>
        graph.yield %1 : tensor<{1}>
      })",
                                     constant, type, layout);
    OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
    auto weight = cast<graph::WeightOp>(module->getBody()->front());
    std::vector<T> elements(Layout::of(weight).getByteSize() / sizeof(T), T(77));
    graph::packWeight(weight, 0, std::as_writable_bytes(std::span(elements)));
    return elements;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
};

TEST_F(LayoutTest, ScopesDealTheAxesOutToLayersHeightAndWidth) {
  auto inScope = [&](StringRef scope) {
    return parse(("tensor<2x3x5x7x4xf32, #graph.layout<\"" + scope + "\">>").str());
  };
  Shape element = {1, 2, 3, 4, 1};
  EXPECT_EQ(inScope("global.texture").getImageShape(), (Shape{2 * 3, 5, 7}));
  EXPECT_EQ(locate(inScope("global.texture"), element), (Shape{1 * 3 + 2, 3, 4, 1}));
  EXPECT_EQ(inScope("global.texture-nhwc").getImageShape(), (Shape{2, 3, 5 * 7}));
  EXPECT_EQ(locate(inScope("global.texture-nhwc"), element), (Shape{1, 2, 3 * 7 + 4, 1}));
  EXPECT_EQ(inScope("global.texture-weight").getImageShape(), (Shape{1, 2, 3 * 5 * 7}));
  EXPECT_EQ(locate(inScope("global.texture-weight"), element), (Shape{0, 1, 70 + 21 + 4, 1}));
}

TEST_F(LayoutTest, DenseTensorsEndOnAWholeTexel) {
  EXPECT_EQ(parse("tensor<3x3xf32>").getByteSize(), 12 * 4);
  EXPECT_EQ(parse("tensor<5xi1>").getByteSize(), 8);
  EXPECT_EQ(locate(parse("tensor<3x3xf32>"), {2, 0}), (Shape{1, 2}));
}

TEST_F(LayoutTest, PackingZeroesTheSpareComponents) {
  EXPECT_EQ(pack<float>("[[1., 2.], [3., 4.], [5., 6.]]", "3x2xf32",
                        R"("global", order = [1, 0], packed = 0)"),
            (std::vector<float>{1, 3, 5, 0, 2, 4, 6, 0}));
  EXPECT_EQ(pack<int8_t>("[1, -2, 3, 4, 5]", "5xi8", R"("global")"),
            (std::vector<int8_t>{1, -2, 3, 4, 5, 0, 0, 0}));
}

// A weight that would overflow is given fp32 storage, so packing must not hide one by clipping it.
TEST_F(LayoutTest, WeightsRoundToTheNearestHalf) {
  // The largest half, the largest integer that rounds to it, the next one, and minus infinity.
  EXPECT_EQ(
      pack<uint16_t>("[65504., 65519., 65520., 0xFF800000]", "4xf32", R"("global", storage = f16)"),
      (std::vector<uint16_t>{0x7BFF, 0x7BFF, 0x7C00, 0xFC00}));
}

} // namespace
} // namespace pumice

#include "vulkan/PipelineCache.h"

#include "support/ModuleBuilder.h"
#include "vulkan/Adapter.h"

namespace pumice::vulkan {
namespace {

TEST(PipelineCache, SharesWhatIsEqualForAsLongAsItIsHeld) {
  std::shared_ptr<Adapter> adapter = Adapter::share(0);
  auto getPipelines = [&](ModuleBuilder builder) {
    return adapter->getPipelineCache().getPipelines(builder.getPlan().kernels);
  };
  auto plain = getPipelines(makeChain(2));
  EXPECT_EQ(getPipelines(makeChain(2)), plain);

  // Kernels for array images have other code, but the same kinds of bindings.
  auto layered = getPipelines(makeChain(2, {.layers = 2}));
  EXPECT_NE(layered[0], plain[0]);
  EXPECT_EQ(&layered[0]->layout, &plain[0]->layout);
  EXPECT_NE(&layered[1]->layout, &plain[0]->layout);

  std::weak_ptr<const Pipeline> watched = plain[0];
  plain.clear();
  EXPECT_TRUE(watched.expired());
}

} // namespace
} // namespace pumice::vulkan

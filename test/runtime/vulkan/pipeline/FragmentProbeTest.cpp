#include "vulkan/pipeline/FragmentProbe.h"

#include <spirv-tools/libspirv.h>

namespace pumice::vulkan {
namespace {

// Only a GPU with the matrix shapes can run it. There, a wrong verdict fails the tests of products.
TEST(FragmentProbe, IsValidSpirv) {
  std::vector<uint32_t> words = assembleFragmentProbe();
  spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_1);
  spv_diagnostic diagnostic = nullptr;
  EXPECT_EQ(spvValidateBinary(context, words.data(), words.size(), &diagnostic), SPV_SUCCESS)
      << diagnostic->error;
  spvDiagnosticDestroy(diagnostic);
  spvContextDestroy(context);
}

} // namespace
} // namespace pumice::vulkan

#include "core/HostTensor.h"

#include "support/Testing.h"

#include <cmath>

namespace pumice {
namespace {

TEST(HostType, KnowsItsSizeAndName) {
  EXPECT_EQ((HostType{DataType::F16, {2, 3}}).getBytes(), 12U);
  EXPECT_EQ((HostType{DataType::I64, {}}).getBytes(), 8U);
  EXPECT_EQ((HostType{DataType::Bool, {0, 4}}).getBytes(), 0U);
  EXPECT_EQ((HostType{DataType::U8, {1, 3}}).str(), "uint8[1, 3]");
}

TEST(HostType, IsInvalidIfNegativeOrTooLarge) {
  EXPECT_TRUE((HostType{DataType::F32, {1 << 20, 0}}).isValid());
  EXPECT_FALSE((HostType{DataType::F32, {-1, -1}}).isValid());
  EXPECT_FALSE((HostType{DataType::F32, {1LL << 31, 1LL << 31}}).isValid());
}

TEST(RandomTensor, FloatsAreStandardNormalAndNeverZero) {
  Floats values = valuesOf(HostTensor::random({DataType::F32, {10000}}, 1));
  EXPECT_THAT(values, Each(testing::Truly([](float value) { return std::isnormal(value); })));
  EXPECT_NEAR(std::reduce(values.begin(), values.end()) / 10000, 0, 0.05);
  EXPECT_NEAR(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 10000, 1,
              0.1);
}

TEST(RandomTensor, HalvesAreTheSameFloatsTruncated) {
  Floats floats = valuesOf(HostTensor::random({DataType::F32, {100000}}, 2));
  auto halves = valuesOf<uint16_t>(HostTensor::random({DataType::F16, {100000}}, 2));
  for (size_t index = 0; index < floats.size(); ++index) {
    int bits = halves[index], exponent = bits >> 10 & 31;
    ASSERT_NE(exponent, 0);
    double value = std::ldexp(1024 + (bits & 1023), exponent - 25) * (bits >> 15 ? -1 : 1);
    ASSERT_NEAR(value / floats[index], 1, 1e-3);
  }
}

TEST(RandomTensor, IntegersAndBooleansAreZeroOrOne) {
  auto hasBoth = testing::AllOf(Each(testing::AnyOf(0, 1)), testing::IsSupersetOf({0, 1}));
  EXPECT_THAT(valuesOf<int64_t>(HostTensor::random({DataType::I64, {64}}, 3)), hasBoth);
  EXPECT_THAT(valuesOf<int8_t>(HostTensor::random({DataType::Bool, {64}}, 3)), hasBoth);
}

} // namespace
} // namespace pumice

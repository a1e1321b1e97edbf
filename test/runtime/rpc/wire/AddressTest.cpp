#include "rpc/wire/Address.h"

#include "support/Testing.h"

namespace pumice::rpc {
namespace {

TEST(Addresses, HaveATokenAPlaceAndTimes) {
  Address address = Address::parse("rpc://a@b?@[::1]:80?silence=0.5&timeout=1e3");
  EXPECT_EQ(address.token, "a@b?");
  EXPECT_THAT(address.place, testing::FieldsAre("::1", "80"));
  EXPECT_EQ(address.silence.count(), 0.5);
  EXPECT_EQ(address.timeout.count(), 1000);
  EXPECT_FALSE(address.isTransient);
  EXPECT_TRUE(Address::parse("rpc://a@host:1?transient&timeout=1").isTransient);
  EXPECT_EQ(address.getSpec(), "rpc://[::1]:80");
  EXPECT_TRUE(Address::parse("rpc://a@localabstract:name").place.isAbstract());
}

TEST(Addresses, NeedAHostAndAPort) {
  for (const char *text : {"", "host", "host:", ":1", "[]:1", "::1:80", "host:65536", "host:-1",
                           "host:1x", "host:1/", "localabstract:"})
    EXPECT_FALSE(Place::parse(text)) << text;
  EXPECT_TRUE(Place::parse("localabstract:" + std::string(106, 'a')));
  EXPECT_FALSE(Place::parse("localabstract:" + std::string(107, 'a')));
}

TEST(Addresses, TakeOnlyPositiveTimes) {
  for (const char *option :
       {"timeout", "timeout=", "timeout=0", "silence=-1", "silence=nan", "timeout=1s", "wait=1"})
    EXPECT_THAT([&] { Address::parse(concat("rpc://a@host:1?", option)); },
                fails(BadInput, "wrong option"))
        << option;
}

} // namespace
} // namespace pumice::rpc

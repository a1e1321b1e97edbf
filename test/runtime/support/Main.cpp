#include "support/Testing.h"

#include <cstdlib>

int main(int argc, char **argv) {
  setenv("PUMICE_VALIDATE", "1", /*replace=*/true);
  // A driver's threads do not survive a fork, so death tests must start the binary anew.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

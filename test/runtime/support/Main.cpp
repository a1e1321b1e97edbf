#include "support/Leaks.h"
#include "support/Testing.h"

#include <cstdlib>

int main(int argc, char **argv) {
  setenv("PUMICE_VALIDATE", "1", /*replace=*/true);
  // A driver's threads do not survive a fork, so death tests must start the binary anew.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleMock(&argc, argv);
  int status = RUN_ALL_TESTS();
  pumice::checkForLeaks();
  return status;
}

#include "support/Leaks.h"
#include "support/Testing.h"

#include <cstdlib>

int main(int argc, char **argv) {
  // ThreadSanitizer cannot see how the validation layer synchronizes its own threads.
  setenv("PUMICE_VALIDATE", __has_feature(thread_sanitizer) ? "0" : "1", /*replace=*/true);
  // A driver's threads do not survive a fork, so death tests must start the binary anew.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleMock(&argc, argv);
  int status = RUN_ALL_TESTS();
  pumice::checkForLeaks();
  return status;
}

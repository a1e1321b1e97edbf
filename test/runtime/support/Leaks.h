#ifndef PUMICE_TEST_SUPPORT_LEAKS_H
#define PUMICE_TEST_SUPPORT_LEAKS_H

#if __has_feature(address_sanitizer)
#include <sanitizer/lsan_interface.h>
#endif

namespace pumice {

/// Under AddressSanitizer, looks for leaks now instead of after exit. The runtime frees nothing on
/// the GPU once the process exits, so what is still in use would then look lost.
inline void checkForLeaks() {
#if __has_feature(address_sanitizer)
  __lsan_do_leak_check();
#endif
}

} // namespace pumice

#endif // PUMICE_TEST_SUPPORT_LEAKS_H

# The Android SDK has CMake 3.22, which can build the runtime. The Python bindings need 3.26.
cmake_minimum_required(VERSION 3.22...3.26)
project(Pumice LANGUAGES C CXX)

option(PUMICE_BUILD_COMPILER "Build the compiler, which needs MLIR" ON)
option(PUMICE_BUILD_PYTHON "Build the Python bindings" ${PUMICE_BUILD_COMPILER})
option(PUMICE_BUILD_TESTS "Build the tests" ON)

include(cmake/Toolchain.cmake)

add_subdirectory(runtime)
if(ANDROID)
  # What `pumice build-android` gives.
  install(TARGETS pumice-server pumice DESTINATION . COMPONENT android EXCLUDE_FROM_ALL)
  install(FILES runtime/c/pumice.h LICENSE NOTICE DESTINATION . COMPONENT android EXCLUDE_FROM_ALL)
endif()
if(PUMICE_BUILD_COMPILER)
  add_subdirectory(lib)
  if(PUMICE_BUILD_TESTS)
    add_subdirectory(test/compiler)
    add_subdirectory(test/lit)
  endif()
endif()
if(PUMICE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

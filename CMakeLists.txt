cmake_minimum_required(VERSION 3.26)
project(Pumice LANGUAGES C CXX)

option(PUMICE_BUILD_COMPILER "Build the compiler, which needs MLIR" ON)
option(PUMICE_BUILD_PYTHON "Build the Python bindings" ${PUMICE_BUILD_COMPILER})
option(PUMICE_BUILD_TESTS "Build the tests" ON)

include(cmake/Toolchain.cmake)

add_subdirectory(runtime)

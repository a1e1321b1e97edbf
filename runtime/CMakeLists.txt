# This folder also builds as a project of its own.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.22...3.26)
  project(PumiceRuntime LANGUAGES C CXX)
  include(../cmake/Toolchain.cmake)
endif()

find_package(Threads REQUIRED)
add_subdirectory(schema)
add_subdirectory(core)
add_subdirectory(vulkan)
add_subdirectory(rpc)
add_subdirectory(c)
add_subdirectory(cli)

find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
add_executable(pumice-run ../tools/pumice-run.cpp)
target_include_directories(pumice-run SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(pumice-run PRIVATE PumiceCli PumiceVulkan PumiceRemote)

add_executable(pumice-server ../tools/pumice-server.cpp)
target_include_directories(pumice-server SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(pumice-server PRIVATE PumiceServer PumiceVulkan)

if(PUMICE_BUILD_TESTS)
  add_subdirectory(../test/runtime ${CMAKE_BINARY_DIR}/test/runtime)
endif()

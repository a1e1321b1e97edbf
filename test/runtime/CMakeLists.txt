include(../../cmake/GoogleTest.cmake)
find_library(SPIRV_TOOLS_SHARED SPIRV-Tools-shared REQUIRED)

add_executable(pumice-runtime-tests
  support/Driver.cpp
  support/Kernels.cpp
  support/Main.cpp
  support/ModuleBuilder.cpp
  vulkan/ThreadsTest.cpp)
set(single_threaded_tests
  c/ApiTest.cpp
  cli/NpyTest.cpp
  cli/RunTest.cpp
  core/DeviceTest.cpp
  core/GuardTest.cpp
  core/HostTensorTest.cpp
  core/ModelTest.cpp
  core/ModuleTest.cpp
  core/PlanWalkTest.cpp
  core/VerifierTest.cpp
  rpc/AddressTest.cpp
  rpc/DigestTest.cpp
  rpc/ModuleCacheTest.cpp
  rpc/RemoteTest.cpp
  rpc/ServiceTest.cpp
  vulkan/ArenaPlannerTest.cpp
  vulkan/ArenaTest.cpp
  vulkan/BackendTest.cpp
  vulkan/BoundaryTest.cpp
  vulkan/DeviceSetupTest.cpp
  vulkan/DynamicTest.cpp
  vulkan/ExecutorTest.cpp
  vulkan/FaultTest.cpp
  vulkan/HazardsTest.cpp
  vulkan/InstanceTest.cpp
  vulkan/OccupancyTest.cpp
  vulkan/PipelineCacheTest.cpp
  vulkan/ProcessTest.cpp
  vulkan/SoakTest.cpp
  vulkan/StateTest.cpp
  vulkan/TensorTest.cpp
  vulkan/TimerTest.cpp
  vulkan/ValidationTest.cpp
  vulkan/WeightsTest.cpp)
if(NOT PUMICE_SANITIZE STREQUAL "thread")
  target_sources(pumice-runtime-tests PRIVATE ${single_threaded_tests})
  target_link_libraries(pumice-runtime-tests PRIVATE PumiceRemote PumiceServer)
endif()
target_include_directories(pumice-runtime-tests PRIVATE .)
target_link_libraries(pumice-runtime-tests PRIVATE
  PumiceC PumiceCli PumiceVulkan GTest::gmock ${SPIRV_TOOLS_SHARED})
target_precompile_headers(pumice-runtime-tests PRIVATE <support/Testing.h> <vulkan/Api.h>)

add_subdirectory(fuzz)

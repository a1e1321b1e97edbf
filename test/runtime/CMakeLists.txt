include(../../cmake/GoogleTest.cmake)
find_library(SPIRV_TOOLS_SHARED SPIRV-Tools-shared REQUIRED)

add_executable(pumice-runtime-tests
  support/Driver.cpp
  support/Kernels.cpp
  support/Main.cpp
  support/ModuleBuilder.cpp
  vulkan/ThreadsTest.cpp
  vulkan/execution/ControlTest.cpp)
set(single_threaded_tests
  c/ApiTest.cpp
  c/AppTest.cpp
  cli/NpyTest.cpp
  cli/RunTest.cpp
  core/HostTensorTest.cpp
  core/api/DeviceTest.cpp
  core/api/ModelTest.cpp
  core/module/ModuleTest.cpp
  core/module/VerifierTest.cpp
  core/plan/PlanSelectionTest.cpp
  core/plan/PlanWalkTest.cpp
  rpc/client/RemoteTest.cpp
  rpc/server/ModuleCacheTest.cpp
  rpc/server/ServiceTest.cpp
  rpc/wire/AddressTest.cpp
  rpc/wire/DigestTest.cpp
  vulkan/BackendTest.cpp
  vulkan/FaultTest.cpp
  vulkan/ProcessTest.cpp
  vulkan/SoakTest.cpp
  vulkan/device/CallGuardTest.cpp
  vulkan/device/DeviceSetupTest.cpp
  vulkan/device/InstanceTest.cpp
  vulkan/device/ValidationTest.cpp
  vulkan/execution/ArenaTest.cpp
  vulkan/execution/BindingTest.cpp
  vulkan/execution/DynamicTest.cpp
  vulkan/execution/ExecutorTest.cpp
  vulkan/execution/StateTest.cpp
  vulkan/execution/WeightsTest.cpp
  vulkan/memory/HardwareBufferTest.cpp
  vulkan/memory/ImportTest.cpp
  vulkan/memory/TensorTest.cpp
  vulkan/pipeline/FragmentProbeTest.cpp
  vulkan/pipeline/PipelineCacheTest.cpp
  vulkan/planning/AllocationTreeTest.cpp
  vulkan/planning/ArenaPlannerTest.cpp
  vulkan/planning/HazardsTest.cpp
  vulkan/timing/TimerTest.cpp)
if(NOT PUMICE_SANITIZE STREQUAL "thread")
  target_sources(pumice-runtime-tests PRIVATE ${single_threaded_tests})
  target_link_libraries(pumice-runtime-tests PRIVATE PumiceRemote PumiceServer)
  # A test stands in for Android's function, which the runtime looks up by its name.
  target_link_options(pumice-runtime-tests PRIVATE
    LINKER:--export-dynamic-symbol=AHardwareBuffer_describe)
endif()
target_include_directories(pumice-runtime-tests PRIVATE .)
target_link_libraries(pumice-runtime-tests PRIVATE
  PumiceC PumiceCli PumiceVulkan GTest::gmock ${SPIRV_TOOLS_SHARED})
target_precompile_headers(pumice-runtime-tests PRIVATE <support/Testing.h> <vulkan/Api.h>)

add_subdirectory(fuzz)

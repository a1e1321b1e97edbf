# The Vulkan back end. It needs only headers to build: the loader is opened at run time.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp REQUIRED)
find_path(VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)

add_library(PumiceVulkan OBJECT
  Backend.cpp
  device/Adapter.cpp
  device/CallGuard.cpp
  device/Context.cpp
  device/DeviceFacts.cpp
  device/DeviceSetup.cpp
  device/DriverCall.cpp
  device/Fence.cpp
  device/Instance.cpp
  device/Job.cpp
  device/Loader.cpp
  device/Validation.cpp
  execution/Arena.cpp
  execution/Batch.cpp
  execution/CountedLoop.cpp
  execution/Executor.cpp
  execution/Flags.cpp
  execution/PlanRunner.cpp
  execution/PortStaging.cpp
  execution/Program.cpp
  execution/Replay.cpp
  execution/SharedArena.cpp
  execution/Sizes.cpp
  execution/State.cpp
  execution/Weights.cpp
  memory/Allocator.cpp
  memory/Barriers.cpp
  memory/Buffer.cpp
  memory/Copies.cpp
  memory/HardwareBuffer.cpp
  memory/Image.cpp
  memory/Import.cpp
  memory/Memory.cpp
  memory/Storage.cpp
  memory/SyncFiles.cpp
  memory/Uploader.cpp
  memory/Vma.cpp
  pipeline/FragmentProbe.cpp
  pipeline/PipelineCache.cpp
  pipeline/PipelineFile.cpp
  pipeline/Statistics.cpp
  planning/AllocationTree.cpp
  planning/ArenaPlanner.cpp
  planning/Hazards.cpp
  planning/Lifetimes.cpp
  planning/RangeSet.cpp
  planning/Segments.cpp
  timing/QueueTimer.cpp
  timing/SectionTimer.cpp)
target_include_directories(PumiceVulkan SYSTEM PUBLIC ${VULKAN_INCLUDE_DIR} ${VMA_INCLUDE_DIR})
target_link_libraries(PumiceVulkan PUBLIC PumiceCore ${CMAKE_DL_LIBS})
target_precompile_headers(PumiceVulkan PRIVATE <vulkan/Api.h>)
# Allocations are rare, so the allocator is optimized for size.
set_source_files_properties(memory/Vma.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

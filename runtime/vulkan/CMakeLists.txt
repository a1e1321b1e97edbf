# The Vulkan back end. It needs only headers to build: the loader is opened at run time.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp REQUIRED)
find_path(VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)

add_library(PumiceVulkan OBJECT
  Adapter.cpp
  Allocator.cpp
  Arena.cpp
  ArenaPlanner.cpp
  Backend.cpp
  Barriers.cpp
  Batch.cpp
  Boundary.cpp
  Buffer.cpp
  Context.cpp
  Copies.cpp
  DeviceFacts.cpp
  DeviceSetup.cpp
  DriverCall.cpp
  Executor.cpp
  Fence.cpp
  Flags.cpp
  Hazards.cpp
  Image.cpp
  Instance.cpp
  Interval.cpp
  Loader.cpp
  Memory.cpp
  Occupancy.cpp
  PipelineCache.cpp
  PipelineFile.cpp
  PortStaging.cpp
  Program.cpp
  RangeSet.cpp
  Replay.cpp
  SectionTimer.cpp
  Segments.cpp
  Sizes.cpp
  State.cpp
  Statistics.cpp
  Storage.cpp
  Uploader.cpp
  Validation.cpp
  Vma.cpp
  Weights.cpp)
target_include_directories(PumiceVulkan SYSTEM PUBLIC ${VULKAN_INCLUDE_DIR} ${VMA_INCLUDE_DIR})
target_link_libraries(PumiceVulkan PUBLIC PumiceCore ${CMAKE_DL_LIBS})
target_precompile_headers(PumiceVulkan PRIVATE <vulkan/Api.h>)
set_source_files_properties(Vma.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

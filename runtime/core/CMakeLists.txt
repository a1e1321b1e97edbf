# What all back ends share. A back end is an OBJECT library that enters itself in Registry.h.
add_library(PumiceCore STATIC
  ByteSource.cpp
  CacheFolder.cpp
  File.cpp
  FileSnapshot.cpp
  HostTensor.cpp
  InterruptibleMutex.cpp
  Process.cpp
  Scope.cpp
  api/Device.cpp
  api/Feeds.cpp
  api/HostResources.cpp
  api/Interop.cpp
  api/LocalModel.cpp
  api/Model.cpp
  api/ModelState.cpp
  api/Registry.cpp
  api/Statistics.cpp
  api/Tensor.cpp
  module/Format1.cpp
  module/Module.cpp
  module/StepVerifier.cpp
  module/UnknownValues.cpp
  module/Verifier.cpp
  plan/Plan.cpp
  plan/PlanSelection.cpp
  plan/PlanValues.cpp
  plan/PlanWalk.cpp
  plan/PortAxes.cpp
  plan/RandomKeys.cpp
  plan/ShapeInference.cpp
  plan/States.cpp)
target_link_libraries(PumiceCore PUBLIC PumiceSchema Threads::Threads)

# These run once for each module or device, or only to word an error. Optimizing them for size keeps
# libpumice.so under 1.8 MB.
file(GLOB cold_sources module/*.cpp)
set_source_files_properties(${cold_sources} api/Device.cpp api/Interop.cpp api/ModelState.cpp
  api/Statistics.cpp plan/PlanSelection.cpp plan/PortAxes.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

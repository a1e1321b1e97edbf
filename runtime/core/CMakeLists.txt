# What all back ends share. A back end is an OBJECT library that enters itself in Registry.h.
add_library(PumiceCore STATIC
  ByteSource.cpp
  CacheFolder.cpp
  Device.cpp
  Feeds.cpp
  File.cpp
  FileSnapshot.cpp
  Forecast.cpp
  Guard.cpp
  HostResources.cpp
  HostTensor.cpp
  LocalModel.cpp
  Model.cpp
  Module.cpp
  Plan.cpp
  PlanValues.cpp
  PlanWalk.cpp
  PortAxes.cpp
  Process.cpp
  Registry.cpp
  Scope.cpp
  Statistics.cpp
  StepVerifier.cpp
  Tensor.cpp
  Turn.cpp
  Verifier.cpp)
target_link_libraries(PumiceCore PUBLIC PumiceSchema Threads::Threads)

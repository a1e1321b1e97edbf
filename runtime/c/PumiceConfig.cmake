include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/PumiceTargets.cmake)

# Nothing refers to a back end, so a linker would drop it from a plain archive.
if(NOT TARGET Pumice::vulkan)
  add_library(Pumice::vulkan INTERFACE IMPORTED)
  target_link_libraries(Pumice::vulkan INTERFACE
    "$<LINK_LIBRARY:WHOLE_ARCHIVE,Pumice::pumice-vulkan>")
endif()

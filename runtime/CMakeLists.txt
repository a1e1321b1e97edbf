add_subdirectory(schema)
add_subdirectory(core)
add_subdirectory(vulkan)

if(PUMICE_BUILD_TESTS)
  add_subdirectory(../test/runtime ${CMAKE_BINARY_DIR}/test/runtime)
endif()

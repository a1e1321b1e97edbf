# The C API, and the libraries that an application finds with find_package(Pumice).
include(CheckCXXSourceCompiles)
include(CMakePackageConfigHelpers)
include(CMakePushCheckState)
include(GNUInstallDirs)

set(version 0.1.0)

add_library(PumiceC OBJECT Api.cpp Conversions.cpp Sharing.cpp)
target_compile_definitions(PumiceC PRIVATE PUMICE_VERSION="${version}")
target_link_libraries(PumiceC PUBLIC PumiceCore)

add_library(pumice SHARED)
target_link_libraries(pumice PRIVATE PumiceC PumiceVulkan)
target_link_options(pumice PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
# Folding functions that have the same code makes it 3% smaller. GNU ld cannot do that. LLD warns
# about a stripped C++ library, and the NDK makes warnings fatal, so the probe links that library.
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_LINK_OPTIONS -static-libstdc++ LINKER:--icf=safe)
check_cxx_source_compiles([[
  #include <stdexcept>
  int main(int, char **arguments) { throw std::runtime_error(arguments[0]); }
]] PUMICE_LINKER_FOLDS_CODE)
cmake_pop_check_state()
if(PUMICE_LINKER_FOLDS_CODE)
  target_link_options(pumice PRIVATE LINKER:--icf=safe)
endif()

add_library(pumice-core STATIC $<TARGET_OBJECTS:PumiceC> $<TARGET_OBJECTS:PumiceCore>)
target_link_libraries(pumice-core INTERFACE Threads::Threads)
set_target_properties(pumice-core PROPERTIES EXPORT_NAME core)

add_library(pumice-vulkan STATIC $<TARGET_OBJECTS:PumiceVulkan>)
target_link_libraries(pumice-vulkan INTERFACE pumice-core ${CMAKE_DL_LIBS})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Pumice)
write_basic_package_version_file(PumiceConfigVersion.cmake
  VERSION ${version} COMPATIBILITY AnyNewerVersion)
install(TARGETS pumice pumice-core pumice-vulkan EXPORT PumiceTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES pumice.h TYPE INCLUDE)
install(EXPORT PumiceTargets NAMESPACE Pumice:: DESTINATION ${package})
install(FILES PumiceConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/PumiceConfigVersion.cmake
  DESTINATION ${package})

include(${PROJECT_SOURCE_DIR}/cmake/MLIR.cmake)
find_library(SPIRV_TOOLS SPIRV-Tools-shared REQUIRED)
find_library(FLATBUFFERS_ARCHIVE libflatbuffers.a REQUIRED)

# TableGen makes the enum of scalar functions from the names in their table.
set(table ${PROJECT_SOURCE_DIR}/include/pumice/Graph/IR/Functions.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(STRINGS ${table} names REGEX "^FUNCTION")
list(TRANSFORM names REPLACE "^FUNCTION\\(([^,]+), ([^,]+),.*" [=[["\1", "\2"]]=])
list(JOIN names ", " names)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/pumice/Graph/IR/FunctionNames.td
     CONTENT "defvar tabulated = [${names}];\n")

pumice_dialect(Graph Graph/IR Dialect Ops Attrs Enums Interfaces AttrInterfaces)
pumice_dialect(Kernel Kernel Dialect Ops Attrs Types)
pumice_dialect(Schedule Schedule Dialect Attrs)
pumice_dialect(SortScan SortScan Dialect Ops)

# Each profile is a JSON file, which Target.cpp holds as text.
file(GLOB profiles CONFIGURE_DEPENDS Target/profiles/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles})
foreach(profile IN LISTS profiles)
  cmake_path(GET profile STEM name)
  file(READ ${profile} json)
  string(APPEND entries "{\"${name}\", R\"json(${json})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/pumice/Target/Profiles.inc CONTENT "${entries}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(PumiceCompiler OBJECT ${sources} ${PUMICE_GENERATED})
target_include_directories(PumiceCompiler PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_include_directories(PumiceCompiler SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/include)
# Nearly every file includes the graph dialect, and parsing it would take half of their time.
target_precompile_headers(PumiceCompiler PRIVATE <pumice/Support/MLIR.h> <pumice/Graph/IR/Layout.h>)
target_link_libraries(PumiceCompiler PUBLIC PumiceCore PumiceMLIR ${SPIRV_TOOLS} ${FLATBUFFERS_ARCHIVE})

# An executable that links the compiler, and shares its precompiled header.
function(pumice_compiler_executable name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE PumiceCompiler)
  target_precompile_headers(${name} REUSE_FROM PumiceCompiler)
  # A precompiled header only loads with the flags that it was built with.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF COMPILE_OPTIONS "$<TARGET_PROPERTY:PumiceCompiler,COMPILE_OPTIONS>;-fPIC")
endfunction()

pumice_compiler_executable(pumice-opt ${PROJECT_SOURCE_DIR}/tools/pumice-opt.cpp)

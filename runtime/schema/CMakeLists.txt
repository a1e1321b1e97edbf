# The module format and the target description: all that the compiler and the runtime share.
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(headers Module_generated.h Target_generated.h Target_bfbs_generated.h)
add_custom_command(
  OUTPUT ${headers}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api --gen-compare
          --cpp-field-case-style lower --bfbs-gen-embed -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Module.fbs ${CMAKE_CURRENT_SOURCE_DIR}/Target.fbs
  DEPENDS Module.fbs Target.fbs)

add_library(PumiceSchema INTERFACE ${headers})
target_include_directories(PumiceSchema INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_include_directories(PumiceSchema SYSTEM INTERFACE
  ${CMAKE_CURRENT_BINARY_DIR}/.. ${FLATBUFFERS_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

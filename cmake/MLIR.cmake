# Finds MLIR, and defines PumiceMLIR, which links its static archives. MLIR's own CMake targets
# would pull in the shared libLLVM, which is larger than our whole wheel may be.

find_path(MLIR_INCLUDE_DIR mlir/IR/Builders.h REQUIRED)
find_program(MLIR_TABLEGEN mlir-tblgen REQUIRED)
find_library(MLIR_IR_ARCHIVE libMLIRIR.a REQUIRED)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)

cmake_path(GET MLIR_IR_ARCHIVE PARENT_PATH archive_dir)
file(GLOB archives ${archive_dir}/libMLIR*.a ${archive_dir}/libLLVM*.a)

add_library(PumiceMLIR INTERFACE)
target_include_directories(PumiceMLIR SYSTEM INTERFACE ${MLIR_INCLUDE_DIR})
target_link_libraries(PumiceMLIR INTERFACE
  -Wl,--start-group ${archives} -Wl,--end-group ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE})

# Generates include/pumice/<path>/<name><part>.{h,cpp}.inc for each part: Dialect, Ops, Attrs,
# Types, Enums, Interfaces or AttrInterfaces. Appends them to PUMICE_GENERATED. They come from
# <name>Ops.td, unless other dialects include the part, which then has a <name><part>.td.
function(pumice_dialect name path)
  string(REGEX REPLACE "(.)([A-Z])" "\\1_\\2" dialect ${name})
  string(TOLOWER ${dialect} dialect)
  set(Dialect --gen-dialect-@ --dialect=${dialect})
  set(Ops --gen-op-@)
  set(Attrs --gen-attrdef-@ --attrdefs-dialect=${dialect})
  set(Types --gen-typedef-@ --typedefs-dialect=${dialect})
  set(Enums --gen-enum-@)
  set(Interfaces --gen-op-interface-@)
  set(AttrInterfaces --gen-attr-interface-@)

  set(folder ${PROJECT_BINARY_DIR}/include/pumice/${path})
  file(MAKE_DIRECTORY ${folder})
  set(kinds decls defs)
  set(extensions h cpp)
  foreach(part IN LISTS ARGN)
    set(source ${PROJECT_SOURCE_DIR}/include/pumice/${path}/${name}${part}.td)
    if(NOT EXISTS ${source})
      set(source ${PROJECT_SOURCE_DIR}/include/pumice/${path}/${name}Ops.td)
    endif()
    foreach(kind extension IN ZIP_LISTS kinds extensions)
      string(REPLACE @ ${kind} flags "${${part}}")
      set(output ${folder}/${name}${part}.${extension}.inc)
      add_custom_command(OUTPUT ${output} DEPFILE ${output}.d
        COMMAND ${MLIR_TABLEGEN} ${flags} -I ${MLIR_INCLUDE_DIR} -I ${PROJECT_SOURCE_DIR}/include
                -I ${PROJECT_BINARY_DIR}/include --write-if-changed -d ${output}.d -o ${output} ${source}
        DEPENDS ${source})
      list(APPEND PUMICE_GENERATED ${output})
    endforeach()
  endforeach()
  set(PUMICE_GENERATED ${PUMICE_GENERATED} PARENT_SCOPE)
endfunction()

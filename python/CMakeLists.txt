# The extension pumice._native. In a build tree, python/ is an importable package: the extension
# lies among links to the sources.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

if(SKBUILD)
  # Debian's pyconfig.h includes the real one through /usr/include, which conda's clang leaves out.
  add_compile_options(-idirafter${Python_INCLUDE_DIRS}/..)
endif()

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NOSTRIP
  bindings/Compiler.cpp
  bindings/Extension.cpp
  bindings/Module.cpp
  bindings/Process.cpp
  bindings/Runtime.cpp
  bindings/TakeGil.c
  bindings/Tuning.cpp)
target_link_libraries(_native PRIVATE PumiceCompiler PumiceCore PumiceVulkan PumiceRemote)
target_link_options(_native PRIVATE LINKER:--wrap=__cxa_atexit
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bindings/Exports.map)
set_target_properties(_native PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/pumice)

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  pumice/*.py pumice/_reports/page.* pumice/_mesa/unpack-debian)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
       SYMBOLIC)
endforeach()

# torch.compile finds its back ends among the entry points of installed packages.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml backend REGEX "^pumice = .*torch")
string(REPLACE "\"" "" backend ${backend})
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/pumice.dist-info)
file(WRITE ${metadata}/METADATA "Name: pumice\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\n${backend}\n")

# What `pumice build-android` compiles.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS ${root}/runtime/*)
list(APPEND runtime_sources ${root}/tools/pumice-run.cpp ${root}/tools/pumice-server.cpp
  ${root}/CMakeLists.txt ${root}/CMakePresets.json ${root}/cmake/Toolchain.cmake
  ${root}/LICENSE ${root}/NOTICE)
set(headers ${ASIO_INCLUDE_DIR}/asio.hpp ${ASIO_INCLUDE_DIR}/asio ${CLI11_INCLUDE_DIR}/CLI
  ${FLATBUFFERS_INCLUDE_DIR}/flatbuffers ${VMA_INCLUDE_DIR}/vk_mem_alloc.h
  ${VULKAN_INCLUDE_DIR}/vulkan ${VULKAN_INCLUDE_DIR}/vk_video ${XXHASH_INCLUDE_DIR}/xxhash.h)
set(archive ${CMAKE_CURRENT_BINARY_DIR}/pumice/_android/runtime.zip)
add_custom_command(OUTPUT ${archive}
  COMMAND Python::Interpreter ${root}/cmake/pack_runtime.py ${archive}
          --build ${PROJECT_BINARY_DIR} --sources ${runtime_sources} --headers ${headers}
  # Building the server generates the schemas' headers.
  DEPENDS pumice-server ${root}/cmake/pack_runtime.py ${runtime_sources}
  VERBATIM)
add_custom_target(runtime-archive ALL DEPENDS ${archive})

if(SKBUILD)
  install(FILES ${archive} DESTINATION pumice/_android COMPONENT wheel)
  install(TARGETS _native DESTINATION pumice COMPONENT wheel)
  foreach(tool pumice-run pumice-server)
    install(TARGETS ${tool} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
    # The toolchain points every binary at its own libraries, and these need none of them.
    install(CODE "file(RPATH_REMOVE FILE \"${SKBUILD_SCRIPTS_DIR}/${tool}\")" COMPONENT wheel)
  endforeach()
else()
  # The extension's types, for mypy.
  nanobind_add_stub(_native_stub MODULE _native OUTPUT pumice/_native.pyi
    PYTHON_PATH $<TARGET_FILE_DIR:_native> DEPENDS _native)
endif()

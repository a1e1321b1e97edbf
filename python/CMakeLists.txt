# The extension pumice._native. In a build tree, python/ is an importable package: the extension
# lies among links to the sources.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NOSTRIP
  bindings/Compiler.cpp
  bindings/Extension.cpp
  bindings/Module.cpp
  bindings/Remote.cpp
  bindings/Runtime.cpp)
target_link_libraries(_native PRIVATE PumiceCompiler PumiceCore PumiceVulkan PumiceRemote)
target_link_options(_native PRIVATE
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
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml backend REGEX "^pumice = .*_torch")
string(REPLACE "\"" "" backend ${backend})
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/pumice.dist-info)
file(WRITE ${metadata}/METADATA "Name: pumice\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\n${backend}\n")

if(SKBUILD)
  install(TARGETS _native DESTINATION pumice COMPONENT wheel)
  foreach(tool pumice-run pumice-server)
    install(TARGETS ${tool} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
    # The toolchain points every binary at its own libraries, and these need none of them.
    install(CODE "file(RPATH_REMOVE FILE \"${SKBUILD_SCRIPTS_DIR}/${tool}\")" COMPONENT wheel)
  endforeach()
endif()

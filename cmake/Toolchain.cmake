# Settings for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
# Binaries carry their own C++ library, so that they run outside the build environment.
add_link_options(-static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--exclude-libs,ALL)

if(CMAKE_CROSSCOMPILING)
  # The runtime's dependencies are header-only, so a cross build can use the host's copies.
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE NEVER)
endif()
if(ANDROID)
  # Devices since Android 15 may have pages of 16 KB.
  add_link_options(LINKER:-z,max-page-size=16384)
endif()

set(PUMICE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
if(PUMICE_SANITIZE)
  add_compile_options(-fsanitize=${PUMICE_SANITIZE} -fno-sanitize-recover=all -gline-tables-only)
  add_link_options(-fsanitize=${PUMICE_SANITIZE})
endif()

# Takes an NDK's settings, and builds with clang 18 and libc++ 18 as NDK r27 does, but for glibc.
include(${CMAKE_CURRENT_LIST_DIR}/../../../../../cmake/Aarch64Linux.cmake)

# This clang takes the headers of the libc++ beside it. Debian has no libc++ 18 to link, so the
# archive is the system's version 19, which has the same ABI.
set(CMAKE_C_COMPILER $ENV{PUMICE_NDK_ENV}/bin/clang-18)
set(CMAKE_CXX_COMPILER ${CMAKE_C_COMPILER})
string(APPEND CMAKE_CXX_FLAGS_INIT " --driver-mode=g++")

set(ANDROID TRUE)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ANDROID_ABI ANDROID_PLATFORM ANDROID_STL)
set(request "${ANDROID_ABI} ${ANDROID_PLATFORM} ${ANDROID_STL}")
if(NOT request STREQUAL "arm64-v8a android-28 c++_static")
  message(FATAL_ERROR "The stand-in cannot build for ${request}")
endif()

# Like NDK r27, it finds no header of the host's, links strictly, and assumes pages of 4 KB.
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
foreach(kind EXE SHARED)
  string(APPEND CMAKE_${kind}_LINKER_FLAGS_INIT
    " -Wl,--fatal-warnings,--no-undefined,--no-undefined-version,-z,max-page-size=4096")
endforeach()

# An NDK has jni.h among its system headers.
string(APPEND CMAKE_C_FLAGS_INIT
  " -idirafter $ENV{JAVA_HOME}/include -idirafter $ENV{JAVA_HOME}/include/linux")

# As in the default preset.
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
string(APPEND CMAKE_CXX_FLAGS_INIT " -Xclang -fno-pch-timestamp -Xclang -fmodules-embed-all-files")

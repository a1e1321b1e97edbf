# The native half of the Java binding. It is a project of its own, because only it needs jni.h.
cmake_minimum_required(VERSION 3.22...3.26)
project(PumiceJni LANGUAGES C)

set(RUNTIME_LIBRARY "" CACHE FILEPATH "The libpumice.so to link")
if(NOT EXISTS "${RUNTIME_LIBRARY}")
  message(FATAL_ERROR "Set RUNTIME_LIBRARY to the path of libpumice.so")
endif()

add_library(pumice_jni SHARED Native.c)
set_target_properties(pumice_jni PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_options(pumice_jni PRIVATE -Wall -Wextra -Wno-unused-parameter)
target_include_directories(pumice_jni PRIVATE ../c)
target_link_libraries(pumice_jni PRIVATE ${RUNTIME_LIBRARY} ${CMAKE_DL_LIBS})

if(ANDROID)
  # Devices since Android 15 may have pages of 16 KB.
  target_link_options(pumice_jni PRIVATE LINKER:-z,max-page-size=16384)
else()
  target_include_directories(pumice_jni SYSTEM PRIVATE
    $ENV{JAVA_HOME}/include $ENV{JAVA_HOME}/include/linux)
endif()

install(TARGETS pumice_jni LIBRARY DESTINATION .)

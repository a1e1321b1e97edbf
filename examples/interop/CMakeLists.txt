cmake_minimum_required(VERSION 3.22...3.26)
project(Interop LANGUAGES C)
find_package(Pumice 0.1 REQUIRED)
find_package(Vulkan REQUIRED)

add_executable(interop interop.c)
target_link_libraries(interop PRIVATE Pumice::pumice Vulkan::Vulkan)

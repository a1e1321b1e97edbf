# Builds an application against the installed runtime. Linking the static libraries needs C++.
cmake_minimum_required(VERSION 3.22...3.26)
project(Embed LANGUAGES C CXX)
find_package(Pumice 0.1 REQUIRED)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE Pumice::pumice)

add_executable(embed-static embed.c)
target_link_libraries(embed-static PRIVATE Pumice::core Pumice::vulkan)

add_executable(embed-without-vulkan embed.c)
target_link_libraries(embed-without-vulkan PRIVATE Pumice::core)

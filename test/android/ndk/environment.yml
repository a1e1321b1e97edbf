# The compiler and the C++ headers of NDK r27, the oldest that Pumice supports.
channels:
  - conda-forge
dependencies:
  - clang-18
  - libcxx=18
  - libcxx-devel=18

# The linters. They live apart from environment.yml because clang-tidy 22, which is much quicker on
# MLIR code than 21, does not install beside MLIR 21.
channels:
  - conda-forge
dependencies:
  - clang-22  # clang-tidy reads its built-in headers.
  - clang-format=22
  - clang-tools=22
  - ruff=0.16
  - shellcheck

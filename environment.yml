# Everything that builds, tests and benchmarks Pumice. ./dev installs it in the user's cache.
channels:
  - conda-forge
dependencies:
  # Toolchain
  - clangxx=21
  - lld=21
  - ccache
  - cmake
  - ninja
  # Compiler
  - mlir=21
  - llvmdev=21
  - spirv-headers
  - spirv-tools
  - zlib
  - zstd-static
  # Runtime
  - asio
  - cli11
  - flatbuffers
  - libvulkan-headers
  - libvulkan-loader
  - vulkan-memory-allocator
  - xxhash
  # Python package
  - python=3.12
  - auditwheel
  - mypy
  - nanobind=2
  - numpy
  - onnx=1.21 # The lists of its node tests are for this release.
  - patchelf
  - pip
  - rich
  - scikit-build-core
  - typer
  # Tests
  - gtest
  - hypothesis
  - lit
  - llvm-tools=21
  - mesa-lavapipe
  - onnxruntime
  - pytest
  - pytest-xdist
  - python-xxhash
  - vulkan-validation-layers
  # Models for tests, the demo and benchmarks
  - huggingface_hub
  - onnxscript
  - pillow
  - pytorch=*=cpu*
  - scikit-image
  - timm
  - torchvision=*=cpu*
  - transformers

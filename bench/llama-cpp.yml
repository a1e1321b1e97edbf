# The peer of decode.py. conda-forge's build for the CPU has the Vulkan back end too.
channels:
  - conda-forge
dependencies:
  - llama.cpp=9222=cpu*

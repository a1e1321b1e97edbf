# A user's Python, with nothing of the toolchain beside it.
channels:
  - conda-forge
dependencies:
  - python=3.11

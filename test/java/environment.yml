# For the tests of the Java binding.
channels:
  - conda-forge
dependencies:
  - kotlin=2.3
  - openjdk=25

# Prepares the including folder for GoogleTest executables.
find_package(GTest CONFIG REQUIRED)

# GoogleTest is a shared library, and streams cannot pass between two copies of the C++ library.
# A sanitizer's archive must export its functions to the shared libraries.
get_directory_property(link_options LINK_OPTIONS)
list(FILTER link_options EXCLUDE REGEX "^-static-|--exclude-libs")
set_directory_properties(PROPERTIES LINK_OPTIONS "${link_options}")

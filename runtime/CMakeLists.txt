add_subdirectory(schema)
add_subdirectory(core)

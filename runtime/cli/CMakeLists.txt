# What pumice-run does, apart from parsing its arguments.
add_library(PumiceCli STATIC Npy.cpp Run.cpp)
target_link_libraries(PumiceCli PUBLIC PumiceCore)

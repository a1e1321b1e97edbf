include(${PROJECT_SOURCE_DIR}/cmake/GoogleTest.cmake)

pumice_compiler_executable(pumice-compiler-tests IndexTest.cpp LayoutTest.cpp StructuralHashTest.cpp
  WorkaroundsTest.cpp)
target_link_libraries(pumice-compiler-tests PRIVATE GTest::gtest_main)

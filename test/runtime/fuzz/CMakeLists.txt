# libFuzzer targets for what reads bytes from outside. `./dev fuzz` builds and runs them.
set(runtime ${CMAKE_CURRENT_SOURCE_DIR}/../../../runtime)
set(seed_folder ${CMAKE_CURRENT_BINARY_DIR}/seeds)

# The seeds are FlatBuffers, which are kept as JSON.
function(add_seeds fuzzer schema root)
  foreach(name IN LISTS ARGN)
    set(json ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name}.json)
    add_custom_command(OUTPUT ${seed_folder}/${fuzzer}/${name}.bin
      COMMAND ${FLATC} --binary --force-defaults --root-type ${root} -I ${runtime}/schema
              -o ${seed_folder}/${fuzzer} ${runtime}/${schema} ${json}
      DEPENDS ${json} ${runtime}/${schema})
    target_sources(PumiceFuzz PRIVATE ${seed_folder}/${fuzzer}/${name}.bin)
  endforeach()
endfunction()

add_library(PumiceFuzz STATIC Readers.cpp)
target_include_directories(PumiceFuzz PUBLIC ..)
target_link_libraries(PumiceFuzz PUBLIC PumiceWire)
add_seeds(module schema/Module.fbs pumice.schema.Module format-1 module)
add_seeds(rpc rpc/wire/Wire.fbs pumice.wire.Request create-tensor measure run)
add_seeds(rpc rpc/wire/Wire.fbs pumice.wire.Reply benchmark opened outputs profile statistics)

function(add_fuzzer name reader)
  add_executable(pumice-fuzz-${name} Main.cpp)
  target_compile_definitions(pumice-fuzz-${name} PRIVATE PUMICE_READER=${reader})
  target_link_libraries(pumice-fuzz-${name} PRIVATE PumiceFuzz -fsanitize=fuzzer)
endfunction()

if(PUMICE_SANITIZE MATCHES fuzzer)
  add_fuzzer(module readModule)
  add_fuzzer(rpc readMessage)
elseif(NOT PUMICE_SANITIZE STREQUAL "thread")
  add_library(PumiceFuzzTests OBJECT SeedsTest.cpp)
  target_compile_definitions(PumiceFuzzTests PRIVATE PUMICE_SEEDS="${seed_folder}")
  target_link_libraries(PumiceFuzzTests PRIVATE PumiceFuzz GTest::gtest)
  target_link_libraries(pumice-runtime-tests PRIVATE PumiceFuzzTests)
endif()

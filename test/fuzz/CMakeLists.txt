# libFuzzer targets, one for each parser. tools/fuzz builds and runs them, with a static library
# whose internals they can call.
option(XTAPE_FUZZ "Build the fuzz targets, which need clang" OFF)
if(NOT XTAPE_FUZZ)
  return()
endif()

add_executable(write_seeds write_seeds.cpp)
xtape_target_defaults(write_seeds)
target_compile_options(write_seeds PRIVATE -O0)

add_custom_target(fuzzers DEPENDS write_seeds)
foreach(parser numpy safetensors idx csv matrix_market sparse_npz binary_graph text_graph)
  add_executable(fuzz_${parser} ${parser}.cpp)
  xtape_target_defaults(fuzz_${parser})
  target_include_directories(fuzz_${parser} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(fuzz_${parser} PRIVATE xtape::xtape protozero::protozero)
  target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${parser})
endforeach()

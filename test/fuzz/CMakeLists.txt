# libFuzzer targets, one for each parser. tools/fuzz builds and runs them.
option(XTAPE_FUZZ "Build the fuzz targets, which need clang" OFF)
if(NOT XTAPE_FUZZ)
  return()
endif()

# Only the parsers and the core beneath them are built. The core's references to kernels and the
# tape stay unresolved: no parser reaches them, and one that did would crash.
set(lib ${PROJECT_SOURCE_DIR}/lib)
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${lib}/io/*.cpp ${lib}/graph/format/*.cpp)
list(APPEND parsers ${lib}/graph/inlining.cpp ${lib}/graph/linked_graph.cpp)
set(core check observed parallel pool shape storage)
list(TRANSFORM core REPLACE "(.+)" "${lib}/core/\\1.cpp")
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

add_library(xtape_parsers STATIC ${parsers} ${core})
xtape_target_defaults(xtape_parsers)
target_include_directories(xtape_parsers PUBLIC ${PROJECT_SOURCE_DIR}/include ${lib})
target_compile_definitions(xtape_parsers PUBLIC _GLIBCXX_ASSERTIONS)
target_compile_options(xtape_parsers PUBLIC -O1 -UNDEBUG -gline-tables-only -ffunction-sections
                       -fsanitize=fuzzer-no-link ${sanitizers})
target_link_options(xtape_parsers PUBLIC -fsanitize=fuzzer ${sanitizers} -no-pie
                    LINKER:--unresolved-symbols=ignore-in-object-files)
target_link_libraries(xtape_parsers PUBLIC nlohmann_json::nlohmann_json protozero::protozero
                      ${xtape_zip})

add_executable(write_seeds write_seeds.cpp)
xtape_target_defaults(write_seeds)
target_compile_options(write_seeds PRIVATE -O0)

add_custom_target(fuzzers DEPENDS write_seeds)
foreach(parser numpy safetensors idx csv matrix_market sparse_npz binary_graph text_graph)
  add_executable(fuzz_${parser} ${parser}.cpp)
  xtape_target_defaults(fuzz_${parser})
  target_link_libraries(fuzz_${parser} PRIVATE xtape_parsers)
  add_dependencies(fuzzers fuzz_${parser})
endforeach()

# What the tests and benchmarks need beyond the library's own dependencies.
find_package(Catch2 QUIET NO_MODULE)
if(NOT Catch2_FOUND)
  set(Catch2_VERSION 2.13.10)
  xtape_require_headers(Catch2 Catch2::Catch2 catch2/catch.hpp single_include
                        https://github.com/catchorg/Catch2.git v${Catch2_VERSION})
endif()

xtape_require_headers(dlpack dlpack::dlpack dlpack/dlpack.h include
                      https://github.com/dmlc/dlpack.git v0.8)

find_package(benchmark QUIET NO_MODULE)
if(NOT benchmark_FOUND AND NOT CMAKE_CROSSCOMPILING)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  FetchContent_Declare(benchmark GIT_REPOSITORY https://github.com/google/benchmark.git
                       GIT_TAG v1.9.1 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(benchmark)
endif()

cmake_minimum_required(VERSION 3.21)
project(xtape VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Eager SIMD tensors with a gradient tape")

# Inside another project, nothing here may set a cache entry that the parent reads.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_SHARED_LIBS "Build a shared library" ON)
  option(BUILD_TESTING "Build the tests, examples and benchmarks" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
  endif()
elseif(NOT DEFINED BUILD_SHARED_LIBS)
  set(BUILD_SHARED_LIBS ON)
endif()
option(XTAPE_AVX512 "Compile AVX-512 kernels too" ON)
option(XTAPE_USE_BLAS "Send large products and eig to BLAS and LAPACK" OFF)
option(XTAPE_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(XTAPE_WERROR "Treat warnings as errors" OFF)
set(XTAPE_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(XTAPE_SANITIZERS)
  add_compile_options(-fsanitize=${XTAPE_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${XTAPE_SANITIZERS})
endif()

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
add_subdirectory(lib)

if(XTAPE_INSTALL)
  include(cmake/Install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND XTAPE_INSTALL)
  include(cmake/Packages.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  include(cmake/TestDependencies.cmake)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(examples)
  if(CMAKE_CROSSCOMPILING)
    add_subdirectory(bench/accuracy) # errors can be measured in an emulator, though times cannot
    add_subdirectory(bench/probability)
  else()
    add_subdirectory(bench)
  endif()
endif()

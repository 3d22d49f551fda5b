# What the library needs. Each comes from the system if it is there, and from a pinned release if not.
include(FetchContent)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

# Downloads a release and sets `source_dir`. Its own CMake is not run, so that it adds no options,
# tests or install rules to the build.
function(xtape_fetch_sources name repository tag)
  message(STATUS "xtape: ${name} is not installed; fetching ${tag}")
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON
                       SOURCE_SUBDIR no-cmake-here)
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR source_dir)
  set(source_dir ${source_dir} PARENT_SCOPE)
endfunction()

# Makes sure of a header-only library's `target`, from its CMake package, its `header` or its
# repository, where `folder` is the include path.
function(xtape_require_headers name target header folder repository tag)
  if(NOT TARGET ${target})
    find_package(${name} QUIET NO_MODULE)
  endif()
  if(TARGET ${target})
    return()
  endif()
  if(NOT CMAKE_DISABLE_FIND_PACKAGE_${name})
    find_path(xtape_include_dir ${header} NO_CACHE)
  endif()
  if(NOT xtape_include_dir)
    xtape_fetch_sources(${name} ${repository} ${tag})
    set(xtape_include_dir ${source_dir}/${folder})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${xtape_include_dir})
endfunction()

# xtensor 0.27 is the first to need C++20, and the first that current compilers all accept.
function(xtape_require_xtensor)
  if(NOT TARGET xtensor)
    find_package(xtensor QUIET NO_MODULE)
  endif()
  if(TARGET xtensor)
    return()
  endif()
  add_library(xtensor INTERFACE IMPORTED)
  target_compile_features(xtensor INTERFACE cxx_std_20)
  xtape_fetch_sources(xtl https://github.com/xtensor-stack/xtl.git 0.8.2)
  target_include_directories(xtensor INTERFACE ${source_dir}/include)
  xtape_fetch_sources(xtensor https://github.com/xtensor-stack/xtensor.git 0.27.1)
  target_include_directories(xtensor INTERFACE ${source_dir}/include)
endfunction()

xtape_require_headers(xsimd xsimd xsimd/xsimd.hpp include
                      https://github.com/xtensor-stack/xsimd.git 13.2.0)
xtape_require_xtensor()
xtape_require_headers(Eigen3 Eigen3::Eigen Eigen/Core .
                      https://gitlab.com/libeigen/eigen.git 3.4.0)
xtape_require_headers(nlohmann_json nlohmann_json::nlohmann_json nlohmann/json.hpp include
                      https://github.com/nlohmann/json.git v3.12.0)
xtape_require_headers(protozero protozero::protozero protozero/pbf_reader.hpp include
                      https://github.com/mapbox/protozero.git v1.7.1)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  xtape_require_headers(xbyak xbyak::xbyak xbyak/xbyak.h .
                        https://github.com/herumi/xbyak.git v6.68)
endif()

find_package(Threads REQUIRED)

find_package(ZLIB QUIET)
find_package(Minizip QUIET)
if(ZLIB_FOUND AND Minizip_FOUND)
  set(xtape_zip Minizip::Minizip ZLIB::ZLIB)
else()
  # minizip comes in zlib's sources. Both are compiled into the library.
  enable_language(C)
  xtape_fetch_sources(zlib https://github.com/madler/zlib.git v1.3.1)
  set(minizip_dir ${source_dir}/contrib/minizip)
  file(GLOB zlib_sources ${source_dir}/*.c)
  add_library(xtape_zip OBJECT ${zlib_sources} ${minizip_dir}/ioapi.c ${minizip_dir}/unzip.c
              ${minizip_dir}/zip.c)
  set_target_properties(xtape_zip PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(xtape_zip PRIVATE HAVE_UNISTD_H _LARGEFILE64_SOURCE NOCRYPT NOUNCRYPT)
  target_compile_options(xtape_zip PRIVATE -O2)
  target_include_directories(xtape_zip SYSTEM PUBLIC ${source_dir} ${minizip_dir})
  set(xtape_zip xtape_zip)
endif()

if(XTAPE_USE_BLAS)
  find_package(LAPACK REQUIRED)
  find_library(XTAPE_LAPACKE_LIBRARY NAMES lapacke openblas REQUIRED)
endif()

add_library(xtape)
add_library(xtape::xtape ALIAS xtape)
target_compile_features(xtape PUBLIC cxx_std_17)
target_include_directories(xtape PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(xtape PRIVATE Threads::Threads ZLIB::ZLIB PkgConfig::minizip)
target_link_options(xtape PRIVATE LINKER:-Bsymbolic-functions LINKER:--gc-sections
                    LINKER:-z,nodelete)

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2)
  list(APPEND xtape_isa_definitions XTAPE_HAS_AVX2)
  set(avx2_flags -mavx2 -mfma -mf16c)
  if(XTAPE_AVX512)
    list(APPEND instruction_sets avx512)
    list(APPEND xtape_isa_definitions XTAPE_HAS_AVX512)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  endif()
endif()

file(GLOB simd_sources CONFIGURE_DEPENDS kernels/simd/*.cpp)
foreach(isa IN LISTS instruction_sets)
  xtape_add_objects(xtape_${isa} ${simd_sources})
  target_compile_definitions(xtape_${isa} PRIVATE XTAPE_ISA=${isa})
  target_compile_options(xtape_${isa} PRIVATE -O3 ${${isa}_flags})
  target_link_libraries(xtape_${isa} PRIVATE xsimd)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/lib/(kernels/simd|distributed)/")
xtape_add_objects(xtape_objects ${sources})
target_link_libraries(xtape_objects PRIVATE xtensor Eigen3::Eigen nlohmann_json::nlohmann_json
                      ZLIB::ZLIB PkgConfig::minizip)
# In a static link, our copies of Eigen's inline functions would be merged with those of a program
# built for other vector widths, whose allocations are aligned differently.
target_compile_definitions(xtape_objects PRIVATE Eigen=xtape_eigen)
if(OpenMP_CXX_FOUND)
  set_source_files_properties(core/parallel.cpp PROPERTIES COMPILE_OPTIONS ${OpenMP_CXX_FLAGS})
  target_link_libraries(xtape PRIVATE OpenMP::OpenMP_CXX)
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/distributed/CMakeLists.txt)
  add_subdirectory(distributed)
endif()

add_library(xtape)
xtape_library_defaults(xtape)
add_library(xtape::xtape ALIAS xtape)
target_compile_features(xtape PUBLIC cxx_std_17)
target_include_directories(xtape PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(xtape PRIVATE Threads::Threads)
# Threads' pools outlive dlclose, so the code that frees them must too.
target_link_options(xtape PRIVATE LINKER:-z,nodelete)
if(TARGET xtape_zip)
  target_sources(xtape PRIVATE $<TARGET_OBJECTS:xtape_zip>)
else()
  target_link_libraries(xtape PRIVATE ${xtape_zip})
endif()

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2)
  list(APPEND xtape_isa_definitions XTAPE_HAS_AVX2)
  set(avx2_flags -mavx2 -mfma -mf16c)
  if(XTAPE_AVX512)
    list(APPEND instruction_sets avx512)
    list(APPEND xtape_isa_definitions XTAPE_HAS_AVX512)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      # GCC 12 warns of its own AVX-512 header, and interleaves independent batches only if asked.
      list(APPEND avx512_flags -Wno-init-self -fschedule-insns -fsched-pressure)
      # In a product's tile that spills the sums. A precompiled header would bring the option back.
      set_source_files_properties(kernels/simd/gemm.cpp PROPERTIES
                                  COMPILE_OPTIONS -fno-schedule-insns SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endif()
endif()

# Unoptimised xsimd is too slow even to debug with, and instrumented -O3 too slow to compile.
set(kernel_optimization -O3)
if(XTAPE_SANITIZERS)
  set(kernel_optimization -O1)
endif()
# Watching each of xsimd's temporaries and references makes a kernel ten times as slow to compile.
# Its loads and stores are still checked.
if(XTAPE_SANITIZERS MATCHES address)
  set(kernel_exemptions -fno-sanitize-address-use-after-scope
      -fno-sanitize=null,alignment,vptr,object-size,pointer-overflow)
endif()
# These have plain loops that GCC vectorises only at -O3.
set_property(SOURCE sparse/cholesky.cpp linalg/decompositions.cpp linalg/expm.cpp linalg/secular.cpp
             integrate/explicit_stepper.cpp integrate/system.cpp
             ops/reduction/extrema.cpp ops/reduction/product_derivatives.cpp
             APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:${kernel_optimization}>)

file(GLOB baseline_sources CONFIGURE_DEPENDS kernels/simd/*.cpp)
set(avx2_sources ${baseline_sources})
# Memory bounds the other kernels, and wider registers do not speed them up.
set(avx512_sources activations attention complex_arithmetic division exponential fourier gemm
                   layer_norm orthogonal pooling probability softmax special trigonometric)
list(TRANSFORM avx512_sources REPLACE ".+" "kernels/simd/\\0.cpp")

foreach(isa IN LISTS instruction_sets)
  xtape_add_objects(xtape_${isa} ${${isa}_sources})
  target_compile_definitions(xtape_${isa} PRIVATE XTAPE_ISA=${isa})
  target_compile_options(xtape_${isa} PRIVATE ${kernel_optimization} ${kernel_exemptions}
                         ${${isa}_flags})
  target_link_libraries(xtape_${isa} PRIVATE xsimd xtensor)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/lib/(kernels/simd|distributed)/")
xtape_add_objects(xtape_objects ${sources})
target_link_libraries(xtape_objects PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json
                      protozero::protozero $<TARGET_NAME_IF_EXISTS:xbyak::xbyak> ${xtape_zip})
# In a static link, our copies of Eigen's inline functions would be merged with those of a program
# built for other vector widths, whose allocations are aligned differently.
target_compile_definitions(xtape_objects PRIVATE Eigen=xtape_eigen)

if(XTAPE_USE_BLAS)
  file(GLOB eigen_sources CONFIGURE_DEPENDS linalg/eigen_*.cpp)
  set_property(SOURCE ${eigen_sources} APPEND PROPERTY COMPILE_DEFINITIONS EIGEN_USE_BLAS
               EIGEN_USE_LAPACKE)
  set_property(SOURCE ops/product/blas.cpp APPEND PROPERTY COMPILE_DEFINITIONS XTAPE_USE_BLAS)
  target_link_libraries(xtape PRIVATE ${XTAPE_LAPACKE_LIBRARY} LAPACK::LAPACK)
endif()

add_custom_target(xtape_libraries DEPENDS xtape)
xtape_add_subfolders()
if(TARGET xtape_mpi)
  add_dependencies(xtape_libraries xtape_mpi)
  xtape_library_defaults(xtape_mpi)
endif()

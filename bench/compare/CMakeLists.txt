# bench_compare drives a worker for each library. common/worker.hpp says how they talk.
add_library(bench_common STATIC common/task.cpp common/worker.cpp)
xtape_target_defaults(bench_common)
target_include_directories(bench_common PUBLIC .)
target_compile_options(bench_common PRIVATE -O1)

file(GLOB sources CONFIGURE_DEPENDS with_xtape/*.cpp)
add_executable(bench_with_xtape ${sources})
xtape_target_defaults(bench_with_xtape)
target_compile_options(bench_with_xtape PRIVATE -O2)
target_include_directories(bench_with_xtape PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(bench_with_xtape PRIVATE bench_common xtape::xtape)

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
xtape_add_program(bench_compare ${sources})
set_source_files_properties(driver/hardware.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
target_link_libraries(bench_compare PRIVATE bench_common Threads::Threads)
add_dependencies(bench_compare bench_with_xtape)

add_test(NAME bench.sweep_is_complete COMMAND bench_compare --check-sweep)

set(XTAPE_TORCH_ROOT "" CACHE PATH "A folder with libtorch's include/ and lib/, to compare with")
if(XTAPE_TORCH_ROOT)
  # TorchConfig.cmake would change global flags, and wants packages that the benchmark never uses.
  set(torch_lib ${XTAPE_TORCH_ROOT}/lib)
  file(GLOB sources CONFIGURE_DEPENDS with_torch/*.cpp)
  add_executable(bench_with_torch ${sources})
  xtape_target_defaults(bench_with_torch)
  target_compile_features(bench_with_torch PRIVATE cxx_std_20)
  target_compile_options(bench_with_torch PRIVATE -O2)
  target_include_directories(bench_with_torch SYSTEM PRIVATE ${XTAPE_TORCH_ROOT}/include
                             ${XTAPE_TORCH_ROOT}/include/torch/csrc/api/include)
  target_link_directories(bench_with_torch PRIVATE ${torch_lib})
  target_link_libraries(bench_with_torch PRIVATE bench_common ${torch_lib}/libtorch_cpu.so
                        ${torch_lib}/libc10.so)
  target_link_options(bench_with_torch PRIVATE LINKER:--allow-shlib-undefined)
  add_dependencies(bench_compare bench_with_torch)
endif()

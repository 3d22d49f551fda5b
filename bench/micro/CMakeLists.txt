add_executable(bench_micro micro.cpp training.cpp)
xtape_target_defaults(bench_micro)
target_compile_options(bench_micro PRIVATE -O2)
target_link_libraries(bench_micro PRIVATE xtape::xtape benchmark::benchmark_main)

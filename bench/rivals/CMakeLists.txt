# main.py drives this program, and has the same work for JAX and CasADi.
add_executable(bench_rivals programs.cpp worker.cpp)
xtape_target_defaults(bench_rivals)
target_compile_options(bench_rivals PRIVATE -O2)
target_include_directories(bench_rivals PRIVATE ../compare)
target_link_libraries(bench_rivals PRIVATE xtape::xtape)

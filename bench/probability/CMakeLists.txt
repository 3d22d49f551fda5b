# bench_tails FILE measures errors. references.txt is what `references.py 24` prints.
xtape_add_program(bench_tails tails.cpp)
if(BUILD_TESTING)
  xtape_test_each_instruction_set(tails accuracy bench_tails
                                  ${CMAKE_CURRENT_SOURCE_DIR}/references.txt)
endif()

# bench_densities PYTHON times log-densities beside SciPy's.
xtape_add_program(bench_densities densities.cpp)
target_compile_definitions(bench_densities PRIVATE
                           SCIPY_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/with_scipy.py")

xtape_add_program(bench_eight_schools gradient.cpp)
target_include_directories(bench_eight_schools PRIVATE ${PROJECT_SOURCE_DIR}/examples)

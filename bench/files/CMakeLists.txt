# bench_files PYTHON FOLDER times the readers beside NumPy's.
xtape_add_program(bench_files main.cpp)
target_compile_definitions(bench_files PRIVATE
                           NUMPY_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/with_numpy.py")

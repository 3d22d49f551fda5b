# bench_ode PYTHON times odeint beside CasADi's cvodes.
xtape_add_program(bench_ode main.cpp)
target_compile_definitions(bench_ode PRIVATE
                           CASADI_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/with_cvodes.py")

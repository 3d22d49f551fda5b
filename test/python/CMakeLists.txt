# xtape's side of tools/check-python.
xtape_add_program(resave EXCLUDE_FROM_ALL resave.cpp)
xtape_add_program(run_model EXCLUDE_FROM_ALL run_model.cpp)
target_include_directories(run_model PRIVATE ${PROJECT_SOURCE_DIR}/examples)

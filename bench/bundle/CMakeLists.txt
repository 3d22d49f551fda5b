# bench_bundle times bundle adjustment beside Ceres, where that is installed.
find_package(Ceres QUIET)
if(NOT Ceres_FOUND)
  return()
endif()
xtape_add_program(bench_bundle main.cpp with_ceres.cpp)
set_source_files_properties(with_ceres.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(bench_bundle PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(bench_bundle PRIVATE Ceres::ceres)

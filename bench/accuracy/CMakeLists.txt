find_path(BOOST_MATH_INCLUDE_DIR boost/math/special_functions/polygamma.hpp)
if(NOT BOOST_MATH_INCLUDE_DIR)
  message(STATUS "Boost.Math was not found, so bench_accuracy is left out")
  return()
endif()

xtape_add_program(bench_accuracy main.cpp references.cpp)
target_compile_options(bench_accuracy PRIVATE -O1)
target_include_directories(bench_accuracy SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})

if(BUILD_TESTING)
  xtape_test_each_instruction_set(accuracy accuracy bench_accuracy --stride 65537 --samples 30000)
endif()

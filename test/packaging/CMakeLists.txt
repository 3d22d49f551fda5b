# What the library promises to the programs around it.
xtape_add_program(test_c_library_names c_library_names.cpp)
add_test(NAME packaging.c_library_names COMMAND test_c_library_names)

# The rest inspect or use the library as it is shipped.
if(XTAPE_SANITIZERS OR CMAKE_CROSSCOMPILING)
  return()
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_test(NAME packaging.layers
         COMMAND ${here}/check-layers ${PROJECT_SOURCE_DIR}/docs/architecture.md
                 ${PROJECT_SOURCE_DIR}/lib)

add_test(NAME packaging.assignment_leads_to_at
         COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -DXTAPE_MISTAKE
                 -I${PROJECT_SOURCE_DIR}/include ${here}/assignment.cpp)
set_property(TEST packaging.assignment_leads_to_at PROPERTY PASS_REGULAR_EXPRESSION
             "deleted.*use_at_to_write_to_a_part")

if(TARGET xtape_avx2)
  add_test(NAME packaging.kernel_symbols COMMAND_EXPAND_LISTS
           COMMAND ${here}/check-kernel-symbols $<TARGET_PROPERTY:xtape,SOURCES>)
endif()

if(BUILD_SHARED_LIBS)
  add_test(NAME packaging.exports
           COMMAND ${here}/check-exports $<TARGET_FILE:xtape> ${PROJECT_SOURCE_DIR}/include)
  if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT XTAPE_USE_BLAS)
    add_test(NAME packaging.weight COMMAND ${here}/check-weight $<TARGET_FILE:xtape>)
  endif()
endif()

if(XTAPE_INSTALL)
  add_test(NAME packaging.install
           COMMAND ${PROJECT_SOURCE_DIR}/tools/check-packaging ${PROJECT_BINARY_DIR} moved pkg-config)
  set_property(TEST packaging.install PROPERTY ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endif()

foreach(library xtensor Eigen3::Eigen dlpack::dlpack)
  list(APPEND interop_includes $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()

# Each header alone takes most of a minute for one compiler and standard. So the tests do one such
# pair, and compile the headers together for the others; `ctest -C Full` does them all alone too.
function(add_header_test mode compiler standard)
  add_test(NAME packaging.headers.${mode}.${compiler}.${standard} ${ARGN} COMMAND_EXPAND_LISTS
           COMMAND ${here}/check-headers ${mode} ${PROJECT_SOURCE_DIR}/include ${XTAPE_${compiler}}
                   -std=c++${standard} "-idirafter$<JOIN:${interop_includes},;-idirafter>")
endfunction()

foreach(compiler g++ clang++)
  find_program(XTAPE_${compiler} ${compiler})
  if(NOT XTAPE_${compiler})
    message(STATUS "xtape: no ${compiler}, so the headers are not checked with it")
    continue()
  endif()
  foreach(standard 17 20)
    if(compiler STREQUAL "g++" AND standard EQUAL 17)
      add_header_test(alone ${compiler} ${standard})
    else()
      add_header_test(together ${compiler} ${standard})
      add_header_test(alone ${compiler} ${standard} CONFIGURATIONS Full)
    endif()
  endforeach()
endforeach()

# Tests spend their time in the library, so optimising them would only slow the build.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(xtape_test_support STATIC ${support_sources})
xtape_target_defaults(xtape_test_support)
target_compile_options(xtape_test_support PUBLIC -O0)
target_include_directories(xtape_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(xtape_test_support PUBLIC CATCH_CONFIG_FAST_COMPILE
                           CATCH_CONFIG_DISABLE_MATCHERS)
target_link_libraries(xtape_test_support PUBLIC xtape::xtape Catch2::Catch2 Threads::Threads
                      xtensor Eigen3::Eigen dlpack::dlpack)
target_precompile_headers(xtape_test_support PRIVATE ${xtape_common_headers} <xtape/xtape.hpp>
                          support/catch.hpp)
target_link_libraries(xtape_test_support PUBLIC ${CMAKE_DL_LIBS})
set_source_files_properties(support/exported.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_DEFINITIONS XTAPE_COMPILER="${CMAKE_CXX_COMPILER}")
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(Catch2_VERSION VERSION_LESS 3)
  target_compile_definitions(xtape_test_support PUBLIC XTAPE_CATCH2_V2)
endif()

# A folder with a CMakeLists.txt looks after itself. Any other is one Catch2 program, test_FOLDER,
# which runs at each instruction set.
add_custom_target(unit_tests)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM entries support)
foreach(folder IN LISTS entries)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
    if(TARGET test_${folder})
      set_property(DIRECTORY ${folder} PROPERTY LABELS unit)
      add_dependencies(unit_tests test_${folder})
    endif()
    continue()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(test_${folder} ${sources})
    xtape_target_defaults(test_${folder})
    target_link_libraries(test_${folder} PRIVATE xtape_test_support)
    target_precompile_headers(test_${folder} REUSE_FROM xtape_test_support)
    xtape_test_each_instruction_set(${folder} unit test_${folder})
    add_dependencies(unit_tests test_${folder})
  endif()
endforeach()

if(XTAPE_USE_BLAS)
  set_property(SOURCE linalg/hard_matrices.cpp APPEND PROPERTY COMPILE_DEFINITIONS XTAPE_USE_BLAS)
endif()

find_package(Catch2 REQUIRED)

# Tests spend their time in the library, so optimising them would only slow the build.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(xtape_test_support STATIC ${support_sources})
xtape_target_defaults(xtape_test_support)
target_compile_options(xtape_test_support PUBLIC -O0)
target_include_directories(xtape_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(xtape_test_support PUBLIC CATCH_CONFIG_FAST_COMPILE
                           CATCH_CONFIG_DISABLE_MATCHERS)
target_link_libraries(xtape_test_support PUBLIC xtape::xtape Catch2::Catch2 Threads::Threads
                      xtensor Eigen3::Eigen)
if(Catch2_VERSION VERSION_LESS 3)
  target_compile_definitions(xtape_test_support PUBLIC XTAPE_CATCH2_V2)
endif()

# A folder with a CMakeLists.txt looks after itself. Any other is one Catch2 program, test_FOLDER,
# which runs at the best instruction set and at the baseline.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM entries support)
foreach(folder IN LISTS entries)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
    continue()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(test_${folder} ${sources})
    xtape_target_defaults(test_${folder})
    target_link_libraries(test_${folder} PRIVATE xtape_test_support)
    add_test(NAME ${folder} COMMAND test_${folder} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    add_test(NAME ${folder}.baseline COMMAND test_${folder} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${folder}.baseline PROPERTIES ENVIRONMENT XTAPE_SIMD=baseline)
  endif()
endforeach()

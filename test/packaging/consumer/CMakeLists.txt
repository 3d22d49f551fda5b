# A user's project, which tools/check-packaging builds against xtape in each way.
cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

if(XTAPE_GIT_URL)
  enable_testing()
  set(BUILD_TESTING ON)
  set(settings CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD BUILD_SHARED_LIBS)
  foreach(setting IN LISTS settings)
    set(before_${setting} "${${setting}}")
  endforeach()

  include(FetchContent)
  FetchContent_Declare(xtape GIT_REPOSITORY ${XTAPE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(xtape)

  foreach(setting IN LISTS settings)
    if(NOT "${${setting}}" STREQUAL "${before_${setting}}")
      message(FATAL_ERROR "xtape changed ${setting}")
    endif()
  endforeach()
  if(TARGET xtape_test_support)
    message(FATAL_ERROR "xtape added its tests")
  endif()
else()
  # The oldest version, on purpose: every later one must satisfy a project that asks for it.
  find_package(xtape 0.1 REQUIRED OPTIONAL_COMPONENTS mpi)
endif()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE xtape::xtape)

if(TARGET xtape::mpi)
  add_executable(ranks ranks.cpp)
  target_link_libraries(ranks PRIVATE xtape::mpi)
endif()

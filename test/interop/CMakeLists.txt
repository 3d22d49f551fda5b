add_executable(test_interop xtensor_test.cpp eigen_test.cpp)
xtape_target_defaults(test_interop)
target_link_libraries(test_interop PRIVATE xtape_test_support xtensor Eigen3::Eigen)

find_path(XTAPE_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(XTAPE_DLPACK_INCLUDE_DIR)
  target_sources(test_interop PRIVATE dlpack_test.cpp)
  target_include_directories(test_interop SYSTEM PRIVATE ${XTAPE_DLPACK_INCLUDE_DIR})
else()
  message(STATUS "dlpack/dlpack.h not found: the DLPack tests are left out")
endif()

add_test(NAME interop COMMAND test_interop)

# The installed tree: include/ and lib/, with no absolute path in it, so that it can be moved. The
# folder is lib/ on every system, as xtape/cling.hpp finds the library there.
include(CMakePackageConfigHelpers)
set(package_dir lib/cmake/xtape)

install(TARGETS xtape EXPORT xtapeTargets LIBRARY DESTINATION lib COMPONENT core
        ARCHIVE DESTINATION lib COMPONENT core INCLUDES DESTINATION include)
install(DIRECTORY include/xtape DESTINATION include COMPONENT core)
install(EXPORT xtapeTargets NAMESPACE xtape:: DESTINATION ${package_dir} COMPONENT core)

# A static library leaves its own dependencies for the program to link.
set(packages_to_link Threads)
set(flags_to_link -pthread)
if(NOT TARGET xtape_zip)
  list(APPEND packages_to_link ZLIB Minizip)
  list(APPEND flags_to_link -lminizip -lz)
endif()
if(XTAPE_USE_BLAS)
  list(APPEND packages_to_link LAPACK)
  list(APPEND flags_to_link ${XTAPE_LAPACKE_LIBRARY} ${LAPACK_LIBRARIES})
endif()
if(BUILD_SHARED_LIBS)
  set(packages_to_link "")
  set(flags_to_link "")
else()
  install(FILES cmake/FindMinizip.cmake DESTINATION ${package_dir} COMPONENT core)
endif()
list(JOIN flags_to_link " " flags_to_link)

configure_file(cmake/xtapeConfig.cmake.in package/xtapeConfig.cmake @ONLY)
configure_file(cmake/xtape.pc.in package/xtape.pc @ONLY)
set(generated ${PROJECT_BINARY_DIR}/package)
write_basic_package_version_file(${generated}/xtapeConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${generated}/xtapeConfig.cmake ${generated}/xtapeConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT core)
install(FILES ${generated}/xtape.pc DESTINATION lib/pkgconfig COMPONENT core)

if(TARGET xtape_mpi)
  set_target_properties(xtape_mpi PROPERTIES EXPORT_NAME mpi INSTALL_RPATH $ORIGIN)
  install(TARGETS xtape_mpi EXPORT xtapeMpiTargets DESTINATION lib COMPONENT mpi)
  install(EXPORT xtapeMpiTargets NAMESPACE xtape:: DESTINATION ${package_dir} COMPONENT mpi)
endif()

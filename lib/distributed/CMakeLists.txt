# xtape::mpi is a library of its own, so that libxtape does not link MPI.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "MPI was not found, so xtape::mpi is left out")
  return()
endif()

add_library(xtape_mpi mpi.cpp)
add_library(xtape::mpi ALIAS xtape_mpi)
xtape_target_defaults(xtape_mpi)
set_target_properties(xtape_mpi PROPERTIES EXPORT_NAME mpi POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(xtape_mpi PUBLIC xtape::xtape PRIVATE MPI::MPI_CXX)

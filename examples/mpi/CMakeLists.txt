if(COMMAND xtape_add_mpi_test)  # test/distributed defines it where MPI is installed
  xtape_add_program(example_data_parallel data_parallel.cpp)
  target_link_libraries(example_data_parallel PRIVATE xtape::mpi)
  xtape_add_mpi_test(example.data_parallel 2 example_data_parallel)
endif()

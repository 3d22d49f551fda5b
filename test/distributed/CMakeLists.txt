if(NOT TARGET xtape_mpi OR NOT MPIEXEC_EXECUTABLE)
  return()
endif()

# Runs a program on some ranks of this host, which talk through shared memory and loopback alone.
function(xtape_add_mpi_test name ranks target)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                                $<TARGET_FILE:${target}> ${ARGN})
  set(environment
      OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
      OMPI_MCA_btl_vader_single_copy_mechanism=none  # containers forbid it
      OMPI_MCA_plm_rsh_agent=false  # so that ssh need not be installed
      OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
      OMPI_MCA_mpi_yield_when_idle=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      ASAN_OPTIONS=detect_leaks=0)  # Open MPI leaks
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120 PROCESSORS 2)
endfunction()

xtape_add_program(test_distributed mpi.cpp)
target_link_libraries(test_distributed PRIVATE xtape_test_support xtape::mpi)

# MPI starts once in a process, so each case is a job.
xtape_add_mpi_test(distributed.two_ranks 2 test_distributed "[together]")
xtape_add_mpi_test(distributed.three_ranks 3 test_distributed "[together]")
xtape_add_mpi_test(distributed.throw 2 test_distributed "[throw]")
xtape_add_mpi_test(distributed.leave 2 test_distributed "[leave]")
set_tests_properties(distributed.throw PROPERTIES
                     PASS_REGULAR_EXPRESSION "rank 1: the disk is on fire")
set_tests_properties(distributed.leave PROPERTIES PASS_REGULAR_EXPRESSION
                     "rank 1 is at the end of run instead|rank 0 is at barrier instead")

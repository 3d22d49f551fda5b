// It is enough that this links.
#include <xtape/mpi.hpp>

int main() { return xtape::mpi::run(xtape::mpi::barrier); }

moebench_layer(base/mpi PUBLIC moebench_base MPI::MPI_CXX)

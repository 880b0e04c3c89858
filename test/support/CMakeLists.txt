moebench_layer(support TUNED SOURCES csv.cpp fixtures.cpp process.cpp PUBLIC moebench_text)
moebench_test_code(moebench_support)
target_compile_definitions(moebench_support PRIVATE
  MOEBENCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  MOEBENCH_PROGRAM="${PROJECT_BINARY_DIR}/bin/moebench"
  MOEBENCH_MPIEXEC="${MPIEXEC_EXECUTABLE}"
  MOEBENCH_MPIEXEC_RANKS="${MPIEXEC_NUMPROC_FLAG}")

if(MOEBENCH_MPI)
  add_library(moebench_mpi_main STATIC mpi_main.cpp)
  target_link_libraries(moebench_mpi_main PUBLIC GTest::gtest MPI::MPI_CXX)
  moebench_test_code(moebench_mpi_main)
  moebench_preload(flip_bit flip_bit.cpp)
endif()

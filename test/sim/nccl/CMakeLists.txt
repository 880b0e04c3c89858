moebench_layer(sim/nccl
  SOURCES board.cpp communicator.cpp operations.cpp reduction.cpp topology_dump.cpp
  PUBLIC moebench_sim_cuda PRIVATE moebench_text)

if(MOEBENCH_HAVE_CUDA)
  # Only headers are linked here: each program chooses its kernels and runtime.
  moebench_layer(gpu
    SOURCES census.cpp copies.cpp cuda_backends.cpp cuda_checks.cpp cuda_device.cpp cuda_gpus.cpp
            cuda_memory.cpp cuda_queue.cpp gpu_relay.cpp gpus.cpp ipc_collective.cpp ipc_moe.cpp
            library_moe.cpp links.cpp nccl_collective.cpp nccl_comm.cpp peer_memory.cpp watch.cpp
    PUBLIC moebench_run_launch
    PRIVATE moebench_cuda_headers moebench_kernels_cuda_api Threads::Threads)
else()
  moebench_layer(gpu SOURCES gpus.cpp no_cuda.cpp PUBLIC moebench_run_launch)
endif()

if(MOEBENCH_HAVE_CUDA)
  moebench_layer(run/gpus SOURCES cuda_gpus.cpp links.cpp local_gpus.cpp
                 PUBLIC moebench_bench PRIVATE moebench_layer_cuda)
else()
  moebench_layer(run/gpus SOURCES no_cuda.cpp PUBLIC moebench_bench)
endif()

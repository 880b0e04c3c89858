moebench_layer(sim/executor TUNED SOURCES executor.cpp fiber.cpp PRIVATE moebench_text)
if(MOEBENCH_SANITIZE MATCHES address)
  target_compile_definitions(moebench_sim_executor PRIVATE MOEBENCH_ASAN)
endif()
moebench_test(executor SOURCES executor_test.cpp LIBRARIES moebench_sim_executor)

if(MOEBENCH_HAVE_CUDA)
  add_subdirectory(cuda)
endif()

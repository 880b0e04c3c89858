moebench_test(node_findings SOURCES findings_test.cpp LIBRARIES moebench_report)

moebench_preload(bad_hardware bad_hardware.cpp)
moebench_test(node_command LAUNCHES SOURCES command_test.cpp LIBRARIES moebench_record)
moebench_test_file(node_command BAD_HARDWARE_LIBRARY bad_hardware)
if(TARGET moebench_sim_nvml)
  moebench_test_file(node_command SIM_NVML_LIBRARY moebench_sim_nvml)
endif()
if(TARGET moebench-sim)
  moebench_test_file(node_command MOEBENCH_SIM_PROGRAM moebench-sim)
endif()

foreach(name exporter node_check)
  add_test(NAME node.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh"
           $<TARGET_FILE:moebench> ${MPIEXEC_EXECUTABLE})
  set_tests_properties(node.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 PROCESSORS 2
                       ENVIRONMENT "${moebench_mpi_environment}")
endforeach()

moebench_test(topology SOURCES links_test.cpp machine_test.cpp network_test.cpp placement_test.cpp
              smi_matrix_test.cpp switch_tree_test.cpp
              LIBRARIES moebench_topology pugixml::pugixml)
moebench_test(topo_command SOURCES topo_command_test.cpp LIBRARIES moebench_topology LAUNCHES)
if(MOEBENCH_SANITIZE)
  # One of hwloc's optional plugins leaks, and is unloaded before a suppression could name it.
  set_tests_properties(topology PROPERTIES ENVIRONMENT HWLOC_PLUGINS_PATH=/dev/null)
endif()
add_test(NAME network_limit
         COMMAND "${PROJECT_SOURCE_DIR}/test/run/launch/slurm.sh" --default-mpi pmix
                 "${CMAKE_CURRENT_SOURCE_DIR}/network_limit.sh" $<TARGET_FILE:moebench>)
set_tests_properties(network_limit PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)

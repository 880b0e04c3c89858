moebench_test(topology SOURCES links_test.cpp machine_test.cpp placement_test.cpp
              LIBRARIES moebench_topology)
moebench_test(topo_command SOURCES topo_command_test.cpp LIBRARIES moebench_topology LAUNCHES)
if(MOEBENCH_SANITIZE)
  # One of hwloc's optional plugins leaks, and is unloaded before a suppression could name it.
  set_tests_properties(topology PROPERTIES ENVIRONMENT HWLOC_PLUGINS_PATH=/dev/null)
endif()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(REMOVE_ITEM sources launcher.cpp)
moebench_layer(run/launch SOURCES ${sources}
  PUBLIC moebench_record moebench_topology moebench_base_mpi moebench_comm_api moebench_measure)
target_link_options(moebench_run_launch INTERFACE LINKER:--build-id)

# Apart from the rest, because the watchdog must not link MPI.
add_library(moebench_launcher STATIC launcher.cpp)
target_include_directories(moebench_launcher PUBLIC "${PROJECT_BINARY_DIR}/layers/run_launch")
target_link_libraries(moebench_launcher PUBLIC moebench_record)
moebench_build_quickly(moebench_launcher)
target_link_libraries(moebench_run_launch PUBLIC moebench_launcher)

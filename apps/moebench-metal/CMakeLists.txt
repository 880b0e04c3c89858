file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(moebench_metal_app OBJECT ${sources})
target_link_libraries(moebench_metal_app PRIVATE moebench_tools_ab moebench_cli moebench_common
                      moebench_kernels_cpu moebench_series_metal moebench_series_primitives moebench_report)
moebench_build_quickly(moebench_metal_app)

# moebench_metal_program(<name> <device library>)
#
# The whole application, on the GPU that the library provides.
function(moebench_metal_program name device)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE moebench_metal_app ${device})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

moebench_metal_program(moebench-metal moebench_metal_device)

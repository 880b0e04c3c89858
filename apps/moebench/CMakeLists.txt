file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main[.]cpp$")
add_library(moebench_app OBJECT ${sources})
target_include_directories(moebench_app INTERFACE .)
target_link_libraries(moebench_app PRIVATE moebench_tools_ab moebench_common moebench_tools_import moebench_run_job
                      moebench_tools_nccl_tests moebench_predict moebench_tools_compare)
moebench_build_quickly(moebench_app)
set_source_files_properties(program.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOEBENCH_DESCRIPTION=\"${PROJECT_DESCRIPTION}\"")

add_library(moebench_main OBJECT main.cpp)
target_link_libraries(moebench_main PRIVATE moebench_cli)
moebench_build_quickly(moebench_main)

# moebench_link_app(<target> [<library> ...])
#
# Links run_program(), on the routes, GPU kernels and runtime that the libraries provide.
function(moebench_link_app name)
  # GNU ld reads an archive once, so the kernels must follow the layers that call them.
  target_link_libraries(${name} PRIVATE moebench_app moebench_run_job moebench_run_gpus
                        $<TARGET_NAME_IF_EXISTS:moebench_layer_cuda>
                        $<TARGET_NAME_IF_EXISTS:moebench_measure_cuda> ${ARGN})
  if(TARGET moebench_onednn)
    add_dependencies(${name} moebench_onednn)
  endif()
endfunction()

# moebench_program(<name> [<library> ...])
#
# The whole application as an executable.
function(moebench_program name)
  add_executable(${name})
  moebench_link_app(${name} moebench_main ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

moebench_program(moebench moebench::comm ${moebench_gpu_libraries})

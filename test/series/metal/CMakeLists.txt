get_target_property(flattened moebench_kernels_metal FLATTENED_SOURCE)

add_library(moebench_metal_simulator OBJECT intrinsics.cpp signature.cpp simulated_device.cpp
            simulated_kernel.cpp)
target_include_directories(moebench_metal_simulator SYSTEM PRIVATE dialect)
target_link_libraries(moebench_metal_simulator PUBLIC moebench_series_metal moebench_sim_executor)

# simulated_gpu(<name> <shaders> [<compiler option> ...])
#
# A library with a find_device() that runs the file's kernels on the CPU.
function(simulated_gpu name shaders)
  add_library(${name} OBJECT compiled_kernels.cpp)
  target_sources(${name} INTERFACE $<TARGET_OBJECTS:moebench_metal_simulator>)
  target_compile_definitions(${name} PRIVATE MOEBENCH_SHADERS="${shaders}")
  target_include_directories(${name} SYSTEM PRIVATE dialect)
  target_compile_options(${name} PRIVATE -O2 -ffp-contract=off -Wno-attributes -Wno-unknown-pragmas
                         ${ARGN})
  target_link_libraries(${name} PUBLIC moebench_metal_simulator)
  add_dependencies(${name} moebench_kernels_metal)
endfunction()

simulated_gpu(moebench_metal_sim "${flattened}")
# Not installed: its times are not speeds.
moebench_metal_program(moebench-metal-sim moebench_metal_sim)
moebench_test(metal_program SOURCES program_test.cpp)
moebench_test_file(metal_program MOEBENCH_METAL_SIM moebench-metal-sim)

add_library(metal_self_test OBJECT self_test_main.cpp)
target_link_libraries(metal_self_test PUBLIC moebench_series_metal)
function(self_test_program device)
  add_executable(${device}_self_test)
  target_link_libraries(${device}_self_test PRIVATE metal_self_test ${device})
endfunction()

# device_test(<name> <device library> <source> ...)
function(device_test name device)
  self_test_program(${device})
  moebench_test(${name} SOURCES ${ARGN} LIBRARIES ${device})
  moebench_test_file(${name} MOEBENCH_PROBE ${device}_self_test)
endfunction()

device_test(metal_sim moebench_metal_sim kernels_test.cpp launch_test.cpp)
device_test(metal_gpu moebench_metal_device kernels_test.cpp)
set_target_properties(metal_gpu_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set_tests_properties(metal_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU here: ")

# shader_mutant(<name> <kernel> <text> <fault> [<compiler option> ...])
#
# Takes the text out of a copy of that kernel, and passes if the self-test finds the fault.
function(shader_mutant name kernel text fault)
  set(copy "${CMAKE_CURRENT_BINARY_DIR}/${name}.metal")
  add_custom_command(OUTPUT "${copy}" DEPENDS moebench_kernels_metal Mutate.cmake VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${flattened}" "-DOUTPUT=${copy}" "-DKERNEL=${kernel}"
            "-DTEXT=${text}" -P "${CMAKE_CURRENT_SOURCE_DIR}/Mutate.cmake")
  simulated_gpu(metal_${name} "${copy}" -w ${ARGN})
  target_sources(metal_${name} PRIVATE "${copy}")
  set_target_properties(metal_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  self_test_program(metal_${name})
  add_test(NAME metal.mutant.${name} COMMAND metal_${name}_self_test)
  set_tests_properties(metal.mutant.${name} PROPERTIES PASS_REGULAR_EXPRESSION "FAILED: ${fault}")
endfunction()

set(barrier "threadgroup_barrier(mem_flags::mem_threadgroup)")
shader_mutant(no_realized_barrier realized_pieces "${barrier}" realized_fused)
shader_mutant(no_regression_barrier regression_pieces "${barrier}" regression_stats)
shader_mutant(no_rolling_barrier rolling_narrow "${barrier}" rolling_sumsq)
shader_mutant(fast_maths realized_pieces "" "(regression_stats|compensated sums)" -ffast-math)

# Where Apple's compilers are missing, another clang reads their languages.
if(NOT APPLE)
  find_program(MOEBENCH_CLANG NAMES clang-22)
  set(check "${CMAKE_CURRENT_SOURCE_DIR}/check_language.sh" "${MOEBENCH_CLANG}")
  add_test(NAME metal.language.msl COMMAND ${check} msl "${flattened}")
  add_test(NAME metal.language.objc COMMAND_EXPAND_LISTS
           COMMAND ${check} objc "${PROJECT_SOURCE_DIR}/lib/series/metal/apple_device.mm"
                   "-I$<JOIN:$<TARGET_PROPERTY:moebench_metal_device,INCLUDE_DIRECTORIES>,;-I>")
  set_tests_properties(metal.language.msl metal.language.objc PROPERTIES SKIP_RETURN_CODE 77)
endif()

add_test(NAME metal.offline_compiler
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/offline/test.sh" "${CMAKE_COMMAND}"
                 -G "${CMAKE_GENERATOR}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}")

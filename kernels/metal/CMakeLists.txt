# The shaders travel inside the program, as source and, where Apple's offline compiler is
# installed, as a metallib too.
set(sources arguments.hpp common.metal realized.metal regression.metal garch.metal rolling.metal)
set(flattened "${CMAKE_CURRENT_BINARY_DIR}/shaders.metal")
add_custom_command(OUTPUT "${flattened}" DEPENDS ${sources} Flatten.cmake VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${sources}" "-DOUTPUT=${flattened}" -P Flatten.cmake
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")

option(MOEBENCH_METALLIB "Precompile the shaders where Apple's offline compiler is installed" ON)
set(metallib "")
if(APPLE OR MOEBENCH_XCRUN)
  find_program(MOEBENCH_XCRUN xcrun)
endif()
if(MOEBENCH_METALLIB AND MOEBENCH_XCRUN)
  set(tools "${MOEBENCH_XCRUN}" -sdk macosx)
  # Left to itself the compiler takes the SDK's versions, which an older macOS refuses to load.
  set(flags -fno-fast-math -ffp-contract=off -std=macos-metal2.4 -mmacosx-version-min=12.0)
  # Xcode can have a `metal` that only asks for the real one to be downloaded, so it is tried.
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/trial.metal" "kernel void trial() {}\n")
  execute_process(COMMAND ${tools} metal ${flags} -c trial.metal -o trial.air
                  WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    message(STATUS "No offline Metal compiler: the shaders will be compiled at run time")
  else()
    set(metallib "${CMAKE_CURRENT_BINARY_DIR}/shaders.metallib")
    add_custom_command(OUTPUT "${metallib}" DEPENDS "${flattened}" VERBATIM
      COMMAND ${tools} metal ${flags} -c "${flattened}" -o shaders.air
      COMMAND ${tools} metallib shaders.air -o "${metallib}")
  endif()
endif()

function(embed function input)
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake")
  add_custom_command(OUTPUT ${function}.cpp DEPENDS ${input} "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -DFUNCTION=${function} "-DINPUT=${input}" -DOUTPUT=${function}.cpp
            -P "${script}")
endfunction()
embed(flattened_source "${flattened}")
embed(metallib "${metallib}")

moebench_layer(kernels/metal TUNED SOURCES flattened_source.cpp metallib.cpp)
set_target_properties(moebench_kernels_metal PROPERTIES FLATTENED_SOURCE "${flattened}")

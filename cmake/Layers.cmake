add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps in std::string concatenation that cannot happen (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Otherwise a precompiled header from ccache passes for outdated.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()
if(MOEBENCH_WERROR)
  add_compile_options(-Werror)
endif()
if(MOEBENCH_SANITIZE)
  add_compile_options(-fsanitize=${MOEBENCH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${MOEBENCH_SANITIZE})
endif()

# The shared library is made of some of the same layers as the programs, and exports only its API.
add_compile_options(-fPIC -fvisibility=hidden -fvisibility-inlines-hidden)

# moebench_precompile(<name> <header> ...)
#
# A target whose precompiled headers others reuse. Parsing them is most of a small file's time.
function(moebench_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  target_precompile_headers(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# Open MPI 5 asks for -pthread, which changes no code but would void the precompiled headers.
if(TARGET MPI::MPI_CXX)
  get_property(mpi_options TARGET MPI::MPI_CXX PROPERTY INTERFACE_COMPILE_OPTIONS)
  list(FILTER mpi_options EXCLUDE REGEX "-pthread>*$")
  set_property(TARGET MPI::MPI_CXX PROPERTY INTERFACE_COMPILE_OPTIONS ${mpi_options})
endif()

set(moebench_common_headers <algorithm> <array> <chrono> <cmath> <filesystem> <fstream> <functional>
    <map> <memory> <numeric> <optional> <set> <span> <string> <vector> <fmt/core.h>)
# Code that is never timed compiles in half the time at this level, and runs almost as fast.
set(moebench_light_optimisation $<$<NOT:$<CONFIG:Debug>>:-O1>)
if(TARGET fmt::fmt)
  moebench_precompile(moebench_headers ${moebench_common_headers})
  target_link_libraries(moebench_headers PRIVATE fmt::fmt)
  target_compile_options(moebench_headers PRIVATE ${moebench_light_optimisation})
endif()

# Files that are compiled together share their template instances, so private names must differ.
function(moebench_build_quickly target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MOEBENCH_UNITY} UNITY_BUILD_BATCH_SIZE 12)
  target_compile_options(${target} PRIVATE ${moebench_light_optimisation})
  target_precompile_headers(${target} REUSE_FROM moebench_headers)
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

# moebench_layer(<folder> [TUNED] [SOURCES ...] [PUBLIC ...] [PRIVATE ...])
#
# Makes the current folder the library moebench_<folder>, included as "<folder>/file.hpp". Each
# layer has an include root of its own, so including a layer that is not linked fails to compile.
# Without SOURCES it takes every .cpp file of the folder. A layer whose speed is measured is TUNED,
# and gets the build type's full optimisation. Optimising the others would take most of a build.
function(moebench_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TUNED" "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  string(REPLACE "/" "_" name "${folder}")
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  get_filename_component(parent "${root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${folder}" SYMBOLIC)
  add_library(moebench_${name} STATIC ${arg_SOURCES})
  target_include_directories(moebench_${name} PUBLIC "${root}")
  target_link_libraries(moebench_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(NOT arg_TUNED)
    moebench_build_quickly(moebench_${name})
  elseif(MOEBENCH_SANITIZE)
    # Unoptimised, instrumented kernels would make the tests crawl.
    target_compile_options(moebench_${name} PRIVATE $<$<CONFIG:Debug>:-O1>)
  endif()
endfunction()

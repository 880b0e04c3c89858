if(NOT MOEBENCH_MPI)
  message(FATAL_ERROR "The Python module needs MPI; turn MOEBENCH_MPI on, or MOEBENCH_PYTHON off.")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET HINTS "${nanobind_folder}")
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind; run ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# The build's own package is in python/, with links to the sources.
set(package "${PROJECT_BINARY_DIR}/python/moebench")
file(MAKE_DIRECTORY "${package}")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/moebench" moebench/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/moebench/${entry}" "${package}/${entry}" SYMBOLIC)
endforeach()

if(MOEBENCH_HAVE_CUDA)
  set(gpu cuda_gpu.cpp)
else()
  set(gpu no_cuda.cpp)
endif()
nanobind_add_module(moebench_python NB_SUPPRESS_WARNINGS NB_DOMAIN moebench
                    adapter_route.cpp arrays.cpp communicator.cpp connection.cpp module.cpp moe.cpp ${gpu})
# Its warnings are not ours to mend, whether the compiler's or clang-tidy's.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      EXPORT_COMPILE_COMMANDS OFF)
# It has its own copy of the library, to which it adds routes, and so installs as one file.
moebench_link_app(moebench_python moebench_comm ${moebench_gpu_libraries})
target_link_options(moebench_python PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
# A RUNPATH would hide the interpreter's own path, and so under conda load the system's C++ library,
# which is too old for conda's PyTorch.
target_link_options(moebench_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(moebench_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}"
                      UNITY_BUILD ${MOEBENCH_UNITY})

# Only pip installs this component.
set(for_pip DESTINATION moebench COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS moebench_python LIBRARY ${for_pip})
if(TARGET moebench_onednn)
  add_custom_command(TARGET moebench_python POST_BUILD VERBATIM COMMAND ${CMAKE_COMMAND} -E
                     create_symlink $<TARGET_FILE:moebench_onednn> "${package}/onednn.so")
  install(TARGETS moebench_onednn LIBRARY ${for_pip})
endif()

find_path(NVML_INCLUDE_DIR nvml.h
          HINTS "${PROJECT_SOURCE_DIR}/.venv/nvml/nvidia/cu13/include" ${CUDAToolkit_INCLUDE_DIRS})
if(NVML_INCLUDE_DIR)
  file(STRINGS "${NVML_INCLUDE_DIR}/nvml.h" knows_blackwell REGEX NVLINK_COUNT_LINK_RECOVERY_EVENTS)
endif()
if(NOT knows_blackwell)
  return()
endif()
# It has the real library's name, and is found through LD_LIBRARY_PATH.
add_library(moebench_sim_nvml SHARED nvml.cpp)
target_include_directories(moebench_sim_nvml SYSTEM PRIVATE ${NVML_INCLUDE_DIR})
target_compile_options(moebench_sim_nvml PRIVATE -O0 -fvisibility=default -Wno-deprecated-declarations)
set_target_properties(moebench_sim_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)

add_test(NAME jobscripts
         COMMAND "${PROJECT_SOURCE_DIR}/test/run/launch/slurm.sh" --gpus 4
                 "${CMAKE_CURRENT_SOURCE_DIR}/resources.sh")
set_tests_properties(jobscripts PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)

add_library(kernels_cuda_sim_cases OBJECT many_gpus_test.cpp)
target_link_libraries(kernels_cuda_sim_cases PUBLIC kernels_cuda_support moebench_sim_cuda)
target_compile_options(kernels_cuda_sim_cases PRIVATE -O0)
kernel_program(kernels_cuda_sim_test kernels_cuda_cases kernels_cuda_sim_cases
               moebench_kernels_cuda_sim moebench_sim_cuda)
foreach(order forward reverse shuffled)
  add_test(NAME kernels_cuda.${order} COMMAND kernels_cuda_sim_test)
  set_tests_properties(kernels_cuda.${order} PROPERTIES
                       ENVIRONMENT MOEBENCH_SIM_ORDER=${order} TIMEOUT 600)
endforeach()

# Its times mean nothing; this shows that the program works.
kernel_program(kernels_cuda_sim_benchmark kernels_cuda_timings moebench_kernels_cuda_sim
               moebench_sim_cuda)
add_test(NAME kernels_cuda.benchmark COMMAND kernels_cuda_sim_benchmark)
set_tests_properties(kernels_cuda.benchmark PROPERTIES TIMEOUT 600)

# kernel_mutant(<name> <source> <text> <replacement> <case> <fault>)
#
# Breaks one place in a copy of a kernel's source, and passes if that case finds the fault. A
# source of the form <header>:<file> breaks a header, for that one file.
function(kernel_mutant name source text replacement case fault)
  string(REGEX REPLACE ".*:" "" unit "${source}")
  string(REGEX REPLACE ":.*" "" source "${source}")
  set(path "${PROJECT_SOURCE_DIR}/kernels/cuda/${source}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" code)
  string(FIND "${code}" "${text}" first)
  string(FIND "${code}" "${text}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "The mutant ${name} needs '${text}' exactly once in ${source}")
  endif()
  string(REPLACE "${text}" "${replacement}" code "${code}")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  file(CONFIGURE OUTPUT "${folder}/kernels/cuda/${source}" CONTENT "@code@" @ONLY)
  set(copy "${folder}.cpp")
  file(CONFIGURE OUTPUT "${copy}" CONTENT "#include \"kernels/cuda/${unit}\"\n")

  # Its object defines what the library's would, so the linker leaves that one out.
  add_library(mutant_${name} OBJECT "${copy}")
  target_include_directories(mutant_${name} BEFORE PRIVATE "${folder}")
  target_link_libraries(mutant_${name} PRIVATE moebench_cuda_dialect)
  set_target_properties(mutant_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  kernel_program(mutant_${name}_test kernels_cuda_cases kernels_cuda_sim_cases mutant_${name}
                 moebench_kernels_cuda_sim moebench_sim_cuda)
  add_test(NAME kernels_cuda.mutant.${name} COMMAND mutant_${name}_test ${case})
  set_tests_properties(kernels_cuda.mutant.${name} PROPERTIES
                       PASS_REGULAR_EXPRESSION "WRONG ${case}: ${fault}" TIMEOUT 600)
endfunction()

kernel_mutant(no_block_barrier counting_sort.cuh:moe_layout.cu
              "__syncthreads();  // every warp has counted" "" moe_of_odd_shapes ".")
kernel_mutant(stale_flags flagged_reduce.cu "Slot(job, half, rank, first + i).write({}, 0);" ""
              reduce_with_flags_back_to_back_from_a_graph "the sums")
kernel_mutant(early_switch switch_reduce.cu "barrier.meet();  // every input is ready" ""
              reduce_in_the_switch "the sums")
kernel_mutant(one_warp_of_peers signals.cuh:control.cu "if (peer == team_.rank) continue;"
              "if (peer == team_.rank || peer >= warp_size) continue;"
              reduce_in_a_whole_domain "between barriers")
kernel_mutant(no_peer_barrier copies.cu "barrier.meet();  // the partners' operands are ready" ""
              copies_transpose_by_pushing_and_by_swapping "blocks of")
kernel_mutant(no_wait_for_pieces moe_dispatch.cu
              "channel.await(round + 1);  // this round's pieces have arrived" "(void)channel;"
              moe_of_every_type "the rows")
kernel_mutant(wrong_row moe_layout.cuh:moe_layout.cu
              "experts.first] + number" "experts.first] + number + 1" moe_of_every_type "the origins")
kernel_mutant(no_wait_for_layout moe_layout.cuh:moe_dispatch.cu
              "if (threadIdx.x < working)" "if (false)" moe_fused_with_plain_copies "the ")
kernel_mutant(slot_reused_early moe_dispatch.cu "dispatch_slots - ahead - 1" "dispatch_slots - ahead"
              moe_in_bulk_reuses_its_slots "the rows")
kernel_mutant(no_wait_for_bulk_load moe_combine.cu "slots.await(i);" ""
              moe_in_bulk_reuses_its_slots "the sums")
kernel_mutant(sort_overlaps_tiles moe_sort.cu "start = tile.below" "start = 0"
              selections_are_sorted_and_rows_ordered "the places")
kernel_mutant(word_lost_between_lines vectors.cuh:rows.cu "from_line_before = last;" ""
              rows_are_cast_and_scattered "cast, ")

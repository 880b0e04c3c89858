#pragma once

#include <string>
#include <vector>

#include "base/coll_op.hpp"
#include "base/options.hpp"
#include "record/case.hpp"
#include "report/nccl_tests_layout.hpp"

namespace moebench {

/// The command line of one of nccl-tests' programs, in moebench's terms.
struct NcclTestsCall {
  /// From "coll" on.
  std::vector<std::string> words;
  NcclTestsSweep sweep;
  /// For --help, all that is to be done is to print this.
  std::string help;
  /// The command line as it was typed.
  std::vector<std::string> typed;
  CollOp op = CollOp::allreduce;
  /// How often the sweep is made; 0 is until the run is stopped.
  std::uint64_t cycles = 1;
  bool register_locally = false;
  /// Empty without -J.
  std::string json_file;

  /// nccl-tests drives that many GPUs from each process.
  int gpus_per_task() const { return static_cast<int>(sweep.threads * sweep.gpus); }
};

/// Options among a call's `words` that `coll` lacks. They are there for the ranks to compare.
std::vector<Option> nccl_tests_options();

/// Whether a program's file name is in nccl-tests' style, as all_reduce_perf is.
bool is_nccl_tests_name(const std::string& program);

/// `words` start with the program. Throws InputError for a flag that cannot be honoured.
NcclTestsCall read_nccl_tests_flags(std::vector<std::string> words, const Texts& variables);

}  // namespace moebench

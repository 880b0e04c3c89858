#pragma once

#include <string>
#include <vector>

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
};

/// Whether a program's file name is in nccl-tests' style, as all_reduce_perf is.
bool is_nccl_tests_name(const std::string& program);

/// `words` start with the program's file name. Throws InputError for a flag or one of nccl-tests'
/// `variables` that cannot be honoured.
NcclTestsCall read_nccl_tests_flags(std::vector<std::string> words, const Texts& variables);

}  // namespace moebench

#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>

#include "base/files.hpp"
#include "tools/nccl_tests/flags.hpp"

namespace moebench {

/// The file of -J, in version 3 of nccl-tests' layout. It is whole JSON after every row, so a run
/// that is cut short leaves one that can be read. Failures are RunErrors.
class NcclTestsJson {
 public:
  /// Throws InputError if no file could be made there.
  static void require_writable(const std::string& path);

  /// If the name is taken, a number is added to it. `environment` is rank 0's, from its record.
  NcclTestsJson(const NcclTestsCall& call, const Texts& environment,
                std::span<const LoggedDevice> devices);

  const std::string& path() const { return path_; }
  void add(const NcclTestsRow& row);
  void finish(const NcclTestsTable& table);

 private:
  /// Adds `text`, and after it an `ending` that the next text replaces.
  void write(const std::string& text, std::string_view ending);

  NcclTestsSweep sweep_;
  std::string path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  bool has_rows_ = false;
};

}  // namespace moebench

#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "core/options.hpp"
#include "transport/communicator.hpp"

namespace moebench {

/// How a run meets its user, where that is not the usual way. Either member may be empty.
struct Presentation {
  /// The run's folder if --out is not given. Collective.
  std::function<std::string(Communicator& world)> folder;
  /// Prints the results in place of `summary`, once the run's tables are written.
  std::function<void(const Arguments& arguments, const std::filesystem::path& run,
                     const std::string& summary)>
      print;
};

}  // namespace moebench

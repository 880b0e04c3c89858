#pragma once

#include <csignal>
#include <fstream>
#include <string>

#include "base/strings.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// Those of the process ids, one a line, that still run. In a container the dead may stay listed.
inline Words still_running(const std::string& ids) {
  Words running;
  for (const std::string& id : split(trim(ids), '\n')) {
    std::string state;
    std::getline(std::ifstream("/proc/" + id + "/stat"), state);
    if (state.find(") Z ") == std::string::npos && kill(std::stoi(id), 0) == 0)
      running.push_back(id);
  }
  return running;
}

}  // namespace moebench::test

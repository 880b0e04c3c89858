#pragma once

#include <string>

#include "core/text.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// Those of the process ids, one a line, that still run. In a container the dead may stay listed.
inline Words still_running(const std::string& ids) {
  Words running;
  for (const std::string& id : split(trim(ids), '\n')) {
    const std::string state(trim(run_program({"ps", "-o", "stat=", "-p", id}).out));
    if (!state.empty() && state[0] != 'Z') running.push_back(id);
  }
  return running;
}

}  // namespace moebench::test

#include "switches.hpp"

#include "topology/switch_tree.hpp"

namespace moebench {

SwitchesOf read_switches(const std::string& path) {
  return
      [tree = read_switch_tree(path)](const std::string& host) { return switches_of(tree, host); };
}

}  // namespace moebench

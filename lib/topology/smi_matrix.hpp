#pragma once

#include <string_view>
#include <vector>

#include "topology/machine.hpp"

namespace moebench {

/// What `nvidia-smi topo -m` prints.
struct SmiMatrix {
  /// Has only the CPUs that are near a GPU, and takes each for a core.
  Machine machine;
  /// NVLinks by the GPUs' positions. Behind switches, each pair shows all the links of a GPU.
  std::vector<std::vector<double>> links;
  std::size_t matrices = 0;  ///< Only the first is read.
};

bool has_smi_matrix(std::string_view text);

/// Passes over the text around the matrix and before its rows. Throws InputError, naming
/// `source_name`, unless there is a whole one.
SmiMatrix parse_smi_matrix(std::string_view text, std::string_view source_name);

}  // namespace moebench

#include "run/job/job_network.hpp"

#include <cstdlib>

#include "base/units.hpp"
#include "record/keys.hpp"

namespace moebench {

NetworkRate job_network(const Arguments& arguments, const MpiRanks& world, const MpiRanks& host,
                        bool on_gpu, Texts& environment) {
  if (arguments.given("--inter-node")) {
    const double rate = parse_rate(arguments.text("--inter-node"), "--inter-node");
    return {rate * host.size(), rate};
  }
  const NodeNics nics = read_nics();
  // Wrapper scripts give each rank the NIC next to it, so the host has those of all its ranks.
  const char* mine = std::getenv(nic_variable(nics, on_gpu).c_str());
  std::vector<std::string> settings(host.size());
  for (int rank = 0; rank < host.size(); ++rank)
    settings[rank] = host.broadcast(mine != nullptr ? mine : "", rank);
  const Network network = choose_network(nics, on_gpu, settings);
  environment[keys::nics] = describe_nics(network);

  const std::string doubt = world.first_text(network.doubt);
  if (!doubt.empty() && host.size() < world.size()) {
    environment[std::string(keys::warning) + "network"] =
        "limit_percent lacks the network's rate: " + doubt + ". --inter-node states the rate";
  }
  return network.rate;
}

}  // namespace moebench

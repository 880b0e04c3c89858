#include <cmath>

#include "base/strings.hpp"
#include "report/normal/expectations.hpp"

namespace moebench {
namespace {

bool has_word(const Run& run, const std::string& key, const char* word) {
  return lower(run.setting(key)).find(word) != std::string::npos;
}

bool is_switched_on(const Run& run, const char* variable) {
  return run.setting(std::string(keys::variable) + variable) == "1";
}

/// What a rank's links carried, in GB/s.
LinkLoad reached_rates(const StoredCase& stored) {
  const MoeShape& shape = stored.exchange.shape;
  const std::size_t row = stored.combines() ? shape.value_row_bytes() : shape.dispatch_row_bytes();
  const LinkLoad bytes =
      stored.call ? stored.call->load() : stored.exchange.direct * static_cast<double>(row);
  return bytes * stored.one->rate_gbs(1);
}

void add_network_causes(const Run& run, const System& system, double ranks_per_node, double rate,
                        std::vector<std::string>& causes) {
  // About the most that TCP gives NCCL.
  constexpr double sockets_GBs = 8;
  const double node_rate = rate * ranks_per_node;
  const double nics = node_rate / system.network_GBps;
  const std::string sent = fmt::format("A node sends {} GB/s", rate_cell(node_rate).text);
  if (has_word(run, keys::nccl_network, "socket") || is_switched_on(run, "NCCL_IB_DISABLE") ||
      has_word(run, std::string(keys::variable) + "NCCL_NET", "socket")) {
    causes.emplace_back(
        "NCCL used sockets in place of InfiniBand or the fabric's plugin; check NCCL_NET, "
        "NCCL_IB_DISABLE and that the plugin is found.");
    return;
  }
  if (has_word(run, keys::gpudirect, "no"))
    causes.emplace_back("GPUDirect RDMA was off, so data passed through host memory.");
  const std::string used = run.setting(keys::nccl_nics);
  if (ranks_per_node > 1 && !used.empty() &&
      static_cast<double>(split(used, ',').size()) < ranks_per_node) {
    causes.push_back(fmt::format("NCCL used {} for {:g} GPUs: {}.",
                                 counted(split(used, ',').size(), "NIC"), ranks_per_node,
                                 excerpt(used)));
  } else if (ranks_per_node > 1 && nics > 0.6 && nics < 1.05) {
    causes.push_back(sent + ", which matches a single NIC; check that each GPU has its own.");
  } else if (node_rate < sockets_GBs && nics < 0.3 && run.setting(keys::nccl_network).empty()) {
    causes.push_back(sent +
                     ", far less than one NIC can. That is how sockets look in place of "
                     "InfiniBand or the fabric's plugin, or a damaged link; NCCL_DEBUG=INFO tells "
                     "which network NCCL took.");
  } else if (causes.empty()) {
    causes.push_back(fmt::format(
        "That is {:.0f} Gb/s for each GPU, as with slower or fewer NICs or a narrow PCIe link. If "
        "the network is meant to be so, give its network_GBps in --system FILE.",
        8 * rate));
  }
}

void add_nvlink_causes(const Run& run, std::vector<std::string>& causes) {
  if (is_switched_on(run, "NCCL_P2P_DISABLE")) {
    causes.emplace_back("NCCL_P2P_DISABLE=1 keeps NCCL off NVLink.");
  } else if (has_word(run, keys::nccl_transports, "shm") &&
             !has_word(run, keys::nccl_transports, "p2p")) {
    causes.emplace_back("NCCL went through host memory in place of NVLink.");
  }
}

}  // namespace

std::vector<std::string> likely_causes(const Run& run, const System& system,
                                       const StoredCase& slow) {
  const std::size_t nodes = slow.call ? slow.call->nodes : slow.exchange.nodes;
  const std::size_t local = ceil_div(slow.one->key.ranks, nodes);
  const LinkLoad rates = reached_rates(slow);
  std::vector<std::string> causes;
  if (local > 1) add_nvlink_causes(run, causes);
  if (nodes > 1) {
    add_network_causes(run, system, static_cast<double>(local), rates.network, causes);
  } else if (rates.node > 0.15 * system.pcie_GBps && rates.node <= system.pcie_GBps) {
    // PCIe may be a generation older than the GPU, and a pair may share it.
    causes.emplace_back(
        "That rate matches PCIe and not NVLink; check 'nvidia-smi nvlink --status'.");
  }
  if (causes.empty())
    causes.emplace_back("The record shows no cause; 'moebench health' tests each link.");
  return causes;
}

}  // namespace moebench

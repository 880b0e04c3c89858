#include "tools/import/logs/nccl/debug.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "tools/import/logs/log.hpp"

namespace moebench {
namespace {

/// Empty if the text lacks `mark`.
std::string_view text_after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + mark.size());
}

std::string_view text_before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

/// "mlx5_0,mlx5_1" from " [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.0.0.1<0>".
std::string listed_nics(std::string_view text) {
  std::vector<std::string> nics;
  for (const std::string& word : split(text_before(text, ";"), ' ')) {
    if (!word.starts_with('[') || word.find(':') == std::string::npos) continue;
    const std::string nic = excerpt(text_before(text_after(word, "]"), ":"));
    if (!nic.empty() && std::ranges::count(nics, nic) == 0) nics.push_back(nic);
  }
  return join(nics, ",");
}

}  // namespace

void NcclDebug::read(std::string_view line) {
  std::string_view version = text_after(line, "NCCL version ");
  version = version.substr(0, version.find_first_not_of("0123456789."));
  if (std::ranges::count(version, '.') == 2 && is_digit(version.back()))
    versions_.insert(excerpt(version));

  const std::string_view message = trim(text_after(line, "NCCL INFO "));
  if (message.starts_with("Using network ")) {
    networks_.insert(excerpt(text_after(message, "network ")));
  } else if (message.starts_with("Channel ") || message.starts_with("Ring ") ||
             message.starts_with("CollNet ")) {
    read_channel(text_after(message, " via "));
  } else if (!text_after(message, "GPU Direct RDMA Enabled for GPU").empty()) {
    gpudirect_ = std::max(gpudirect_, GpuDirect::enabled);
  } else if (!text_after(message, "GPU Direct RDMA Disabled").empty()) {
    gpudirect_ = std::max(gpudirect_, GpuDirect::disabled);
  } else if (message.starts_with("NET/")) {
    const std::string nics = listed_nics(text_after(message, " : Using"));
    if (!nics.empty()) (message.starts_with("NET/Socket") ? socket_nics_ : rdma_nics_).insert(nics);
  } else if (to_integer(text_before(text_after(message, "collnet channels, "), " nvls")) > 0) {
    // NVLS prints no line for a channel, only their count.
    transports_.insert("NVLS");
  }
}

/// A route is "P2P/CUMEM", "NET/AWS Libfabric/0/GDRDMA" or the like.
void NcclDebug::read_channel(std::string_view route) {
  if (route.starts_with("direct shared memory")) transports_.insert("SHM");
  const std::string_view transport = text_before(route, "/");
  if (transport == route || transport.empty()) return;
  transports_.insert(excerpt(transport));
  const std::string_view network = text_after(route, "/");
  const std::string_view device = text_after(network, "/");
  if (transport != "NET" || device.empty()) return;
  channel_networks_.insert(excerpt(text_before(network, "/")));
  const bool direct = device.find("/GDRDMA") != std::string_view::npos;
  gpudirect_ = std::max(gpudirect_, direct ? GpuDirect::channel_with : GpuDirect::channel_without);
}

void NcclDebug::store(Imported& imported) const {
  const auto add = [&](const char* key, const std::set<std::string>& values) {
    for (const std::string& value : values) imported.environment[key].insert(value);
  };
  const std::set<std::string>& networks = networks_.empty() ? channel_networks_ : networks_;
  const bool sockets = networks.empty() ? rdma_nics_.empty() : networks.contains("Socket");
  add(keys::nccl, versions_);
  add(keys::nccl_network, networks);
  if (sockets) add(keys::nccl_nics, socket_nics_);
  if (!sockets || networks.size() > 1) add(keys::nccl_nics, rdma_nics_);
  add(keys::nccl_transports, transports_);
  if (gpudirect_ == GpuDirect::unknown) return;
  const bool used = gpudirect_ == GpuDirect::enabled || gpudirect_ == GpuDirect::channel_with;
  add(keys::gpudirect, {used ? "yes" : "no"});
}

}  // namespace moebench

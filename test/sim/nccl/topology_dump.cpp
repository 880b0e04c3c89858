#include <cstdlib>
#include <fstream>

#include "sim/nccl/communicator.hpp"

namespace moebench::sim {

void dump_topology(const NcclRank& self) {
  const char* path = std::getenv("NCCL_TOPO_DUMP_FILE");
  const char* writer = std::getenv("NCCL_TOPO_DUMP_FILE_RANK");
  if (path == nullptr || std::to_string(self.rank) != (writer != nullptr ? writer : "0")) return;

  // The communicator's GPUs on this host, each with four links to a switch.
  std::ofstream file(path);
  file << "<system version=\"1\">\n  <cpu numaid=\"0\">\n";
  for (int rank = 0; rank < self.ranks; ++rank) {
    const Board::Seat& seat = self.board().seats[rank];
    if (seat.host != self.board().seats[self.rank].host) continue;
    file << "    <pci busid=\"" << pci_bus_id(seat.gpu)
         << R"(" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">)"
         << "\n      <gpu dev=\"" << seat.gpu << "\" rank=\"" << rank << "\">\n";
    if (driver().machine.peer_access)
      file << R"(        <nvlink target="0000:05:00.0" count="4" tclass="0x068000"/>)" << '\n';
    file << "      </gpu>\n    </pci>\n";
  }
  file << "  </cpu>\n</system>\n";
}

}  // namespace moebench::sim

#include "comm/cuda/descriptor.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

namespace moebench::comm {
namespace {

struct SocketName {
  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length = sizeof address;
};

/// One byte and one descriptor, to or from `peer`.
struct Datagram {
  explicit Datagram(const SocketName& name) : peer(name) {}

  SocketName peer;
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_name = &peer.address,
                 .msg_namelen = peer.length,
                 .msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};

  cmsghdr* rights() { return reinterpret_cast<cmsghdr*>(control.data()); }
};

}  // namespace

// No call blocks, so whichever fails, the only outcome is that nothing arrives.
void broadcast_descriptor(const MpiRanks& host, Descriptor& descriptor, int root) {
  const Descriptor own(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  SocketName name;
  // Without a path, Linux picks an unused name that is not in the file system.
  auto* address = reinterpret_cast<sockaddr*>(&name.address);
  if (own.number < 0 || bind(own.number, address, sizeof(sa_family_t)) != 0 ||
      getsockname(own.number, address, &name.length) != 0) {
    name.length = 0;
  }
  const std::vector<SocketName> names = host.all_gather(name);
  for (int rank = 0; host.rank() == root && rank < host.size(); ++rank) {
    if (rank == root) continue;
    Datagram sent(names[rank]);
    sent.rights()->cmsg_len = CMSG_LEN(sizeof(int));
    sent.rights()->cmsg_level = SOL_SOCKET;
    sent.rights()->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(sent.rights()), &descriptor.number, sizeof(int));
    sendmsg(own.number, &sent.message, 0);
  }
  check_mpi(MPI_Barrier(host.handle()), "MPI_Barrier");
  Datagram received({});
  if (host.rank() == root || recvmsg(own.number, &received.message, MSG_CMSG_CLOEXEC) != 1) return;
  // Any process of the host could have sent it.
  if (received.rights()->cmsg_type == SCM_RIGHTS &&
      std::memcmp(&received.peer.address, &names[root].address, sizeof(sockaddr_un)) == 0) {
    std::memcpy(&descriptor.number, CMSG_DATA(received.rights()), sizeof(int));
  }
}

}  // namespace moebench::comm

#include "base/mpi/descriptor.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace moebench {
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

void send_descriptor(const Descriptor& socket, const SocketName& to, const Descriptor& descriptor) {
  Datagram sent(to);
  sent.rights()->cmsg_len = CMSG_LEN(sizeof(int));
  sent.rights()->cmsg_level = SOL_SOCKET;
  sent.rights()->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(sent.rights()), &descriptor.number, sizeof(int));
  if (socket.number >= 0) sendmsg(socket.number, &sent.message, 0);
}

void receive_descriptor(const Descriptor& socket, const SocketName& from, Descriptor& descriptor) {
  Datagram received({});
  if (socket.number < 0 || recvmsg(socket.number, &received.message, MSG_CMSG_CLOEXEC) != 1) return;
  // Any process of the host could have sent it.
  if (received.rights()->cmsg_type == SCM_RIGHTS &&
      std::memcmp(&received.peer.address, &from.address, sizeof(sockaddr_un)) == 0) {
    std::memcpy(&descriptor.number, CMSG_DATA(received.rights()), sizeof(int));
  }
}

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
  // A socket's buffer holds only some 200 datagrams that are yet to be read.
  constexpr int batch = 64;
  for (int first = 0; first < host.size(); first += batch) {
    const int end = std::min(first + batch, host.size());
    for (int rank = first; host.rank() == root && rank < end; ++rank) {
      if (rank != root) send_descriptor(own, names[rank], descriptor);
    }
    check_mpi(MPI_Barrier(host.handle()), "MPI_Barrier");
    if (host.rank() != root && first <= host.rank() && host.rank() < end)
      receive_descriptor(own, names[root], descriptor);
  }
}

}  // namespace moebench

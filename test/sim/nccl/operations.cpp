#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "sim/cuda/allocations.hpp"
#include "sim/nccl/communicator.hpp"
#include "sim/nccl/reduction.hpp"

namespace moebench::sim {
namespace {

using Bytes = std::span<std::byte>;

/// The calls between ncclGroupStart and ncclGroupEnd; a call outside is a group of its own.
struct Group {
  int depth = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  bool doomed = false;
  std::vector<std::function<void(NcclRank&)>> collectives;
  std::vector<Message> sends;
  std::vector<Message> receives;
};

Group& open_group() {
  thread_local Group group;
  return group;
}

bool overlap(Bytes a, Bytes b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() &&
         b.data() < a.data() + a.size();
}

/// Returns whether the messages arrived.
bool exchange(NcclRank& self, const std::vector<Message>& sends,
              const std::vector<Message>& receives) {
  if (const auto mismatch = self.board().exchange(self.rank, sends, receives, self.aborted)) {
    print_refusal("an NCCL operation", *mismatch);
    self.fail(ncclInvalidUsage, *mismatch);
  }
  return !self.aborted;
}

void run(NcclRank& self, const Group& group) {
  if (group.doomed) return self.fail(ncclRemoteError, "a simulated link went down");
  for (const auto& collective : group.collectives) collective(self);
  exchange(self, group.sends, group.receives);
}

ncclResult_t launch_group() {
  const Group group = std::exchange(open_group(), {});
  if (group.comm == nullptr) return ncclSuccess;
  for (const Message& receive : group.receives) {
    for (const Message& send : group.sends) {
      require(!overlap(send.data, receive.data), ncclInvalidArgument,
              "a group receives into memory that it sends");
    }
  }
  const std::shared_ptr<NcclRank> self = ready_rank(group.comm);
  const std::shared_ptr<Stream> stream = stream_of(group.stream).shared_from_this();
  stream->awaits_nccl = true;
  self->held = stream;
  return self->start({[] { return true; },
                      [=] {
                        if (stream->captured.capture) {
                          return stream->submit(
                              [self, group, token = self->graph_token] { run(*self, group); });
                        }
                        stream->submit([self, group] { run(*self, group); }, {self->last_work});
                        self->last_work = stream->end();
                      }});
}

/// The frame of every operation: checks what all have in common and lets `add` join the group.
ncclResult_t operation(const char* name, ncclComm_t comm, cudaStream_t stream, Envelope envelope,
                       const std::function<void(NcclRank&, Group&)>& add) {
  return nccl_call(name, [&] {
    NcclRank& self = *ready_rank(comm);
    Group& group = open_group();
    require(element_bytes(envelope.type) > 0, ncclInvalidArgument, "the type is unknown");
    require(envelope.redop <= ncclAvg, ncclInvalidArgument, "the reduction is unknown");
    require(envelope.root >= 0 && envelope.root < self.ranks, ncclInvalidArgument,
            "the root or peer is not a rank of the communicator");
    require(stream_of(stream).device == self.device, ncclInvalidArgument,
            "the stream and the communicator belong to different devices");
    require(group.comm == nullptr || (group.comm == comm && group.stream == stream),
            ncclInvalidUsage, "groups of several communicators or streams are not simulated");
    add(self, group);
    group.comm = comm;
    group.stream = stream;
    if (driver().injects_failure(name)) group.doomed = true;
    return group.depth > 0 ? ncclSuccess : launch_group();
  });
}

Bytes device_range(NcclRank& self, const void* data, std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return {};
  const Allocation* allocation = find_allocation(data, bytes);
  require(allocation != nullptr && (!allocation->on_device() || allocation->device == self.device),
          ncclInvalidArgument, "a buffer is not memory of the communicator's device");
  if (stream_of(stream).captured.capture) {
    ++allocation->users();
    self.graph_buffers.push_back(data);
  }
  return {static_cast<std::byte*>(const_cast<void*>(data)), bytes};
}

Envelope named(const char* name, Envelope envelope) {
  std::snprintf(envelope.call.data(), envelope.call.size(), "%s", name);
  return envelope;
}

/// What sets a collective apart. A block is `count` elements.
struct Shape {
  bool from_root = false;
  bool to_root = false;
  /// Whether the input, or the output, has a block for each rank.
  bool sends_blocks = false;
  bool receives_blocks = false;
  bool reduces = false;
};

/// Every rank hears from every other, if only an envelope, so that any disagreement is found.
void run_collective(NcclRank& self, const Shape& shape, const Envelope& envelope, Bytes in,
                    Bytes out) {
  const std::size_t block = envelope.count * element_bytes(envelope.type);
  std::vector<std::byte> parts(self.ranks * block);
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (int peer = 0; peer < self.ranks; ++peer) {
    const bool gives = !in.empty() && (!shape.to_root || peer == envelope.root);
    const bool takes = !out.empty() && (!shape.from_root || peer == envelope.root);
    sends.push_back({peer, envelope,
                     gives ? in.subspan(shape.sends_blocks ? peer * block : 0, block) : Bytes()});
    receives.push_back(
        {peer, envelope, takes ? Bytes(parts).subspan(peer * block, block) : Bytes()});
  }
  if (!exchange(self, sends, receives) || out.empty()) return;
  if (shape.reduces)
    return reduce_parts(out, parts.data(), self.ranks, envelope.type, envelope.redop);
  std::memcpy(out.data(), &parts[shape.from_root ? envelope.root * block : 0], out.size());
}

ncclResult_t collective(const char* name, Shape shape, const void* send, void* receive,
                        Envelope envelope, ncclComm_t comm, cudaStream_t stream) {
  return operation(name, comm, stream, envelope, [&](NcclRank& self, Group& group) {
    const std::size_t block = envelope.count * element_bytes(envelope.type);
    const bool root = self.rank == envelope.root;
    const auto range = [&](const void* data, bool used, bool blocks) {
      return device_range(self, data, used ? block * (blocks ? self.ranks : 1) : 0, stream);
    };
    const Bytes in = range(send, root || !shape.from_root, shape.sends_blocks);
    const Bytes out = range(receive, root || !shape.to_root, shape.receives_blocks);
    if (overlap(in, out)) {
      const std::size_t own = self.rank * block;
      require(!(shape.sends_blocks && shape.receives_blocks) &&
                  in.data() + (shape.sends_blocks ? own : 0) ==
                      out.data() + (shape.receives_blocks ? own : 0),
              ncclInvalidArgument, "the buffers overlap, but not as in-place operation requires");
    }
    group.collectives.emplace_back([=, label = named(name, envelope)](NcclRank& rank) {
      run_collective(rank, shape, label, in, out);
    });
  });
}

ncclResult_t point_to_point(const char* name, std::vector<Message> Group::* list, const void* data,
                            std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                            cudaStream_t stream) {
  return operation(
      name, comm, stream, {.type = type, .root = peer}, [&](NcclRank& self, Group& group) {
        (group.*list)
            .push_back({peer, named("ncclSend/ncclRecv", {{}, count, type}),
                        device_range(self, data, count * element_bytes(type), stream)});
      });
}

}  // namespace
}  // namespace moebench::sim

using namespace moebench::sim;

ncclResult_t ncclGroupStart() {
  ++open_group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return nccl_call(__func__, [] {
    require(open_group().depth > 0, ncclInvalidUsage, "no group is open");
    require(!driver().injects_failure("ncclGroupEnd"), ncclInternalError, "a simulated failure");
    if (open_group().depth == 1 && open_group().comm == nullptr && !open_group().doomed) {
      open_group() = {};
      require(false, ncclInvalidUsage, "the group is empty, which crashes NCCL 2.19 to 2.25");
    }
    return --open_group().depth > 0 ? ncclSuccess : launch_group();
  });
}

ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return point_to_point(__func__, &Group::sends, data, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return point_to_point(__func__, &Group::receives, data, count, type, peer, comm, stream);
}

ncclResult_t ncclAllReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t redop, ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, {.reduces = true}, send, receive, {{}, count, type, redop}, comm,
                    stream);
}

ncclResult_t ncclReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t redop, int root, ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, {.to_root = true, .reduces = true}, send, receive,
                    {{}, count, type, redop, root}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t redop, ncclComm_t comm,
                               cudaStream_t stream) {
  return collective(__func__, {.sends_blocks = true, .reduces = true}, send, receive,
                    {{}, count, type, redop}, comm, stream);
}

ncclResult_t ncclAllGather(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, {.receives_blocks = true}, send, receive, {{}, count, type}, comm,
                    stream);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, {.from_root = true}, send, receive, {{}, count, type, ncclSum, root},
                    comm, stream);
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
ncclResult_t ncclAlltoAll(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return collective(__func__, {.sends_blocks = true, .receives_blocks = true}, send, receive,
                    {{}, count, type}, comm, stream);
}
#endif

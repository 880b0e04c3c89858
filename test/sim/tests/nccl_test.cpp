#include <nccl.h>

#include <numeric>

#include "base/minifloat.hpp"
#include "simulated.hpp"

namespace moebench::test {
namespace {

/// Non-blocking communicators let one thread play all three ranks.
class Nccl : public Simulated {
 protected:
  static constexpr int ranks = 3;

  void SetUp() override {
    Simulated::SetUp();
    join({0, 1, 2});
    for (int rank = 0; rank < ranks; ++rank) {
      ASSERT_EQ(settle(rank), ncclSuccess);
      cudaSetDevice(rank);
      streams.push_back(new_stream());
    }
    cudaSetDevice(0);
  }

  void TearDown() override {
    for (ncclComm_t comm : comms) ncclCommAbort(comm);
  }

  void join(const std::vector<int>& devices) {
    TearDown();
    comms.assign(devices.size(), nullptr);
    ncclUniqueId id{};
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const auto count = static_cast<int>(devices.size());
    for (int rank = 0; rank < count; ++rank) {
      cudaSetDevice(devices[rank]);
      EXPECT_EQ(ncclCommInitRankConfig(&comms[rank], count, id, rank, &config), ncclInProgress);
    }
  }

  ncclResult_t state(int rank) {
    ncclResult_t result = ncclInternalError;
    EXPECT_EQ(ncclCommGetAsyncError(comms[rank], &result), ncclSuccess);
    return result;
  }

  ncclResult_t settle(int rank) {
    while (state(rank) == ncclInProgress) continue;
    return state(rank);
  }

  /// Each rank makes its call, and its stream starts.
  void start_all(const std::function<ncclResult_t(int, ncclComm_t, cudaStream_t)>& call) {
    for (int rank = 0; rank < ranks; ++rank) {
      cudaSetDevice(rank);
      EXPECT_EQ(call(rank, comms[rank], streams[rank]), ncclInProgress);
      EXPECT_EQ(settle(rank), ncclSuccess);
      cudaStreamQuery(streams[rank]);
    }
  }

  /// Runs `call(in, out, rank, comm, stream)` on each rank's input, and returns the outputs.
  template <class Value = int, class Call>
  std::vector<std::vector<Value>> outputs(const std::vector<std::vector<Value>>& inputs,
                                          std::size_t length, Call call) {
    std::vector<Value*> out;
    start_all([&](int rank, ncclComm_t comm, cudaStream_t stream) {
      out.push_back(on_device(std::vector<Value>(length)));
      return call(on_device(inputs[rank]), out.back(), rank, comm, stream);
    });
    std::vector<std::vector<Value>> results;
    for (int rank = 0; rank < ranks; ++rank) {
      cudaStreamSynchronize(streams[rank]);
      results.emplace_back(out[rank], out[rank] + length);
    }
    return results;
  }

  ncclResult_t sum(void* in, void* out, std::size_t count) {
    return ncclAllReduce(in, out, count, ncclInt32, ncclSum, comms[0], streams[0]);
  }

  std::vector<ncclComm_t> comms;
  std::vector<cudaStream_t> streams;
};

using Table = std::vector<std::vector<int>>;

TEST_F(Nccl, CollectivesPutEachBlockInItsPlace) {
  const Table in{{1, 2, 3}, {10, 20, 30}, {100, 200, 300}};
  EXPECT_EQ(outputs(in, 3,
                    [](int* from, int* to, int, auto... where) {
                      return ncclAllGather(from, to, 1, ncclInt32, where...);
                    }),
            Table(3, {1, 10, 100}));
  EXPECT_EQ(outputs(in, 1,
                    [](int* from, int* to, int, auto... where) {
                      return ncclReduceScatter(from, to, 1, ncclInt32, ncclSum, where...);
                    }),
            (Table{{111}, {222}, {333}}));
  EXPECT_EQ(outputs(in, 2,
                    [](int* from, int* to, int, auto... where) {
                      return ncclBroadcast(from, to, 2, ncclInt32, 1, where...);
                    }),
            Table(3, {10, 20}));
  EXPECT_EQ(outputs(in, 2,
                    [](int* from, int* to, int, auto... where) {
                      return ncclReduce(from, to, 2, ncclInt32, ncclProd, 2, where...);
                    }),
            (Table{{0, 0}, {0, 0}, {1000, 8000}}));
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
  EXPECT_EQ(outputs(in, 3,
                    [](int* from, int* to, int, auto... where) {
                      return ncclAlltoAll(from, to, 1, ncclInt32, where...);
                    }),
            (Table{{1, 10, 100}, {2, 20, 200}, {3, 30, 300}}));
#endif
}

TEST_F(Nccl, ReducesWithNcclsArithmetic) {
  const auto all_reduce = [](ncclDataType_t type, ncclRedOp_t redop) {
    return [=](void* from, void* to, int, auto... where) {
      return ncclAllReduce(from, to, 1, type, redop, where...);
    };
  };
  const Table in{{-9}, {4}, {-3}};
  EXPECT_EQ(outputs(in, 1, all_reduce(ncclInt32, ncclMin)), Table(3, {-9}));
  EXPECT_EQ(outputs(in, 1, all_reduce(ncclInt32, ncclMax)), Table(3, {4}));
  EXPECT_EQ(outputs(in, 1, all_reduce(ncclInt32, ncclAvg)), Table(3, {-2}));
  // 256 + 1 rounds back to 256 in BF16, twice.
  const std::vector<std::vector<std::uint16_t>> halves{{to_bf16(256)}, {to_bf16(1)}, {to_bf16(1)}};
  EXPECT_EQ(from_bf16(outputs(halves, 1, all_reduce(ncclBfloat16, ncclSum))[0][0]), 256);
  // Scaling first keeps the average from overflowing.
  const std::vector<std::vector<float>> large(3, {3e38F});
  EXPECT_FLOAT_EQ(outputs(large, 1, all_reduce(ncclFloat32, ncclAvg))[0][0], 3e38F);
}

TEST_F(Nccl, AGroupPassesLongMessagesRoundARing) {
  constexpr int count = 100'000;
  Table in(ranks, std::vector<int>(count));
  for (int rank = 0; rank < ranks; ++rank) std::iota(in[rank].begin(), in[rank].end(), rank);
  const Table out = outputs(in, count, [](int* from, int* to, int rank, auto... where) {
    ncclGroupStart();
    ncclSend(from, count, ncclInt32, (rank + 1) % ranks, where...);
    ncclRecv(to, count, ncclInt32, (rank + 2) % ranks, where...);
    return ncclGroupEnd();
  });
  EXPECT_TRUE(out == (Table{in[2], in[0], in[1]}));
}

TEST_F(Nccl, ASendWithoutAReceiveHangsUntilAborted) {
  ncclSend(on_device({1}), 1, ncclInt32, 1, comms[0], streams[0]);
  settle(0);
  for (int look = 0; look < 5; ++look) EXPECT_EQ(cudaStreamQuery(streams[0]), cudaErrorNotReady);
  ncclCommAbort(comms[0]);
  comms.erase(comms.begin());
  EXPECT_EQ(cudaStreamSynchronize(streams[0]), cudaSuccess);
}

TEST_F(Nccl, RanksThatDisagreeGetAnAsynchronousError) {
  start_all([](int rank, ncclComm_t comm, cudaStream_t stream) {
    int* data = on_device({1, 2});
    return ncclAllReduce(data, data, rank == 2 ? 1 : 2, ncclInt32, ncclSum, comm, stream);
  });
  while (state(2) == ncclSuccess) cudaStreamQuery(streams[2]);
  EXPECT_EQ(state(2), ncclInvalidUsage);
  EXPECT_THAT(ncclGetLastError(comms[2]), AllOf(HasSubstr("count 1"), HasSubstr("count 2")));
  EXPECT_EQ(ncclCommDestroy(comms[2]), ncclInvalidArgument);
}

TEST_F(Nccl, AnInjectedErrorComesLateAndBlocksTheStream) {
  machine.failing_call = "ncclAllReduce";
  sim::become(machine);
  int* data = on_device({1});
  sum(data, data, 1);
  EXPECT_EQ(settle(0), ncclSuccess);
  while (state(0) == ncclSuccess) cudaStreamQuery(streams[0]);
  EXPECT_EQ(state(0), ncclRemoteError);
  EXPECT_EQ(cudaStreamQuery(streams[0]), cudaErrorNotReady);
}

TEST_F(Nccl, NothingMayDependOnACallInProgress) {
  int* data = on_device({1});
  cudaEvent_t event = new_event();
  EXPECT_EQ(sum(data, data, 1), ncclInProgress);
  EXPECT_EQ(state(0), ncclInProgress);
  EXPECT_EQ(cudaEventRecord(event, streams[0]), cudaErrorIllegalState);
  EXPECT_EQ(sum(data, data, 1), ncclInvalidArgument);
  EXPECT_EQ(settle(0), ncclSuccess);
  EXPECT_EQ(cudaEventRecord(event, streams[0]), cudaSuccess);
}

TEST_F(Nccl, RefusesTwoRanksOnOneGpu) {
  join({0, 1, 1});
  EXPECT_EQ(settle(0), ncclInvalidUsage);
  EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr("the same GPU"));
}

TEST_F(Nccl, RefusesBadArguments) {
  int* data = on_device({1, 2, 3});
  int host = 0;
  EXPECT_EQ(sum(&host, data, 1), ncclInvalidArgument);
  EXPECT_EQ(sum(data, data, 4), ncclInvalidArgument);
  EXPECT_EQ(sum(data, data + 1, 2), ncclInvalidArgument);
  EXPECT_EQ(ncclAllGather(data + 1, data, 1, ncclInt32, comms[0], streams[0]), ncclInvalidArgument);
  EXPECT_EQ(ncclSend(data, 1, ncclInt32, ranks, comms[0], streams[0]), ncclInvalidArgument);
  EXPECT_EQ(ncclSend(data, 1, ncclInt32, 1, comms[0], streams[1]), ncclInvalidArgument);
  EXPECT_EQ(ncclSend(data, 1, ncclInt32, 0, comms[1], streams[1]), ncclInvalidArgument);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
  ncclGroupStart();
  ncclSend(data, 1, ncclInt32, 1, comms[0], streams[0]);
  ncclRecv(data, 1, ncclInt32, 1, comms[0], streams[0]);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
}

TEST_F(Nccl, ACommunicatorOutlivesItsGraphs) {
  int* data = on_device({1});
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeThreadLocal);
  sum(data, data, 1);
  settle(0);
  cudaStreamEndCapture(streams[0], &graph);
  EXPECT_EQ(ncclCommFinalize(comms[0]), ncclInvalidUsage);
  cudaGraphDestroy(graph);
  EXPECT_EQ(ncclCommFinalize(comms[0]), ncclInProgress);
  EXPECT_EQ(settle(0), ncclSuccess);
  EXPECT_EQ(sum(data, data, 1), ncclInvalidArgument);
  EXPECT_EQ(ncclCommDestroy(comms[0]), ncclSuccess);
  comms.erase(comms.begin());
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
TEST_F(Nccl, WindowsNeedNcclsMemoryAndAllRanks) {
  std::vector<ncclWindow_t> windows(ranks);
  std::vector<void*> data(ranks);
  const auto enrol = [&](int rank, void* buffer) {
    return ncclCommWindowRegister(comms[rank], buffer, 4, &windows[rank], NCCL_WIN_COLL_SYMMETRIC);
  };
  EXPECT_EQ(enrol(0, on_device({1})), ncclInvalidArgument);
  for (int rank = 0; rank < ranks; ++rank) {
    ncclMemAlloc(&data[rank], 4);
    EXPECT_EQ(enrol(rank, data[rank]), ncclInProgress);
    state(0);
    EXPECT_EQ(state(0), rank < ranks - 1 ? ncclInProgress : ncclSuccess);
  }
  cudaIpcMemHandle_t handle{};
  EXPECT_EQ(cudaIpcGetMemHandle(&handle, data[0]), cudaErrorInvalidValue);
  EXPECT_EQ(ncclMemFree(data[0]), ncclInvalidArgument);
  EXPECT_EQ(ncclCommWindowDeregister(comms[0], windows[0]), ncclSuccess);
  EXPECT_EQ(ncclMemFree(data[0]), ncclSuccess);
}
#endif

}  // namespace
}  // namespace moebench::test

#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "kernels/cuda/team.hpp"

namespace moebench::testing {

using Bytes = std::vector<std::byte>;

/// Returns `program`'s exit status. Without a GPU it says why, and returns CTest's code for a skip.
int run_on_gpu(const std::function<int()>& program);

/// Throws unless the call succeeded.
void ok(cudaError_t status);

const cudaDeviceProp& gpu();
bool simulated();
/// What each of `ranks` virtual ranks may use, so that all their kernels are resident together.
int blocks_each(int ranks);

/// Zeroed device memory. Its transfers wait for the whole device, before and after.
class Memory {
 public:
  /// `skew` bytes past an aligned address.
  explicit Memory(std::size_t bytes, std::size_t skew = 0);
  template <class T>
  explicit Memory(const std::vector<T>& values, std::size_t skew = 0)
      : Memory(values.size() * sizeof(T), skew) {
    put(values);
  }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(base_.get() + skew_);
  }
  std::size_t size() const { return bytes_; }

  template <class T>
  void put(const std::vector<T>& values) const {
    transfer(data(), values.data(), values.size() * sizeof(T));
  }
  /// Also fails if a kernel wrote past the end.
  template <class T = std::byte>
  std::vector<T> get() const {
    std::vector<T> values(bytes_ / sizeof(T));
    transfer(values.data(), data(), bytes_);
    check_margin();
    return values;
  }

 private:
  static void transfer(void* to, const void* from, std::size_t bytes);
  void check_margin() const;

  std::size_t bytes_;
  std::size_t skew_;
  std::unique_ptr<std::byte, cudaError_t (*)(void*)> base_;
};

/// Owns a stream, an event or the like.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

/// Zeroed host memory that kernels can reach.
Owned<void*> allocate_mapped(std::size_t bytes);

/// Ranks that share one GPU, with a stream each.
class VirtualRanks {
 public:
  using Work = std::function<void(cudaStream_t, const cuda::Team&)>;

  explicit VirtualRanks(int size, double timeout_seconds = 60);

  int size() const { return static_cast<int>(streams_.size()); }
  cuda::FailureWord& failure() const { return *team_.timeout.word; }

  /// Queues every rank's work and waits for it.
  void try_run(const Work& work);
  /// The same, but no kernel may give up.
  void run(const Work& work);
  /// Keeps every rank's work as a graph, and returns work that launches it.
  Work capture(const Work& work);

 private:
  cuda::Team team_of(int rank) const;

  Owned<void*> word_;
  std::vector<Owned<cudaStream_t>> streams_;
  std::vector<Memory> signals_;
  std::vector<Owned<cudaGraphExec_t>> graphs_;
  cuda::Team team_;
};

/// Holds a rank up for long enough that the others get as far as they can without it.
void fall_behind(cudaStream_t stream);
/// By a kernel, since a copy engine could hold one rank's copy up behind another's.
void copy_in_turn(cudaStream_t stream, const Memory& to, const Memory& from);

}  // namespace moebench::testing

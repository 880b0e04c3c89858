#include "run/job/run_folder.hpp"

#include <random>

#include "base/files.hpp"
#include "record/recovery.hpp"
#include "record/run_directory.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

/// The bytes leave only once the receiver has asked for them.
void send_image(const MpiRanks& world, int to, const RankImage& image) {
  const std::array<std::size_t, 2> header{image.bytes.size(), image.journal ? 1U : 0U};
  char ready = 0;
  Messages messages(world.handle());
  messages.receive(&ready, 1, to);
  messages.wait_all();
  messages.send(header.data(), sizeof header, to);
  messages.send(image.bytes.data(), image.bytes.size(), to);
  messages.wait_all();
}

RankImage receive_image(const MpiRanks& world, int from) {
  std::array<std::size_t, 2> header{};
  const char ready = 1;
  Messages messages(world.handle());
  messages.send(&ready, 1, from);
  messages.receive(header.data(), sizeof header, from);
  messages.wait_all();
  RankImage image{header[1] != 0, std::string(header[0], '\0')};
  messages.receive(image.bytes.data(), image.bytes.size(), from);
  messages.wait_all();
  return image;
}

/// Keeps the first error of steps that must all be taken, since other ranks wait for them.
class FirstError {
 public:
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (message_.empty()) message_ = error.what();
    }
  }
  void raise_on_all(MpiRanks& world) const {
    agree_on_input(world, [&] {
      if (!message_.empty()) throw InputError("{}", message_);
    });
  }

 private:
  std::string message_;
};

}  // namespace

RunFolder::RunFolder(fs::path path, MpiRanks& world, Heartbeat& heartbeat)
    : path_(std::move(path)), world_(world), heartbeat_(heartbeat) {
  // A name that nobody has looked up before, so that no node has its absence cached.
  const fs::path marker =
      path_ / "raw" / world.broadcast(fmt::format("{:08x}.partial", std::random_device()()), 0);
  agree_on_input(world, [&] { make_raw_folder(path_); });
  agree_on_input(world, [&] {
    if (world.rank() == 0) replace_file(marker, "");
  });
  std::error_code unknown;
  shared_ = world.all_gather(static_cast<char>(fs::exists(marker, unknown)));
  if (world.rank() == 0) fs::remove(marker, unknown);
}

void RunFolder::gather(bool offer) {
  FirstError error;
  if (!shared()) {
    RankImage image;
    if (offer) error.attempt([&] { image = load_image(path_, world_.rank()).value_or(image); });
    send_image(world_, 0, image);
  }
  for (int rank = 1; world_.rank() == 0 && rank < world_.size(); ++rank) {
    if (shared_[rank] != 0) continue;
    const RankImage image = receive_image(world_, rank);
    if (!image.bytes.empty()) error.attempt([&] { store_image(path_, rank, image); });
    heartbeat_.beat();
  }
  error.raise_on_all(world_);
}

std::optional<RankRecord> RunFolder::fetch_copy(std::string& damage) {
  FirstError error;
  const std::string bytes = shared() ? "" : receive_image(world_, 0).bytes;
  for (int rank = 1; world_.rank() == 0 && rank < world_.size(); ++rank) {
    if (shared_[rank] != 0) continue;
    RankImage copy;
    error.attempt([&] {
      const auto stored = take_over_rank(path_, rank);
      if (!stored) return;
      copy.bytes = pack_record(stored->record);
      if (damage.empty()) damage = stored->damage;
    });
    send_image(world_, rank, copy);
    heartbeat_.beat();
  }
  error.raise_on_all(world_);
  if (bytes.empty()) return std::nullopt;
  return unpack_record(bytes);
}

}  // namespace moebench

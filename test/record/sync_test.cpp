// A power cut cannot be staged, so these tests watch what is on the disk at each fsync.
#include <unistd.h>

#include <cerrno>
#include <set>

#include "base/strings.hpp"
#include "record/recovery.hpp"
#include "record/run_directory.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

/// While it exists, it notes each sync as what was synced and the files in raw/ at that moment.
struct Disk {
  Disk() { watching = this; }
  ~Disk() { watching = nullptr; }
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;

  static std::string kind_of(const fs::path& path) {
    const std::vector<std::string> parts = split(path.filename().string(), '.');
    return parts.size() == 1 ? parts[0] : parts[1] + (parts.size() > 2 ? ".partial" : "");
  }
  std::string files() const {
    std::set<std::string> kinds;
    for (const auto& entry : fs::directory_iterator(scratch.path("raw")))
      kinds.insert(kind_of(entry.path()));
    return join(std::vector(kinds.begin(), kinds.end()), " ");
  }
  int sync(int descriptor) {
    const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
    EXPECT_TRUE(fs::is_directory(path) || fs::file_size(path) > 0) << path;
    syncs.push_back(kind_of(path) + ": " + files());
    if (kind_of(path) != failing) return 0;
    errno = error;
    return -1;
  }

  static inline Disk* watching = nullptr;
  Scratch scratch;
  std::vector<std::string> syncs;
  std::string failing;
  int error = EIO;
};

TEST(Sync, ASuccessorAndItsNameAreOnTheDiskBeforeAFileGoes) {
  Disk disk;
  const fs::path run = disk.scratch.path();
  const std::string file = "h5.partial: h5.partial journal", folder = "raw: h5 journal";
  const std::string journal = "journal.partial: h5 journal.partial";
  const auto syncs = [&] { return std::exchange(disk.syncs, {}); };

  finish_rank(*start_rank(run, {}));
  EXPECT_THAT(syncs(), ElementsAre(file, folder));
  const auto resumed = restart_rank(run, {});
  EXPECT_THAT(syncs(), ElementsAre(journal, folder));
  settle_rank(run, 0, resumed->id(), {});
  EXPECT_THAT(syncs(), ElementsAre(file, folder));
  store_image(run, 0, {true, "a journal"});
  EXPECT_THAT(syncs(), ElementsAre(journal, folder));
  store_image(run, 0, {false, "a rank file"});
  EXPECT_THAT(syncs(), ElementsAre(file, folder));
  EXPECT_EQ(disk.files(), "h5");
}

TEST(Sync, TheJournalStaysIfItFailsButNotIfTheFileSystemHasNone) {
  for (const auto& [failing, left] : {std::pair{"h5.partial", "journal"}, {"raw", "h5 journal"}}) {
    Disk disk;
    disk.failing = failing;
    const auto journal = start_rank(disk.scratch.path(), {});
    EXPECT_THAT([&] { finish_rank(*journal); },
                testing::ThrowsMessage<RunError>(HasSubstr("Input/output error")));
    EXPECT_EQ(disk.files(), left);
    disk.error = EINVAL;
    finish_rank(*journal);
    EXPECT_EQ(disk.files(), "h5");
  }
}

}  // namespace
}  // namespace moebench::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int descriptor) {
  moebench::test::Disk* disk = moebench::test::Disk::watching;
  return disk != nullptr ? disk->sync(descriptor) : fdatasync(descriptor);
}

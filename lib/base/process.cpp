#include "base/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"

// macOS has it, but in no header.
extern "C" char** environ;

namespace moebench {
namespace {

using Ending = ProcessResult::Ending;

/// One of a child's outputs.
class Capture {
 public:
  explicit Capture(std::function<void(std::string_view)> on_line = {})
      : on_line_(std::move(on_line)) {
    if (pipe(ends_.data()) != 0) return;
    for (const int end : ends_) fcntl(end, F_SETFD, FD_CLOEXEC);
    fcntl(ends_[0], F_SETFL, O_NONBLOCK);
  }
  ~Capture() {
    close_end(0);
    close_end(1);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// Negative once closed.
  int read_end() const { return ends_[0]; }
  int write_end() const { return ends_[1]; }
  void close_end(std::size_t end) {
    if (ends_[end] >= 0) close(std::exchange(ends_[end], -1));
  }

  /// One piece at most, so that a flood cannot keep the caller from its deadline.
  void read_some() {
    std::array<char, 64 * kib> piece;
    const ssize_t got = read_end() < 0 ? -1 : read(read_end(), piece.data(), piece.size());
    if (got == 0) close_end(0);
    if (got <= 0) return;
    text_.append(piece.data(), got);
    if (text_.size() > 3 * kept) text_.replace(kept, text_.size() - 2 * kept, "\n...\n");
    if (on_line_) pass_lines({piece.data(), static_cast<std::size_t>(got)});
  }

  std::string finish() {
    if (!line_.empty()) pass_lines("\n");
    return std::move(text_);
  }

 private:
  static constexpr std::size_t kept = 4 * mib;

  void pass_lines(std::string_view piece) {
    for (std::size_t end = 0; (end = piece.find('\n')) != std::string_view::npos;) {
      on_line_(line_.append(piece.substr(0, end)));
      line_.clear();
      piece.remove_prefix(end + 1);
    }
    line_ += piece;
    if (line_.size() > 2 * mib) line_.erase(0, mib);
  }

  std::function<void(std::string_view)> on_line_;
  std::array<int, 2> ends_{-1, -1};
  std::string text_;
  std::string line_;
};

std::vector<std::string> environment_of(const Process& process) {
  std::vector<std::string> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    if (!process.environment.contains(setting.substr(0, setting.find('='))))
      settings.push_back(setting);
  }
  for (const auto& [name, value] : process.environment) {
    if (value) settings.push_back(name + '=' + *value);
  }
  return settings;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

/// A process group and, where /proc shows them, the descendants that have left it, as the ranks of
/// mpirun do.
class ProcessTree {
 public:
  explicit ProcessTree(pid_t group) : group_(group) {}

  /// Whether any member still runs. It learns of new ones, and remembers them once they are
  /// orphans.
  bool alive() {
    if (members_.empty() && kill(-group_, 0) != 0) return false;
    const std::vector<Listed> all = running_processes();
    if (all.empty()) return true;
    std::map<pid_t, std::string> found;
    for (bool grew = true; grew;) {
      grew = false;
      for (const Listed& one : all) {
        const auto known = members_.find(one.id);
        if (one.group == group_ || found.contains(one.parent) || found.contains(one.group) ||
            (known != members_.end() && known->second == one.started)) {
          grew = found.emplace(one.id, one.started).second || grew;
        }
      }
    }
    members_ = std::move(found);
    return !members_.empty();
  }

  /// Reaches the members that alive() has seen.
  void send(int signal) const {
    kill(-group_, signal);
    for (const auto& [id, started] : members_) {
      // A second SIGTERM tells mpirun to leave at once, without ending the ranks on other nodes.
      if (getpgid(id) != group_) kill(id, signal);
    }
  }

 private:
  struct Listed {
    pid_t id;
    pid_t parent;
    pid_t group;
    std::string started;
  };

  /// Without those that have ended and wait to be collected, which in a container may be for ever.
  static std::vector<Listed> running_processes() {
    const auto to_id = [](const std::string& text) {
      return static_cast<pid_t>(to_integer(text).value_or(0));
    };
    std::vector<Listed> all;
    for (const std::filesystem::path& folder : entries_of("/proc")) {
      const pid_t id = to_id(folder.filename());
      if (id == 0) continue;
      const std::vector<std::string> fields = process_stat(id);
      if (fields.size() < 20 || (fields[0] == "Z" && fields[17] == "1")) continue;
      all.push_back({id, to_id(fields[1]), to_id(fields[2]), fields[19]});
    }
    return all;
  }

  pid_t group_;
  /// With its start time, which tells a process from a later one of the same number.
  std::map<pid_t, std::string> members_;
};

/// The process libraries either fork or cannot give a child its own group, so this is POSIX.
class Child {
 public:
  explicit Child(const Process& process) : out_(process.on_line) {}

  /// Returns an `errno`, or 0. It spawns, since fork is not safe in an MPI rank.
  int start(const Process& process) {
    const std::optional<std::string> program = find_program(process);
    if (!program) return ENOENT;
    if (out_.write_end() < 0 || err_.write_end() < 0) return EMFILE;
    std::vector<std::string> words = process.words;
    std::vector<std::string> settings = environment_of(process);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out_.write_end(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err_.write_end(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    const int failure = posix_spawn(&id_, program->c_str(), &actions, &attributes,
                                    pointers_to(words).data(), pointers_to(settings).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    out_.close_end(1);
    err_.close_end(1);
    return failure;
  }

  ProcessResult wait(double timeout_seconds, const Interrupts& interrupts) {
    read_until(timeout_seconds, [&] { return status_ || interrupts.pending() != 0; });
    ProcessResult result{.ending = Ending::timed_out, .seconds = seconds()};
    if (interrupts.pending() != 0) {
      result.ending = Ending::interrupted;
      result.code = interrupts.pending();
    } else if (status_) {
      int status = *status_;
      result.ending = WIFEXITED(status) ? Ending::exited : Ending::signalled;
      result.code = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
      // What it left behind may hold the pipes open for ever.
      read_until(0.25, [&] { return silent(); });
    }
    end_tree();
    read_until(0.05, [&] { return silent(); });
    result.out = out_.finish();
    result.err = err_.finish();
    return result;
  }

 private:
  double seconds() const { return now_seconds() - born_; }
  bool silent() const { return out_.read_end() < 0 && err_.read_end() < 0; }

  /// SIGTERM comes first because only the launcher can end its ranks on other nodes. The last wait
  /// is bounded too, since a process stuck in a driver outlives SIGKILL.
  void end_tree() {
    ProcessTree tree(id_);
    for (const auto& [signal, patience] : {std::pair(SIGTERM, 3.0), std::pair(SIGKILL, 1.0)}) {
      if (!tree.alive()) break;
      tree.send(signal);
      // A stopped process would not act on it.
      if (signal == SIGTERM) tree.send(SIGCONT);
      for (const double end = seconds() + patience; seconds() < end && tree.alive();)
        read_until(0.02, [] { return false; });
    }
  }

  void read_until(double patience, const std::function<bool()>& done) {
    const double deadline = seconds() + patience;
    // It looks once more after the deadline, in case this process was the one held up.
    for (bool late = false; !late && !done();) {
      late = seconds() >= deadline;
      std::array<pollfd, 2> watched{{{out_.read_end(), POLLIN, 0}, {err_.read_end(), POLLIN, 0}}};
      poll(watched.data(), watched.size(), late ? 0 : silent() ? 2 : 20);
      int status = 0;
      const pid_t ended = status_ ? 0 : waitpid(id_, &status, WNOHANG);
      if (ended != 0) status_ = status;
      out_.read_some();
      err_.read_some();
    }
  }

  Capture out_;
  Capture err_;
  double born_ = now_seconds();
  pid_t id_ = 0;
  std::optional<int> status_;
};

// A signal handler can reach nothing but a global.
std::atomic<int> noted_signal{0};

void note(int signal) { noted_signal = signal; }

}  // namespace

std::string ProcessResult::describe() const {
  switch (ending) {
    case Ending::exited:
      return fmt::format("exit status {}", code);
    case Ending::signalled:
      return fmt::format("killed by signal {} ({})", code, strsignal(code));
    case Ending::timed_out:
      return "timed out after " + format_us(1e6 * seconds);
    case Ending::interrupted:
      return "interrupted";
    default:
      return "could not start: " + std::generic_category().message(code);
  }
}

std::optional<std::string> find_program(const Process& process) {
  const std::string& name = process.words.at(0);
  std::error_code unknown;
  if (name.find('/') != std::string::npos)
    return std::filesystem::exists(name, unknown) ? std::optional(name) : std::nullopt;
  std::string folders = "/usr/bin:/bin";
  for (const std::string& setting : environment_of(process)) {
    if (setting.starts_with("PATH=")) folders = setting.substr(5);
  }
  for (const std::string& folder : split(folders, ':')) {
    std::string path = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (std::filesystem::is_regular_file(path, unknown) && access(path.c_str(), X_OK) == 0)
      return path;
  }
  return std::nullopt;
}

ProcessResult run_process(const Process& process) {
  const Interrupts interrupts;
  Child child(process);
  if (const int failure = child.start(process)) return {.code = failure};
  return child.wait(process.timeout_seconds, interrupts);
}

Interrupts::Interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    // What nohup has ignored stays so.
    if (before.sa_handler == SIG_IGN || before.sa_handler == note) continue;
    struct sigaction noting{};
    noting.sa_handler = note;
    noting.sa_flags = SA_RESTART;
    sigaction(signal, &noting, nullptr);
    restorers_.emplace_back([signal, before] { sigaction(signal, &before, nullptr); });
  }
}

Interrupts::~Interrupts() {
  if (restorers_.empty()) return;
  for (const auto& restore : restorers_) restore();
  if (const int signal = take()) kill(getpid(), signal);
}

int Interrupts::pending() const { return noted_signal; }

int Interrupts::take() { return noted_signal.exchange(0); }

}  // namespace moebench

// Preloaded into moebench, it makes things go wrong at a chosen moment.
//
// MISHAP="RANK PLACE N ACTION MS;...": at the Nth time from 0 that RANK passes PLACE, do ACTION. A
// RANK or N of -1 means every one.
//   places   load init allreduce irecv entry (after a journal entry; the plan is 0) segment (once
//            a shared window's file has been made for a case) table (before summary.csv is written)
//            finalize exit
//   actions  stop kill term int: that signal, MS later; nap or burn: sleep or compute for MS;
//            orphan or freeze: kill or stop the rank's watchdog; launcher: send signal MS to the
//            parent; fill: write up to 8 MiB to run/filler beside the log; wait: make the file
//            `waiting` there, and sleep until there is one named `go`; nolocks or locallocks: from
//            now on flock fails, or always succeeds; unplug: the watchdog's first connection
//            fails, and its next makes `go`
// MISHAP_LOG=PREFIX adds a byte to the file PREFIX<rank> after each journal entry.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>

namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path beside_log(const char* name) {
  return std::filesystem::path(variable("MISHAP_LOG")).parent_path() / name;
}

enum class Locks { working, absent, local };
Locks locks = Locks::working;
bool unplugged = false;
long entries = 0;

int own_rank() {
  return std::stoi("0" + variable(variable("PMIX_RANK").empty() ? "PMI_RANK" : "PMIX_RANK"));
}

void signal_later(int signal, double ms) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  timer_t timer{};
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  const auto ns = static_cast<long>(1e6 * ms) + 1;
  const itimerspec when{{}, {ns / 1'000'000'000, ns % 1'000'000'000}};
  timer_settime(timer, 0, &when, nullptr);
}

void signal_watchdog(int signal) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string name, state;
    pid_t process = 0, parent = 0;
    std::ifstream(entry.path() / "stat") >> process >> name >> state >> parent;
    if (process > 0 && parent == getpid()) kill(process, signal);
  }
}

void act(const std::string& action, double ms) {
  const std::map<std::string, int> signals{
      {"stop", SIGSTOP}, {"kill", SIGKILL}, {"term", SIGTERM}, {"int", SIGINT}};
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(long(1e3 * ms));
  if (signals.contains(action) && ms > 0) signal_later(signals.at(action), ms);
  if (signals.contains(action) && ms == 0) std::raise(signals.at(action));
  if (action == "nap") std::this_thread::sleep_until(end);
  while (action == "burn" && std::chrono::steady_clock::now() < end) {
  }
  if (action == "fill") {
    std::ofstream filler(beside_log("run/filler"));
    for (int page = 0; page < 2048 && filler << std::string(4096, 'x') << std::flush;) ++page;
  }
  if (action == "wait") {
    std::ofstream(beside_log("waiting")) << '.';
    while (!std::filesystem::exists(beside_log("go")))
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (action == "nolocks") locks = Locks::absent;
  if (action == "locallocks") locks = Locks::local;
  if (action == "unplug") unplugged = true;
  if (action == "orphan") signal_watchdog(SIGKILL);
  if (action == "freeze") signal_watchdog(SIGSTOP);
  if (action == "launcher") kill(getppid(), static_cast<int>(ms));
}

/// The watchdog is a copy of the rank, and is left in peace.
bool in_rank() {
  static const pid_t rank = getpid();
  return getpid() == rank;
}

void pass(const std::string& place, long time) {
  if (!in_rank()) return;
  std::istringstream all(variable("MISHAP"));
  for (std::string one; std::getline(all, one, ';');) {
    std::string where, action;
    long rank = 0, when = 0;
    double ms = 0;
    std::istringstream(one) >> rank >> where >> when >> action >> ms;
    if (where != place || (rank >= 0 && rank != own_rank()) || (when >= 0 && when != time))
      continue;
    if (when >= 0) std::fputs("(mishap)\n", stderr);
    act(action, ms);
  }
}

[[gnu::constructor]] void on_load() { pass("load", 0); }

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool is_journal(int descriptor) {
  std::error_code unknown;
  const auto path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), unknown);
  return path.filename().string().find(".journal") != std::string::npos;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  std::atexit([] { pass("exit", 0); });
  pass("init", 0);
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize() {
  pass("finalize", 0);
  return PMPI_Finalize();
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  static long calls = 0;
  if (datatype == MPI_FLOAT) pass("allreduce", calls++);
  return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  static long calls = 0;
  if (count > 20000) pass("irecv", calls++);
  return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  const ssize_t written = next<decltype(write)>("write")(descriptor, bytes, count);
  if (written < 100 || !is_journal(descriptor)) return written;
  if (!variable("MISHAP_LOG").empty())
    std::ofstream(variable("MISHAP_LOG") + std::to_string(own_rank()), std::ios::app) << '.';
  pass("entry", entries++);
  return written;
}

int flock(int descriptor, int operation) noexcept {
  if (locks == Locks::working) return next<int(int, int)>("flock")(descriptor, operation);
  errno = ENOSYS;
  return locks == Locks::local ? 0 : -1;
}

int connect(int descriptor, const sockaddr* address, socklen_t size) {
  static long calls = 0;
  const bool troubled = unplugged && !in_rank();
  if (troubled && calls++ == 0) {
    errno = ENETUNREACH;
    return -1;
  }
  if (troubled) std::ofstream(beside_log("go")) << '.';
  return next<decltype(connect)>("connect")(descriptor, address, size);
}

int memfd_create(const char* name, unsigned flags) noexcept {
  static long calls = 0;
  const int file = next<int(const char*, unsigned)>("memfd_create")(name, flags);
  if (std::string_view(name) == "moebench" && entries > 0) pass("segment", calls++);
  return file;
}

int rename(const char* from, const char* to) noexcept {
  if (std::string_view(to).ends_with("/run/summary.csv")) pass("table", 0);
  return next<int(const char*, const char*)>("rename")(from, to);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

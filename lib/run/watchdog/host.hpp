#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

// What Linux says about a job on this host, without MPI.
namespace moebench::watch {

/// The name of a watchdog in `ps`. It lacks "moebench" so that signals meant for ranks miss it.
inline constexpr const char* process_name = "mb-watchdog";

struct ProcessState {
  /// As in `ps`; 0 if the process is gone.
  char state = 0;
  double cpu_seconds = 0;
  double resident_bytes = 0;

  bool stopped() const { return state == 'T' || state == 't'; }
};

ProcessState state_of(pid_t process);

/// A process of the same launch.
struct Neighbour {
  pid_t process = 0;
  int rank = 0;
  bool watchdog = false;
  bool same_program = false;
  bool stopped = false;
};

std::vector<Neighbour> neighbours();

/// Asks Slurm to wake and then end the step, if srun started this process. srun would otherwise
/// wait for a rank that no watchdog can reach; mpirun kills its own ranks.
void end_slurm_step();

/// MPI's files in /dev/shm, which it leaves behind unless a run ends in MPI_Finalize.
class Segments {
 public:
  Segments();
  /// Learns the job's number from the segments that a live rank has mapped.
  void learn(pid_t rank);
  void remove() const;

 private:
  std::set<std::string> jobs_;
};

}  // namespace moebench::watch

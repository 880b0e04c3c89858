#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/units.hpp"
#include "comm/api/route.hpp"
#include "comm/shm/shared_window.hpp"

namespace moebench {
namespace {

/// Whether some of the ranks' CPU sets, or all together, hold more threads than they have CPUs.
bool outnumber_cpus(std::vector<cpu_set_t> sets, std::size_t threads) {
  const std::size_t ranks = sets.size();
  cpu_set_t all{};
  for (const cpu_set_t& set : sets) CPU_OR(&all, &all, &set);
  sets.push_back(all);
  return std::ranges::any_of(sets, [&](const cpu_set_t& outer) {
    const std::size_t inside = std::ranges::count_if(std::span(sets).first(ranks), [&](auto both) {
      CPU_OR(&both, &both, &outer);
      return CPU_EQUAL(&both, &outer);
    });
    return std::cmp_less(CPU_COUNT(&outer), inside * threads);
  });
}

/// Fills in the options that depend on who shares this rank's machine. Collective.
void ask_system(const MpiRanks& ranks, CommOptions& options) {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  const std::vector<cpu_set_t> all = ranks.on_this_machine()->all_gather(cpus);
  // Threads that the caller pins do not run on the CPUs seen here.
  const int threads = options.on_thread_start ? 1 : std::max(options.threads, 1);
  if (!options.cores_shared) options.cores_shared = outnumber_cpus(all, threads);
  const long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
  if (options.cache_bytes == 0) options.cache_bytes = (cache > 0 ? cache : 32 * mib) / all.size();
}

std::shared_ptr<Route> make_route(MPI_Comm comm, CommOptions options) {
  if (!mpi_is_running()) throw std::invalid_argument("MPI is not running; call MPI_Init first");
  if (comm == MPI_COMM_NULL) throw std::invalid_argument("the communicator is MPI_COMM_NULL");
  const RouteType& type = find_route(options.route);
  auto ranks = MpiRanks::duplicate(comm, options.ranks_per_node);
  if (!ranks->agree(ranks->broadcast(options.route, 0) == options.route))
    throw Refusal("the ranks chose different routes; give all the same");
  if (!ranks->agree(options.cores_shared && options.cache_bytes > 0)) ask_system(*ranks, options);
  if (type.info.peer_memory && !type.info.on_gpu) require_shared_memory(*ranks);
  return type.make({type, std::move(options), std::move(ranks)});
}

/// The memory, which keeps its route alive.
Buffer keeping(const std::shared_ptr<Route>& route, Buffer memory) {
  return {memory.release(), [route, free = memory.get_deleter()](std::byte* data) { free(data); }};
}

/// Makes this the route's call. False if there is nothing to do.
bool take(Route& route, const Collective& call, const void* input, void* output) {
  require_support(route.info(), route.info().collectives, "collectives");
  route.call.assign(call, input, output, route.info());
  return call.count > 0 || call.op == CollOp::barrier;
}

}  // namespace

Communicator::Communicator(MPI_Comm comm, const CommOptions& options)
    : route_(make_route(comm, options)) {}
Communicator::Communicator(std::shared_ptr<Route> route) : route_(std::move(route)) {}
Communicator Communicator::subset(MPI_Comm part) { return Communicator(route_->subset(part)); }

const RouteInfo& Communicator::info() const { return route_->info(); }
int Communicator::rank() const { return route_->ranks().rank(); }
int Communicator::size() const { return route_->ranks().size(); }
int Communicator::workers() const { return route_->device().workers(); }
std::map<std::string, std::string> Communicator::choices() const {
  return route_->device().choices();
}

Buffer Communicator::allocate(std::size_t bytes) {
  return keeping(route_, route_->allocate(bytes));
}
Buffer Communicator::allocate_registered(std::size_t bytes) {
  return keeping(route_, route_->allocate_registered(bytes));
}

void Communicator::group(const std::function<void()>& runs) {
  if (route_->under_way) throw std::invalid_argument("finish() the last collective first");
  route_->group(runs);
}

void Communicator::run(const Collective& call, const void* input, void* output, Stream stream) {
  Route& route = *route_;
  if (route.under_way) finish(stream);
  if (!take(route, call, input, output)) return;
  if (route.info().on_gpu) route.device().join_all(stream);
  route.start(stream, false);
  route.finish(stream);
}

void Communicator::start(const Collective& call, const void* input, void* output, Stream stream) {
  finish(stream);
  if (!take(*route_, call, input, output)) return;
  route_->under_way =
      route_->device().fork(stream, [this](Stream beside) { route_->start(beside, true); });
}

void Communicator::finish(Stream stream) {
  if (!route_->under_way) return;
  std::exchange(route_->under_way, nullptr)(stream);
  route_->finish(stream);
}

void Communicator::prepare(const Collective& call, const void* input, void* output) {
  if (route_->under_way) throw std::invalid_argument("finish() the last collective first");
  if (take(*route_, call, input, output)) route_->prepare();
}

void Communicator::check() const { route_->device().check(); }
void Communicator::wait(Stream stream) const {
  route_->device().wait(stream);
  route_->device().raise_refusal();
}

MemoryNeed Communicator::need(std::size_t bytes) const { return route_->need(bytes); }
Forecast Communicator::forecast(const Collective& call, int ranks, bool in_place) const {
  return route_->forecast(call, ranks, in_place);
}

}  // namespace moebench

#include <sched.h>
#include <unistd.h>

#include "base/units.hpp"
#include "comm/api/route.hpp"

namespace moebench {
namespace {

/// Fills in the options that depend on who shares this rank's host. Collective.
void ask_system(MPI_Comm comm, CommOptions& options) {
  const auto hosts = MpiRanks::duplicate(comm);
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  const std::vector<cpu_set_t> all = hosts->split(hosts->node())->all_gather(cpus);
  for (const cpu_set_t& theirs : all) CPU_OR(&cpus, &cpus, &theirs);
  if (!options.cores_shared) options.cores_shared = std::cmp_less(CPU_COUNT(&cpus), all.size());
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
  if (!ranks->agree(options.cores_shared && options.cache_bytes > 0)) ask_system(comm, options);
  return type.make({type, std::move(options), std::move(ranks)});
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
  Buffer memory = route_->allocate(bytes);
  return {memory.release(),
          [route = route_, free = memory.get_deleter()](std::byte* data) { free(data); }};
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

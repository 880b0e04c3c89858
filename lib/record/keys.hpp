#pragma once

#include <array>
#include <string_view>

#include "record/node_keys.hpp"

// Every name that a run stores, as KEY(name, kinds, type, unit, meaning). Each line makes a
// constant such as `keys::bus_factor` and an entry of `RecordKey::all()`, which docs/format.md
// must match. NAMED gives the stored name apart from the constant. A name that ends in "." or "_"
// is the prefix of a family.
// clang-format off
#define MOEBENCH_KEYS(KEY, NAMED) \
  /* moe */ \
  KEY(tokens, axis, integer, "", "tokens of the rank with the most") \
  KEY(hidden, axis, integer, "", "elements of a token") \
  KEY(experts, axis, integer, "", "experts of the model") \
  KEY(topk, axis, integer, "", "experts that a token selects") \
  KEY(routing, axis, text, "", "how tokens choose their experts") \
  KEY(redundant_experts, axis, integer, "", "spare copies of busy experts") \
  KEY(layout, axis, text, "", "a row for each expert, or for each rank; only where it was given") \
  KEY(chain, axis, integer, "", "dispatch and combine pairs back to back, in the op period") \
  KEY(case_id, axis, text, "", "the CaseId of an imported row") \
  KEY(experts_per_rank, fact | axis, integer, "", "the most experts on one rank") \
  KEY(workers, fact | axis, integer, "", "a rank's threads or GPU blocks") \
  KEY(tile_kib, fact | axis, integer, "KiB", "a worker's staging tile") \
  KEY(loops, fact | axis, integer, "", "timed samples behind an imported mean") \
  KEY(global_bytes, fact | axis, integer, "B", "GlobalDataSize of an imported row") \
  KEY(element_bytes, fact, real, "B", "size of one element of the leg") \
  KEY(io_bytes, fact, integer, "B", "the inputs and outputs that any route needs") \
  NAMED(first_worker, "first_worker_", fact, real, "us", "an imported series' mean on worker 0") \
  KEY(comm_us, series, real, "us", "the stage that moves rows between ranks") \
  KEY(local_bytes, series, real, "B", "moved within the rank") \
  KEY(node_bytes, series, real, "B", "sent to other ranks of the node") \
  KEY(network_bytes, series, real, "B", "sent to other nodes") \
  NAMED(convention, "convention.", series, real, "B", "traffic as another benchmark counts it") \
  KEY(rows_to_rank, series, real, "rows", "mean selections sent to each rank") \
  KEY(rows_to_node, series, real, "rows", "the same by node, where ranks are many") \
  KEY(expert_rows, series, real, "rows", "mean load of each of the rank's experts") \
  /* layer */ \
  KEY(intermediate, axis, integer, "", "an expert's inner width") \
  KEY(shared_experts, axis, integer, "", "experts that every token also gets on its own rank") \
  KEY(micro_batches, axis, integer, "", "the parts into which a rank's tokens are cut") \
  KEY(all_tokens, fact, integer, "", "tokens of all ranks") \
  KEY(flops, series, real, "", "operations of the rank's experts") \
  KEY(dense_flops, fact, real, "", "those of the dense product") \
  KEY(dense_us, series, real, "us", "its time") \
  KEY(start_dispatch_us, series, real, "us", "a pass's time in these calls, over its micro-batches") \
  KEY(finish_dispatch_us, series, real, "us", "likewise") \
  KEY(experts_us, series, real, "us", "likewise") \
  KEY(shared_experts_us, series, real, "us", "likewise") \
  KEY(start_combine_us, series, real, "us", "likewise") \
  KEY(finish_combine_us, series, real, "us", "likewise") \
  NAMED(timeline, "timeline.", series, real, "us", "start and end of each such call in the median sample") \
  /* coll */ \
  KEY(redop, axis, text, "", "the reduction") \
  KEY(in_place, axis, flag, "", "the output overwrites the input") \
  KEY(root, axis, integer, "", "the root rank") \
  KEY(group, axis, text, "", "which of the groups that ran at once") \
  KEY(bus_factor, fact, real, "", "bus bandwidth over algorithm bandwidth") \
  /* p2p and health */ \
  KEY(src, axis, integer, "", "the sending rank") \
  KEY(dst, axis, integer, "", "the receiving rank") \
  KEY(pattern, axis, text, "", "which pairs copy at once") \
  KEY(numa, axis | env, integer, "", "NUMA node of the buffers (-1: each rank's own) or rank") \
  KEY(route, axis, text, "", "how a GPU copy is made, or where it was given how tokens travel") \
  KEY(retest, axis, integer, "", "the pass in which a link was tested alone") \
  KEY(edges, fact, integer, "", "copies at once") \
  KEY(peer_access, fact, flag, "", "the pair's GPUs reach each other directly") \
  KEY(no_peer_access, fact, flag, "", "a health link's GPUs do not") \
  KEY(network, fact, flag, "", "the link's ends are on different nodes") \
  KEY(nvlink, fact, flag, "", "they are, but share an NVLink domain, so no NIC is used") \
  KEY(same_cpus, fact, flag, "", "its ends are bound to the same CPU numbers") \
  KEY(other_numa, fact, flag, "", "its ends are on different NUMA nodes of a host") \
  KEY(gpu_link_GBs, fact, real, "GB/s", "rate of the link between the pair's GPUs") \
  KEY(src_rail, fact, integer, "", "the position of src's NIC among those that its node uses") \
  KEY(dst_rail, fact, integer, "", "that of dst's") \
  KEY(port_GBs, fact, real, "GB/s", "line rate, one way, of the slower of the link's two ports") \
  KEY(system_GBs, fact, real, "GB/s", "the same by --system, or else as a guess by the GPU's name") \
  KEY(sockets, fact, flag, "", "the link runs on TCP, where one stream may not fill a sound port") \
  KEY(virtual_port, fact, flag, "", "a port has no wire behind it, so its rate is only a claim") \
  KEY(cut, axis, text, "", "what a loaded pair's traffic crosses: halves, or a level of switches") \
  KEY(expected_GBs, fact, real, "GB/s", "the rate that --expect states") \
  KEY(line_rate, fact, flag, "", "that rate is the wire's, which no payload reaches") \
  KEY(earlier_run_GBs, fact, real, "GB/s", "median of such links in the run that --expect names") \
  KEY(soak_samples, fact, integer, "", "samples checked while soaking") \
  KEY(gpu_count, fact, integer, "", "GPUs of the node") \
  KEY(directed_nvlink_xml_entries, fact, integer, "", "NVLinks in NCCL's topology") \
  KEY(links_per_gpu_pair, fact, real, "", "NVLinks between two GPUs") \
  KEY(reported_per_link_GBs, fact, real, "GB/s", "rate of one NVLink") \
  /* node */ \
  MOEBENCH_NODE_KEYS(KEY, NAMED) \
  /* async */ \
  KEY(mode, axis, text, "", "how the collective is awaited; in an import, how a test differs from ours") \
  KEY(blocking, axis, flag, "", "a wait blocks the host") \
  KEY(host_call_us, series, real, "us", "the call and its wait, on the host") \
  KEY(stream_dependency_us, series, real, "us", "the same on the caller's queue") \
  KEY(host_enqueue_us, series, real, "us", "the call alone") \
  KEY(host_wait_or_sync_us, series, real, "us", "the wait alone") \
  KEY(host_wait_us, series, real, "us", "the host's wait behind a sleeping queue") \
  KEY(sleep_us, series, real, "us", "that queue's sleep") \
  KEY(completed_after_enqueue, series, flag, "", "the work was done when the call returned") \
  KEY(completed_after_wait, series, flag, "", "the work was done when the wait returned") \
  KEY(free_stream_first, series, flag, "", "a queue that did not wait finished first") \
  /* primitives */ \
  KEY(shape, axis, text, "", "series x their length") \
  KEY(threads, fact | env, integer, "", "CPU threads at work") \
  KEY(gpu_us, series, real, "us", "time on the GPU alone") \
  KEY(reference_us, series, real, "us", "time of the serial reference") \
  /* Any measured case */ \
  KEY(cache, axis, text, "", "whether caches were flushed before a sample") \
  KEY(graph, axis, flag, "", "replayed from a CUDA graph") \
  KEY(blocks, axis, integer, "", "GPU blocks, where the user chose them") \
  NAMED(register_buffers, "register", axis, flag, "", "buffers are registered with NCCL") \
  KEY(ranks_per_node, axis, integer, "", "size of a virtual node") \
  KEY(thread_level, axis | env, text, "", "MPI's thread support") \
  KEY(simulated, axis | env, flag, "", "the GPU was simulated") \
  KEY(shared_gpu, axis | env, flag, "", "several ranks used one GPU") \
  KEY(baseline, fact, integer, "", "the route is 0 no baseline, 1 the host's, 2 the GPU's") \
  KEY(peer_memory, fact, flag, "", "the route's buffers lie where peers can reach them") \
  KEY(gpu_memory, fact, flag, "", "the route's buffers are on the GPU") \
  KEY(batch, fact, integer, "", "operations in a sample") \
  KEY(warmup, fact | axis, integer, "", "untimed samples") \
  KEY(memory_bytes, fact, integer, "B", "memory that the case needs on a rank") \
  KEY(memory_read_GBs, fact, real, "GB/s", "a rank's measured rate of reading") \
  KEY(memory_write_GBs, fact, real, "GB/s", "of writing") \
  KEY(memory_copy_GBs, fact, real, "GB/s", "of copying") \
  KEY(memory_mixed_GBs, fact, real, "GB/s", "of reading and writing, as the case mixes them") \
  KEY(core_to_core_GBs, fact, real, "GB/s", "of lines that move between two ranks' cores") \
  KEY(flag_us, fact, real, "us", "the time in which a flag reaches another rank's core") \
  KEY(network_GBs, fact, real, "GB/s", "the network's rate for this rank or pair") \
  KEY(floor_us, fact, real, "us", "the least time that the hardware allows") \
  KEY(time_us, series, real, "us", "one whole operation") \
  KEY(launch_us, series, real, "us", "the host's time to queue it, where time_us lacks that") \
  KEY(check_us, series, real, "us", "writing inputs and checking outputs, outside time_us") \
  /* Imports, which make an axis of a `fact | axis` where only it tells rows apart */ \
  KEY(hosts, axis | env, text, "", "the pair of hosts that a log measured, or all that the logs name") \
  KEY(log, axis, text, "", "the file, where several hold the same case") \
  KEY(repeat, axis, integer, "", "which test, where one file repeats a case") \
  KEY(buffers, axis, text, "", "OSU's placement of the buffers") \
  KEY(size_of, axis, text, "", "`share` if the size is one rank's share") \
  KEY(collective, axis, text, "", "the operation that OSU overlapped") \
  KEY(slowest_rank, fact, integer, "", "the rank of those times; also in summary.h5") \
  KEY(imported, env, text, "", "how many files were read") \
  KEY(imported_at, env, text, "", "when the import was made, in UTC") \
  KEY(host_switches, env, text, "", "what import's --topology gave: lines of a host, a tab and its switches") \
  KEY(nccl_tests, env, text, "", "version of the tool that wrote the logs") \
  KEY(osu, env, text, "", "likewise") \
  KEY(device, env, text, "", "the GPUs that the logs name") \
  KEY(nccl_network, env, text, "", "the network that NCCL says it uses, such as IB or Socket") \
  KEY(nccl_nics, env, text, "", "the NICs that it uses on the node with the fewest, joined by commas") \
  KEY(nccl_transports, env, text, "", "those of its channels, such as NET,P2P") \
  KEY(gpudirect, env, text, "", "whether it uses GPUDirect RDMA: yes, no, or `no, yes` if logs differ") \
  NAMED(fleet, "fleet.", env, text, "", "fleet.KEY.NODE is that key of an imported node") \
  KEY(n_bench_records, env, integer, "", "timings in an imported node's file") \
  KEY(sources, attachment, text, "", "CSV of each logged test's file, line, hosts and cases") \
  /* The run */ \
  KEY(command, env, text, "", "the command line") \
  KEY(options, env, text, "", "the command in the form that --resume compares") \
  KEY(seed, env, integer, "", "seed of all inputs") \
  KEY(check, env, text, "", "which samples were checked") \
  KEY(system, env, text, "", "what --system named, or the content of its file") \
  KEY(bind, env, text, "", "how ranks were pinned") \
  KEY(started, env, text, "", "when, in UTC") \
  KEY(run_id, env, text, "", "tells this run's files from another's") \
  KEY(resumed, env, integer, "", "how often the run was resumed") \
  KEY(earlier_hosts, env, text, "", "where the rank ran before that") \
  KEY(ended, env, text, "", "on rank 0, why the run ended early") \
  KEY(ended_by, env, text, "", "hang, signal, failure or death") \
  KEY(rank_files, env, text, "", "in summary.h5, a checksum of the files that it is made from") \
  NAMED(warning, "warning.", env, text, "", "a warning, by topic or in an import by number") \
  NAMED(choice, "choice.", env, text, "", "choice.ROUTE.KEY is what a route chose at start-up") \
  NAMED(variable, "env.", env, text, "", "a variable of MPI, UCX, NCCL, OpenMP or Slurm") \
  /* Versions */ \
  KEY(moebench, env, text, "", "version of the program") \
  KEY(build_id, env, text, "", "identifies its binary") \
  KEY(compiler, env, text, "", "what built it") \
  KEY(os, env, text, "", "the operating system") \
  KEY(os_kernel, env, text, "", "its kernel, where `os` names a product") \
  KEY(mpi, env, text, "", "the MPI library") \
  KEY(kokkos, env, text, "", "Kokkos and its execution space") \
  KEY(simd, env, text, "", "the vector instructions in use") \
  KEY(nccl, env, text, "", "NCCL's version") \
  KEY(cuda_driver, env, text, "", "the CUDA driver's version") \
  KEY(cuda_runtime, env, text, "", "the CUDA runtime's version") \
  /* Where the rank ran */ \
  KEY(host, env, text, "", "the host's name") \
  KEY(pid, env, integer, "", "the process") \
  KEY(node, env | axis, text, "", "the rank's node by number; as an axis, an imported node by name") \
  KEY(cpus, env, text, "", "the CPUs that it was bound to") \
  KEY(gpu, env, integer, "", "its GPU") \
  KEY(machine, env, text, "", "the host's hardware in a line") \
  KEY(nics, env, text, "", "the host's ports that the network's rate counts, and those left out") \
  KEY(nic, env, text, "", "the NIC that the rank's traffic uses, or several joined by commas") \
  KEY(switches, env, text, "", "the switches from the top to the host's leaf, joined by dots") \
  KEY(cores_shared, env, flag, "", "ranks had to share cores") \
  KEY(launcher_binding_kept, env, flag, "", "the launcher's binding was left alone") \
  KEY(gpu_name, env, text, "", "the GPU's model") \
  KEY(gpu_bus_id, env, text, "", "its PCI address") \
  KEY(gpu_uuid, env, text, "", "its UUID") \
  KEY(gpu_finding, env, text, "", "why GPU traffic may miss NVLink") \
  KEY(hwloc_xml, attachment, text, "", "the host's topology, on its first rank") \
  KEY(nvlink_status, attachment, text, "", "what nvidia-smi says of its links") \
  KEY(nccl_xml, attachment, text, "", "NCCL's view of it") \
  /* moebench-metal */ \
  KEY(node_name, env, text, "", "the node's name in its fleet") \
  KEY(chip, env, text, "", "its processor") \
  KEY(cpu_threads, env, integer, "", "its CPU threads") \
  KEY(gpu_cores, env, integer, "", "its GPU cores") \
  KEY(mem_bytes, env, integer, "B", "its memory") \
  KEY(library, env, text, "", "how the shaders were loaded at start-up") \
  KEY(timed_library, env, text, "", "how those that were timed were loaded") \
  NAMED(tests, "tests_", env, text, "", "the self-test's verdict for each way of loading") \
  NAMED(cold, "cold_", env, real, "s", "compile_s, pipelines_s or first_call_s of a first start") \
  NAMED(warm, "warm_", env, real, "s", "the same with the shader cache filled")
// clang-format on

namespace moebench {

namespace keys {
#define MOEBENCH_NAMED(constant, name, ...) inline constexpr const char* constant = name;
#define MOEBENCH_KEY(name, ...) MOEBENCH_NAMED(name, #name, __VA_ARGS__)
MOEBENCH_KEYS(MOEBENCH_KEY, MOEBENCH_NAMED)
#undef MOEBENCH_NAMED
}  // namespace keys

struct RecordKey {
  /// Axes and the environment store their values as text, and facts and series as doubles.
  enum Kind : unsigned { axis = 1, fact = 2, series = 4, env = 8, attachment = 16 };
  enum Type { text, integer, real, flag };

  std::string_view name;
  unsigned kinds;
  Type type;
  std::string_view unit;
  std::string_view meaning;

  static constexpr auto all() {
#define MOEBENCH_NAMED(constant, ...) RecordKey{__VA_ARGS__},
    return std::to_array({MOEBENCH_KEYS(MOEBENCH_KEY, MOEBENCH_NAMED)});
#undef MOEBENCH_NAMED
#undef MOEBENCH_KEY
  }
};

}  // namespace moebench

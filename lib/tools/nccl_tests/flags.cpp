#include "tools/nccl_tests/flags.hpp"

#include <getopt.h>

#include <climits>
#include <filesystem>

#include "base/coll_op.hpp"
#include "base/options.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

struct Flag {
  char letter;
  const char* name;
  const char* fallback;
  const char* help;
  /// If not null, the only values that can be honoured.
  const char* allowed = nullptr;
};

// The defaults are those of nccl-tests, but for -a. The last two flags have no short form.
constexpr auto flags = std::to_array<Flag>({
    {'b', "minbytes", "32M", "the first size"},
    {'e', "maxbytes", "32M", "the last size"},
    {'i', "stepbytes", "1M", "what each size adds"},
    {'f', "stepfactor", "1", "above 1, what each size is multiplied by instead"},
    {'n', "iters", "20", "timed samples"},
    {'w', "warmup_iters", "1", "untimed samples"},
    {'c', "check", "1", "0 checks one sample of each size, and more checks all"},
    {'d', "datatype", "float", "int8 uint8 int32 int64 half bfloat16 float double, or all"},
    {'o', "op", "sum", "sum prod min max avg, or all"},
    {'r', "root", "0", "a rank, or all"},
    {'T', "timeout", "0", "seconds without progress; 0 keeps moebench's default"},
    {'G', "cudagraph", "0", "above 0, each sample replays a CUDA graph"},
    {'R', "local_register", "0", "1 registers each rank's buffers, 2 symmetric windows", "0,1,2"},
    {'a', "average", "3", "1 is the mean of all ranks, 3 the median of the slowest", "1,3"},
    {'g', "ngpus", "1", "GPUs for each thread; a rank is started for each"},
    {'t', "nthreads", "1", "multiplies -g"},
    {'p', "parallel_init", "0", "ranks always start in parallel", "0,1"},
    {'m', "agg_iters", "1", "operations that are called as one group"},
    {'N', "run_cycles", "1", "how often to make the sweep; 0 goes on until stopped"},
    {'z', "blocking", "0", "above 0, the host awaits each operation; 1 also times a barrier",
     "0,1,2,3"},
    {'J', "output_file", "", "a .json file that gets the results too"},
    {'y', "stream_null", "0", "the null stream is not used", "0"},
    {'C', "report_cputime", "0", "moebench async times the host's calls", "0"},
    {'S', "report_timestamps", "0", "rows have no timestamps", "0"},
    {'D', "device_implementation", "0", "--backend ipc has direct kernels", "0"},
    {'M', "memory", "0", "memory use is not printed", "0"},
    {'u', "unalign", "0", "buffers are aligned", "0"},
    {'I', "per_iter_timing", "0", "--out keeps every sample", "0"},
    {'K', "per_iter_skip", "0", "--out keeps every sample", "0"},
    {1, "backend", "", "moebench's back ends [$MOEBENCH_BACKEND, or nccl, or without GPUs mpi]"},
    {2, "out", "", "a new folder in which to keep the run"},
});

/// The flags that change what the ranks do together, and have no option in `coll`.
constexpr std::array compared_flags{"ngpus", "nthreads", "agg_iters", "run_cycles", "blocking"};

bool has_letter(const Flag& flag) { return flag.letter >= 'A'; }

std::string label(const Flag& flag) {
  return has_letter(flag) ? fmt::format("-{}/--{}", flag.letter, flag.name)
                          : fmt::format("--{}", flag.name);
}

/// The flags' values by long name. getopt_long is what nccl-tests uses, so "-b8" and "--min=8"
/// work.
Arguments scan(std::vector<std::string>& words) {
  std::vector<Option> declared{{"help"}, {"resume"}};
  std::vector<option> names{{"help", no_argument, nullptr, 'h'},
                            {"resume", no_argument, nullptr, 3}};
  std::string letters = ":h";
  for (const Flag& flag : flags) {
    declared.push_back({flag.name, "VALUE", flag.help, flag.fallback});
    names.push_back({flag.name, required_argument, nullptr, flag.letter});
    if (has_letter(flag)) letters += {flag.letter, ':'};
  }
  names.emplace_back();
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());
  const auto count = static_cast<int>(argv.size());

  Arguments values(declared);
  const auto unknown = [&](const std::string& word) {
    return InputError("'{}' is not a flag that moebench can honour; see '{} --help'", excerpt(word),
                      words[0]);
  };
  optind = 0;
  for (int letter = 0;
       (letter = getopt_long(count, argv.data(), letters.c_str(), names.data(), nullptr)) != -1;) {
    if (letter == ':') throw InputError("{} needs a value", excerpt(argv[optind - 1]));
    if (letter == '?')
      throw unknown(optopt != 0 ? std::string{'-', static_cast<char>(optopt)} : argv[optind - 1]);
    for (const option& one : names) {
      if (one.val == letter) values.add(one.name, optarg != nullptr ? optarg : "");
    }
  }
  if (optind < count) throw unknown(argv[optind]);
  return values;
}

void require_allowed(const Arguments& values) {
  for (const Flag& flag : flags) {
    if (flag.allowed == nullptr) continue;
    const std::vector<std::string> allowed = split(flag.allowed, ',');
    if (std::find(allowed.begin(), allowed.end(), values.text(flag.name)) != allowed.end())
      continue;
    throw InputError("{} {} cannot be honoured, only {}: {}", label(flag),
                     excerpt(values.text(flag.name)), join(allowed, " or "), flag.help);
  }
}

void require_compatible(const NcclTestsCall& call, const std::string& backends) {
  constexpr int most_gpus = 1024;
  if (call.sweep.threads * call.sweep.gpus > most_gpus)
    throw InputError("-g times -t is above {}; give the GPUs of one process", most_gpus);
  if (call.sweep.blocking > 0 && call.sweep.graph_launches > 0)
    throw InputError("a graph cannot hold the waits of -z/--blocking; leave out -z or -G");
  if ((call.cycles != 1 || !call.json_file.empty()) && backends.find(',') != std::string::npos)
    throw InputError("-N and -J have room for one table; name one back end");
}

/// Fractions work, as in "1.5G".
std::uint64_t read_size(const std::string& text, const char* what) {
  constexpr std::uint64_t most = std::uint64_t{1} << 40U;
  const std::size_t unit = std::min(text.find_first_of("kKmMgG"), text.size());
  double bytes = to_finite(trim(text.substr(0, unit))).value_or(0);
  try {
    bytes *= static_cast<double>(parse_count("1" + text.substr(unit), what, 1, most));
  } catch (const InputError&) {
    throw InputError("{}: '{}' has an unknown unit; end it in one K, M or G", what, excerpt(text));
  }
  if (bytes < 1 || bytes > static_cast<double>(most))
    throw InputError("{}: '{}' is not a size from 1 to 1024G", what, excerpt(text));
  return static_cast<std::uint64_t>(bytes);
}

std::string list_sizes(const NcclTestsSweep& sweep) {
  constexpr std::size_t most_sizes = 16384;
  if (sweep.first_bytes > sweep.last_bytes) {
    throw InputError("-b/--minbytes {} is above -e/--maxbytes {}; each is 32M unless given",
                     sweep.first_bytes, sweep.last_bytes);
  }
  std::vector<std::string> sizes;
  for (std::uint64_t size = sweep.first_bytes; size <= sweep.last_bytes;
       size = sweep.step_factor > 1 ? size * sweep.step_factor : size + sweep.step_bytes) {
    if (sizes.size() == most_sizes)
      throw InputError("that makes over {} sizes; give -f 2, or a larger -i", most_sizes);
    sizes.push_back(std::to_string(size));
  }
  return join(sizes, ",");
}

std::string help_for(const std::string& program) {
  std::string text = fmt::format(
      "Usage: [mpirun -np TASKS] {} [FLAG VALUE]...\n\n"
      "This is 'moebench coll' with the flags and the output of nccl-tests.\n\n",
      program);
  for (const Flag& flag : flags) {
    text += fmt::format("  {:28}{}{}{}\n", label(flag),
                        flag.allowed != nullptr ? fmt::format("only {}: ", flag.allowed) : "",
                        flag.help, *flag.fallback != 0 ? fmt::format(" [{}]", flag.fallback) : "");
  }
  return text + fmt::format("  {:28}finishes the interrupted run in --out\n", "--resume");
}

}  // namespace

std::vector<Option> nccl_tests_options() {
  std::vector<Option> options;
  options.reserve(compared_flags.size());
  for (const char* name : compared_flags) options.push_back({fmt::format("--{}", name), "N"});
  options.push_back({"--local_register"});
  return options;
}

bool is_nccl_tests_name(const std::string& program) {
  return program.ends_with("_perf") || program.ends_with("_perf_mpi");
}

NcclTestsCall read_nccl_tests_flags(std::vector<std::string> words, const Texts& variables) {
  const std::vector<std::string> typed = words;
  const std::string program = words[0] = std::filesystem::path(words[0]).filename();
  const CollOp op = parse_name(coll_op_names, program.substr(0, program.rfind("_perf")), program);
  const Arguments values = scan(words);
  if (values.given("help")) return {.help = help_for(program)};
  require_allowed(values);

  const auto count = [&](const char* name, std::uint64_t least) {
    return parse_count(values.text(name), fmt::format("--{}", name), least, 10'000'000);
  };
  const NcclTestsSweep sweep{.first_bytes = read_size(values.text("minbytes"), "-b/--minbytes"),
                             .last_bytes = read_size(values.text("maxbytes"), "-e/--maxbytes"),
                             .step_bytes = read_size(values.text("stepbytes"), "-i/--stepbytes"),
                             .step_factor = count("stepfactor", 0),
                             .warmup = count("warmup_iters", 0),
                             .samples = count("iters", 1),
                             .validation = count("check", 0),
                             .graph_launches = count("cudagraph", 0),
                             .mean_time = values.text("average") == "1",
                             .threads = count("nthreads", 1),
                             .gpus = count("ngpus", 1),
                             .grouped = count("agg_iters", 1),
                             .blocking = count("blocking", 0)};
  NcclTestsCall call{.words = {"coll", "--format", "nccl-tests"},
                     .sweep = sweep,
                     .typed = typed,
                     .op = op,
                     .cycles = count("run_cycles", 0),
                     .register_locally = values.text("local_register") == "1",
                     .json_file = values.text("output_file")};
  if (values.given("output_file") && !call.json_file.ends_with(".json"))
    throw InputError("-J/--output_file '{}' must end in .json", excerpt(call.json_file));
  const auto pass = [&](const std::string& option, const std::string& value) {
    call.words.insert(call.words.end(), {option, value});
  };
  pass("--op", name_in(coll_op_names, op));
  pass("--sizes", list_sizes(sweep));
  pass("--samples", std::to_string(sweep.samples));
  pass("--warmup", std::to_string(sweep.warmup));
  pass("--check", sweep.validation > 0 ? "all" : "first");
  pass("--dtype", values.text("datatype"));
  pass("--redop", values.text("op"));
  pass("--root", values.text("root"));
  if (count("timeout", 0) > 0) pass("--timeout", values.text("timeout"));
  if (sweep.graph_launches > 0) call.words.emplace_back("--graph");
  if (values.text("local_register") == "2") call.words.emplace_back("--register");
  if (call.register_locally) call.words.emplace_back("--local_register");
  for (const char* name : compared_flags) {
    if (values.text(name) !=
        std::ranges::find(flags, std::string_view(name), &Flag::name)->fallback)
      pass(fmt::format("--{}", name), values.text(name));
  }
  if (values.given("out")) pass("--out", values.text("out"));
  if (values.given("resume")) call.words.emplace_back("--resume");
  const std::string backends =
      values.given("backend") ? values.text("backend") : value_or(variables, "MOEBENCH_BACKEND");
  if (values.given("backend") || !backends.empty()) pass("--backend", backends);
  require_compatible(call, backends);
  return call;
}

}  // namespace moebench

#include "cli/flag_values.h"
#include "cli/flags/conditions.h"
#include "cli/flags/groups.h"
#include "cluster/launcher.h"

namespace cnnbench {
namespace {

constexpr Condition kWithSeveralProcesses{
    .text = "with --job_name, or under mpirun or srun", .holds = [](const FlagValues& flags) {
      return flags.has("job_name") || flags.is("variable_update", "horovod") || current_launch().ranks > 1;
    }};

constexpr Condition kWithHostLists{.text = "with --worker_hosts",
                                   .holds = [](const FlagValues& flags) { return flags.has("job_name"); }};

constexpr double kShortestTimeout = 0.1;
constexpr double kLongestTimeout = 1e8;
constexpr double kLargestSweep = 1e12;

constexpr Flag kNetwork[] = {
    {.name = "startup_timeout_secs",
     .type = FlagType::kReal,
     .default_text = "300",
     .minimum = kShortestTimeout,
     .maximum = kLongestTimeout,
     .acts = &kWithSeveralProcesses,
     .help = "End the job if one of its processes has not turned up after this many seconds."},
    {.name = "peer_timeout_secs",
     .type = FlagType::kReal,
     .default_text = "60",
     .minimum = kShortestTimeout,
     .maximum = kLongestTimeout,
     .acts = &kWithSeveralProcesses,
     .help = "End the job if a process gives no sign of life for this many seconds. It gives them even "
             "while it computes, so a slow step needs no more."},
    {.name = "message_timeout_secs",
     .type = FlagType::kReal,
     .default_text = "1800",
     .minimum = kShortestTimeout,
     .maximum = kLongestTimeout,
     .acts = &kWithSeveralProcesses,
     .help =
         "End the job if its processes are alive and one waits, but no message moves for this many seconds."},
    {.name = "job_token_file",
     .type = FlagType::kText,
     .path = PathUse::kInput,
     .acts = &kWithHostLists,
     .help =
         "A file with a secret of at least 32 random characters. The job's processes then use TLS, and admit "
         "only those that know it. Unset: the secret in CNNBENCH_JOB_TOKEN, if any."},
    {.name = "sweep_min_bytes",
     .type = FlagType::kInteger,
     .default_text = "8",
     .minimum = 4,
     .maximum = kLargestSweep,
     .acts = &kInAllReduceBenchmark,
     .help = "The first size of all_reduce_benchmark sweep. Each further one is twice as large."},
    {.name = "sweep_max_bytes",
     .type = FlagType::kInteger,
     .default_text = "134217728",
     .minimum = 4,
     .maximum = kLargestSweep,
     .acts = &kInAllReduceBenchmark,
     .help = "The size that it does not exceed."},
};

}  // namespace

constexpr FlagGroup kNetworkFlags{.title = "Networks", .flags = kNetwork};

}  // namespace cnnbench

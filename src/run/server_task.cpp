#include "run/server_task.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/format.h"
#include "base/resources.h"
#include "base/text.h"
#include "cluster/collectives.h"
#include "engines/registry.h"
#include "run/interruption.h"
#include "training/updates/parameter_server.h"

namespace cnnbench {

void run_server(const JobConfig& config, const Job& job, int threads, const Console& console) {
  Transport& transport = *job.everyone();
  const std::string text = receive_text(transport, Job::kChief);
  if (text.empty()) {
    console.note("the workers' mode has no use for servers, so this one holds no variables.");
    transport.stand_by();
    return;
  }
  const ServerShare share = parse_server_share(text, transport.name(Job::kChief));
  int64_t variables = 0;
  int64_t elements = 0;
  for (const ServerBucket& bucket : share.buckets) {
    variables += std::ssize(bucket.tensors);
    elements += bucket.elements();
  }
  const std::vector<int> savers = job.servers().savers;
  const int64_t needed = server_bytes(share, config.workers, savers);
  if (const MemoryBudget budget = available_memory(); needed > budget.bytes) {
    throw RunError(
        formatted("this server's variables need {}, but {} is available, limited by {}. Add servers to "
                  "--ps_hosts.",
                  format_bytes(needed), format_bytes(budget.bytes), budget.limited_by));
  }
  console.note(formatted("holding {} variables of {} weights for {} {}synchronous worker{}.", variables,
                         elements, config.workers, share.synchronous ? "" : "a",
                         config.workers == 1 ? "" : "s"));

  // A bucket is too small for more threads, and beside a worker they would only take its cores.
  constexpr int kMostServerThreads = 8;
  ThreadPool pool(job.host().processes() > 1 && !job.host().has_own_cpu_quota()
                      ? 1
                      : std::min(threads, kMostServerThreads));
  const std::unique_ptr<Engine> engine = make_engine({}, pool);
  std::vector<int> workers(config.workers);
  std::iota(workers.begin(), workers.end(), Job::kChief);
  serve_parameters(share, *engine, transport, workers, savers, Interruption::requested);
}

void dismiss_servers(const Job& job) {
  for (const int rank : job.servers().ranks) {
    send_text(*job.everyone(), rank, "");
  }
}

}  // namespace cnnbench

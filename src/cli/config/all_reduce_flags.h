#pragma once
#include "flags/configure.h"
namespace cnnbench {
inline constexpr std::string_view kAllReduceFlags =
    "variable_update model data_name num_gpus device iters_per_step num_batches num_warmup_batches "
    "display_every "
    "all_reduce_spec hierarchical_copy gradient_repacking agg_small_grads_max_bytes "
    "agg_small_grads_max_group "
    "local_parameter_device use_fp16 precision compact_gradient_transfer gpu_indices sweep_min_bytes "
    "sweep_max_bytes "
    "worker_hosts task_index job_name startup_timeout_secs peer_timeout_secs message_timeout_secs "
    "job_token_file trace_file "
    "use_chrome_trace_format json strict dry_run flagfile";
}

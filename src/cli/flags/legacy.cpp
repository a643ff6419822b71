#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

constexpr Flag kRenamed[] = {
    {.name = "learning_rate", .type = kReal, .help = "Now --init_learning_rate."},
    {.name = "use_nccl",
     .type = kBoolean,
     .default_text = "true",
     .help = "Now --all_reduce_spec=nccl, with --variable_update=replicated."},
    {.name = "nccl", .type = kBoolean, .help = "The same as --use_nccl."},
    {.name = "use_data_sets", .type = kBoolean, .help = "Now --use_datasets."},
    {.name = "cache_data", .type = kBoolean, .help = "Now --datasets_repeat_cached_sample."},
    {.name = "pretrain_dir",
     .type = kText,
     .path = PathUse::kFolder,
     .help = "A checkpoint, or a folder of them, to start from while --train_dir has none. It is only read."},
    {.name = "gpu_pending_cap", .type = kInteger, .default_text = "0", .help = "Now --gpu_kt_max_pending."},
    {.name = "use_synthetic_gpu_images", .type = kBoolean, .help = "The same as leaving out --data_dir."},
};

constexpr Flag kRetired[] = {
    {.name = "flush_stdout", .type = kBoolean, .help = "Every line is flushed anyway."},
    {.name = "result_storage", .type = kText, .help = "Named a store for the total. See --json."},
    {.name = "enable_layout_optimizer", .type = kBoolean, .help = "Let Grappler change layouts."},
    {.name = "datasets_prefetch_threadpool_size",
     .type = kInteger,
     .default_text = "1",
     .help = "Threads that fetched batches ahead."},
    {.name = "use_multi_device_iterator",
     .type = kBoolean,
     .default_text = "true",
     .help = "Chose how batches reached the devices."},
};

}  // namespace

constexpr FlagGroup kRenamedFlags{.title = "Earlier names", .flags = kRenamed, .renamed = true};
constexpr FlagGroup kRetiredFlags{.title = "Retired flags",
                                  .flags = kRetired,
                                  .no_effect_because = "is no longer a flag of tf_cnn_benchmarks either"};

}  // namespace cnnbench

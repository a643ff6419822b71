#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

constexpr Condition kInScaleCommand{"in cnnbench scale", never_in_a_run};
constexpr Condition kInProjectCommand{"in cnnbench project", never_in_a_run};
constexpr Condition kInScaleOrProject{"in cnnbench scale and cnnbench project", never_in_a_run};

constexpr Flag kOnScaling[] = {
    {.name = "counts",
     .type = FlagType::kInteger,
     .minimum = 1,
     .maximum = 1 << 20,
     .is_list = true,
     .acts = &kInScaleOrProject,
     .help = "The numbers of replicas, ranks or nodes to show."},
    {.name = "scaling",
     .type = FlagType::kChoice,
     .default_text = "both",
     .choices = "weak,strong,both",
     .acts = &kInScaleCommand,
     .help = "With weak, every replica has the whole --batch_size; with strong, they divide it."},
    {.name = "launcher",
     .type = FlagType::kText,
     .acts = &kInScaleCommand,
     .help =
         "Scale ranks, started by this command with {n} for their number, as in 'srun -N {n}'. With 'local', "
         "they run on this machine."},
    {.name = "links",
     .type = FlagType::kText,
     .path = PathUse::kInput,
     .acts = &kInProjectCommand,
     .help = "Take the latency and the bandwidth from this --json file of all_reduce_benchmark pairs."},
    {.name = "link_gbits",
     .type = FlagType::kReal,
     .minimum = 1e-6,
     .acts = &kInProjectCommand,
     .help = "What a node's link carries each way, in gigabits a second."},
    {.name = "link_latency_us",
     .type = FlagType::kReal,
     .default_text = "50",
     .acts = &kInProjectCommand,
     .help = "The time that a tiny message takes from node to node, in microseconds."},
};

}  // namespace

constexpr FlagGroup kScalingFlags{.title = "Scaling", .flags = kOnScaling};

}  // namespace cnnbench

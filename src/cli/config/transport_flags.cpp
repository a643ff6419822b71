#include "cli/config/transport_flags.h"

namespace cnnbench {

Deadlines chosen_deadlines(const FlagValues& flags) {
  return {.start = flags.real("startup_timeout_secs"),
          .silence = flags.real("peer_timeout_secs"),
          .message = flags.real("message_timeout_secs")};
}

SumOptions chosen_sum_options(const FlagValues& flags, const std::string& precision) {
  SumOptions options;
  const bool replicated = flags.is("variable_update", "replicated");
  const bool distributed = flags.is("variable_update", "distributed_all_reduce");
  if (replicated || distributed || flags.is("variable_update", "collective_all_reduce")) {
    options.all_reduce_spec = flags.text("all_reduce_spec");
  }
  if ((replicated || distributed) && !options.all_reduce_spec.empty()) {
    options.small_gradient_bytes = flags.integer("agg_small_grads_max_bytes");
    options.small_gradient_group = flags.integer("agg_small_grads_max_group");
  }
  if (replicated) {
    options.hierarchical_copy = flags.boolean("hierarchical_copy");
    options.gradient_repacking = flags.integer("gradient_repacking");
    if (flags.boolean("compact_gradient_transfer") && precision != "fp32") {
      options.wire = precision == "bf16" ? TransferType::kBf16 : TransferType::kFp16;
    }
  }
  options.on_parameter_cpu = flags.is("local_parameter_device", "cpu") &&
                             (replicated || flags.is("variable_update", "parameter_server"));
  return options;
}

}  // namespace cnnbench

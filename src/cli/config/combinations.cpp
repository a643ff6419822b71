#include "cli/config/combinations.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "cli/config/mode_flags.h"
#include "cli/config/topology.h"
#include "cli/flag_text.h"
#include "cluster/all_reduce_spec.h"

namespace cnnbench {
namespace {

class Rules {
 public:
  Rules(const FlagValues& flags, bool on_gpu)
      : flags_(flags), on_gpu_(on_gpu), ranges_(parse_all_reduce_spec(flags.text("all_reduce_spec"))) {}

  void check() const {
    check_mode();
    check_evaluation_during_training();
    check_precision();
    check_tensorflow_settings();
    check_replicas();
    check_all_reduce();
    check_cluster();
  }

 private:
  void check_mode() const {
    exclude("eval", {"forward_only"});
    need("eval", on("train_dir") || on("load_weights"), "--train_dir or --load_weights");
    exclude("num_batches", {"num_epochs"});
    exclude("num_eval_batches", {"num_eval_epochs"});
    exclude("save_model_secs", {"save_model_steps"});
    for (const char* period : {"save_model_secs", "save_model_steps"}) {
      need(period, on("train_dir") || !on("pretrain_dir"), "--train_dir, since --pretrain_dir is only read");
    }
    need("collect_eval_results_async", flags_.is("model", "ssd300"), "--model=ssd300");
    need("ml_perf_compliance_logging", flags_.is("model", "resnet50_v1.5") || flags_.is("model", "ssd300"),
         "--model=resnet50_v1.5 or --model=ssd300");
  }

  void check_evaluation_during_training() const {
    const std::vector<std::string> schedules = evaluation_schedules(flags_);
    need("stop_at_top_1_accuracy", !schedules.empty(), "one of the --eval_during_training_* flags");
    if (schedules.size() > 1) {
      conflict(schedules[0], schedules[1]);
    }
    if (!schedules.empty()) {
      exclude(schedules[0], {"eval", "forward_only", "job_name", "staged_vars"});
    }
  }

  void check_precision() const {
    if (on("use_fp16") && flags_.given("precision") && flags_.is("precision", "fp32")) {
      conflict("use_fp16", "precision");
    }
    if (!on("use_fp16") && !on("precision")) {
      return;
    }
    exclude("fp16_vars", {"gradient_repacking"});
    exclude("fp16_enable_auto_loss_scale", {"staged_vars"});
    if (flags_.text("all_reduce_spec").find("nccl") != std::string::npos) {
      exclude("fp16_enable_auto_loss_scale", {"all_reduce_spec"});
      if (updates_by({"replicated", "distributed_replicated"})) {
        exclude("fp16_vars", {"all_reduce_spec"});
      }
    }
    need("fp16_enable_auto_loss_scale", updates_by({"parameter_server", "replicated", "independent"}),
         "--variable_update=parameter_server, replicated or independent");
  }

  // A command line that is wrong in the original should not be right here, whichever engine runs it.
  void check_tensorflow_settings() const {
    if (on_gpu_ && flags_.is("gpu_thread_mode", "global")) {
      exclude("per_gpu_thread_count", {"gpu_thread_mode"});
    }
    need("debugger", flags_.is("debugger", "cli") || flags_.text("debugger").find(':') != std::string::npos,
         "to be cli or HOST:PORT");
    if (on("forward_only") && on("freeze_when_forward_only")) {
      exclude("freeze_when_forward_only", {"train_dir", "job_name"});
      need("freeze_when_forward_only", !on("data_dir") || flags_.boolean("datasets_use_prefetch"),
           "--datasets_use_prefetch to read --data_dir");
    }
  }

  void check_replicas() const {
    const int64_t replicas = flags_.integer("num_gpus");
    if (replicas == 0 && !flags_.is("job_name", "ps")) {
      throw UsageError("--num_gpus=0 leaves no replica to run. For the CPU, give --device=cpu instead.");
    }
    need("hierarchical_copy", replicas > 1, "--num_gpus of 2 or more");
    need("staged_vars", updates_by({"parameter_server"}), "--variable_update=parameter_server");
    need("staged_vars", !(on_gpu_ && on("data_dir") && flags_.boolean("datasets_use_prefetch")),
         "--nodatasets_use_prefetch to read --data_dir on a GPU");
    if (updates_by({"horovod"}) && replicas > 1) {
      conflict("variable_update", "num_gpus");
    }
  }

  void check_all_reduce() const {
    if (updates_by({"replicated"})) {
      need("variable_update", ranges_.size() <= 1, "an --all_reduce_spec with a single algorithm");
    } else if (updates_by({"distributed_all_reduce"})) {
      need("variable_update", !ranges_.empty(), "--all_reduce_spec");
      need("variable_update", !on("job_name") || on("controller_host"), "--controller_host in a cluster");
      exclude("variable_update", {"forward_only"});
    } else if (updates_by({"collective_all_reduce"})) {
      need("variable_update", ranges_.size() == 1 && ranges_[0].algorithm == "collective",
           "--all_reduce_spec=collective");
      need("variable_update", flags_.integer("num_gpus") > 1 || worker_count(flags_) > 1,
           "two or more replicas, from --num_gpus or --worker_hosts");
    }
    need("all_reduce_spec", !flags_.is("all_reduce_spec", "nccl") || worker_count(flags_) == 1,
         "a second method between workers, as in nccl/xring");
  }

  void check_cluster() const {
    if (updates_by({"replicated", "independent", "horovod"})) {
      exclude("variable_update", {"job_name"});
    }
    if (updates_by({"distributed_replicated", "distributed_all_reduce", "collective_all_reduce"})) {
      exclude("variable_update", {"cross_replica_sync"});
    }
    need("variable_update", !updates_by({"distributed_replicated"}) || on("job_name"), "--job_name");
    if (!on("job_name")) {
      return;
    }
    const bool uses_servers = updates_by({"parameter_server", "distributed_replicated"});
    need("job_name", on("worker_hosts"), "--worker_hosts");
    need("job_name", on("ps_hosts") || !(uses_servers || flags_.is("job_name", "ps")), "--ps_hosts");
    check_hosts("worker_hosts");
    check_hosts("ps_hosts");
    if (flags_.is("job_name", "controller")) {
      need("job_name", updates_by({"distributed_all_reduce"}), "--variable_update=distributed_all_reduce");
      exclude("job_name", {"task_index"});
    } else {
      const std::string hosts = flags_.text("job_name") + "_hosts";
      need("task_index", flags_.integer("task_index") < std::ssize(flags_.list(hosts)),
           "more entries in --" + hosts + ", where the first is task 0");
    }
  }

  void check_hosts(std::string_view name) const {
    for (const std::string& host : flags_.list(name)) {
      const size_t colon = host.rfind(':');
      const int64_t port = colon == std::string::npos ? 0 : parse_integer(host.substr(colon + 1)).value_or(0);
      need(name, port >= 1 && port <= 65535, "HOST:PORT in place of '" + host + "'");
    }
  }

  // Off its default. For the numbers that are unset by default, 0 means unset too.
  bool on(std::string_view name) const {
    if (!flags_.changed(name)) {
      return false;
    }
    const Flag& flag = *find_flag(name);
    return flag.type == FlagType::kText || flag.is_list || !flags_.is(name, "0");
  }

  bool updates_by(std::initializer_list<std::string_view> modes) const {
    return std::ranges::count(modes, flags_.text("variable_update")) > 0;
  }

  [[noreturn]] void conflict(std::string_view first, std::string_view second) const {
    throw UsageError(flags_.argument(first) + " cannot be combined with " + flags_.argument(second) +
                     ". Leave one of them out.");
  }

  void exclude(std::string_view name, std::initializer_list<std::string_view> others) const {
    for (const std::string_view other : others) {
      if (on(name) && on(other)) {
        conflict(name, other);
      }
    }
  }

  void need(std::string_view name, bool satisfied, const std::string& what) const {
    if (on(name) && !satisfied) {
      throw UsageError(flags_.argument(name) + " needs " + what + ".");
    }
  }

  const FlagValues& flags_;
  bool on_gpu_;
  std::vector<SpecRange> ranges_;  // of --all_reduce_spec
};

}  // namespace

void refuse_bad_combinations(const FlagValues& flags, bool on_gpu) { Rules(flags, on_gpu).check(); }

}  // namespace cnnbench

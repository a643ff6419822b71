#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/cpu_layout.h"
#include "base/format.h"
#include "base/resources.h"
#include "base/text.h"
#include "cli/commands/child_flags.h"
#include "cli/commands/scaling.h"
#include "cli/config/model_flags.h"
#include "cli/config/topology.h"
#include "cli/flag_text.h"
#include "cluster/join.h"
#include "report/shell_command.h"
#include "report/text_table.h"
#include "results/analysis/estimate.h"
#include "suite/trial_runner.h"

namespace cnnbench {
namespace {

constexpr std::string_view kCountMark = "{n}";

struct ScalePoint {
  int64_t count = 0;
  int64_t batch_size = 0;  // of one replica

  auto operator<=>(const ScalePoint&) const = default;
};

// The runs of one scaling study. On this machine's CPUs, a replica has the same share of them in every run.
class ScalePlan {
 public:
  explicit ScalePlan(const ParentFlags& flags)
      : flags_(flags),
        scales_ranks_(flags.own.has("launcher") || flags.child.is("variable_update", "horovod")),
        is_local_(!flags.own.has("launcher") || flags.own.is("launcher", "local")),
        counts_(chosen_counts(flags.own)) {
    refuse_unsuitable_flags();
    FlagValues child = flags.child;
    const bool on_gpu = is_local_ && chosen_topology(child).on_gpu;
    adopt_model_defaults(child);
    batch_size_ = chosen_batch_size(child, chosen_model(child));
    if (counts_.empty()) {
      choose_counts(on_gpu);
    }
    if (is_local_ && !on_gpu) {
      divide_cpus();
    }
  }

  std::string_view unit() const { return scales_ranks_ ? "ranks" : "replicas"; }
  int64_t threads() const { return threads_; }  // of each; 0 if that is not ours to choose

  std::vector<ScalePoint> points(bool strong, const Console& console) const {
    std::vector<ScalePoint> all;
    for (const int64_t count : counts_) {
      const int64_t examples = batch_size_ * (strong ? counts_.front() : count);
      if (examples % count == 0) {
        all.push_back({.count = count, .batch_size = examples / count});
      } else {
        console.note(formatted("strong scaling leaves out {} {}, which cannot divide a batch of {}.", count,
                               unit(), examples));
      }
    }
    return all;
  }

  FlagValues flags_at(const ScalePoint& point) const {
    FlagValues child = flags_.child;
    const auto set = [&](const char* name, int64_t value) {
      child.set(*find_flag(name), std::to_string(value));
    };
    set("batch_size", point.batch_size);
    if (!scales_ranks_ && point.count > 1) {
      set("num_gpus", point.count);
    }
    if (threads_ > 0) {
      set("num_intra_threads", threads_ * (scales_ranks_ ? 1 : point.count));
      child.set(*find_flag("device"), "cpu");
    }
    // These need a partner, and alone they would do just what the plain mode does.
    if (point.count == 1 && child.integer("num_gpus") == 1) {
      child.unset("hierarchical_copy");
      if (child.is("variable_update", "collective_all_reduce")) {
        child.set(*find_flag("variable_update"), "replicated");
      }
    }
    return child;
  }

  ChildRun run_at(const ScalePoint& point) const {
    ChildRun run = flags_.child_run();
    run.arguments = flags_at(point).arguments();
    for (int64_t index = 0; index < point.count && !shares_.empty(); ++index) {
      run.process.cpus.insert(run.process.cpus.end(), shares_[index].begin(), shares_[index].end());
    }
    if (scales_ranks_) {
      run.launcher =
          is_local_ ? local_mpirun_command(static_cast<int>(point.count)) : launcher_words(point.count);
    }
    return run;
  }

 private:
  void refuse_unsuitable_flags() const {
    const FlagValues& child = flags_.child;
    for (const char* name : {"job_name", "train_dir", "load_batch", "eval"}) {
      if (child.changed(name)) {
        throw UsageError(formatted(
            "scale starts runs of several sizes itself, so it does not take --{}. Leave it out.", name));
      }
    }
    if (!scales_ranks_ && child.given("num_gpus")) {
      throw UsageError("scale chooses --num_gpus itself. Give --counts instead, as in --counts=1,2,4.");
    }
    if (scales_ranks_ && !child.is("variable_update", "horovod") &&
        !child.text("variable_update").ends_with("all_reduce")) {
      throw UsageError("--launcher needs a mode that connects ranks. Give --variable_update=horovod.");
    }
    if (!is_local_ && flags_.own.text("launcher").find(kCountMark) == std::string::npos) {
      throw UsageError(
          "--launcher needs {n} where the number of ranks goes, as in --launcher='mpirun -np {n}'.");
    }
  }

  void choose_counts(bool on_gpu) {
    if (on_gpu || !is_local_) {
      throw UsageError(
          formatted("scale does not know how many {} to try. Give them, as in --counts=1,2,4,8.", unit()));
    }
    constexpr int64_t kMostByDefault = 4;
    const int64_t fitting = usable_cpus() / std::max<int64_t>(flags_.child.integer("num_intra_threads"), 1);
    const int64_t most = std::max(std::min(fitting, kMostByDefault), std::ssize(numa_nodes(allowed_cpus())));
    for (int64_t count = 1; count <= most; ++count) {
      counts_.push_back(count);
    }
  }

  void divide_cpus() {
    const int64_t most = counts_.back();
    const int64_t given = flags_.child.integer("num_intra_threads");
    if (most * std::max<int64_t>(given, 1) > usable_cpus()) {
      throw UsageError(formatted("{} {} need {} CPUs, but only {} can be used here. Give lower --counts{}.",
                                 most, unit(), most * std::max<int64_t>(given, 1), usable_cpus(),
                                 given > 1 ? " or --num_intra_threads" : ""));
    }
    shares_ = share_cpus(numa_nodes(allowed_cpus()), static_cast<int>(most));
    threads_ =
        given > 0 ? given
                  : std::min(usable_cpus() / most, std::ssize(std::ranges::min(shares_, {}, &CpuList::size)));
  }

  std::vector<std::string> launcher_words(int64_t count) const {
    std::vector<std::string> words = split_command(flags_.own.text("launcher"));
    for (std::string& word : words) {
      for (size_t at = 0; (at = word.find(kCountMark)) != std::string::npos;) {
        word.replace(at, kCountMark.size(), std::to_string(count));
      }
    }
    return words;
  }

  const ParentFlags& flags_;
  bool scales_ranks_;
  bool is_local_;
  std::vector<int64_t> counts_;
  int64_t batch_size_ = 0;
  int64_t threads_ = 0;
  std::vector<CpuList> shares_;
};

using ScaleTrials = std::map<ScalePoint, StoredResults>;

// Trials take turns, so that a drift of the machine's speed is not taken for a loss in scaling.
bool run_scale_trials(const ScalePlan& plan, const ParentFlags& flags, ScaleTrials& trials,
                      const Console& console) {
  const TrialsFolder folder(flags.own);
  const int64_t rounds = flags.trials_or(3);
  TrialRunner runner(folder.path(), rounds * std::ssize(trials), console);
  bool all_passed = true;
  for (int64_t number = 1; number <= rounds; ++number) {
    for (auto& [point, results] : trials) {
      const std::string name = formatted("{}-{}-batch-{}", plan.unit(), point.count, point.batch_size);
      const TrialRecord record = runner.run({.trial = {.number = number}, .run = plan.run_at(point)}, name,
                                            std::filesystem::path(name) / trial_folder_name(number));
      if (record.passed() &&
          record.result.replicas != point.count * plan.flags_at({.count = 1}).integer("num_gpus")) {
        throw RunError(formatted("a run that should have had {} {} had {} replicas in all. Check --launcher.",
                                 point.count, plan.unit(), record.result.replicas));
      }
      all_passed &= record.passed();
      results.push_back(record.result);
    }
  }
  runner.warn_of_disturbed_trials();
  return all_passed;
}

std::string format_scaling(const ScalePlan& plan, const std::vector<ScalePoint>& points,
                           const ScaleTrials& trials) {
  std::vector<TableRow> rows = {
      {std::string(plan.unit()), "batch of each", "images/sec", "95% interval", "speed-up", "efficiency"}};
  const auto speed_at = [&](const ScalePoint& point) { return typical_speed(as_trials(trials.at(point))); };
  for (const ScalePoint& point : points) {
    const Interval speed = speed_at(point);
    const double gain = speed.value / speed_at(points.front()).value;
    const double growth = static_cast<double>(point.count) / static_cast<double>(points.front().count);
    rows.push_back({std::to_string(point.count), std::to_string(point.batch_size),
                    std::isnan(speed.value) ? "-" : formatted("{:.2f}", speed.value),
                    std::isnan(speed.low) ? "-" : formatted("{:.2f} to {:.2f}", speed.low, speed.high),
                    std::isnan(gain) ? "-" : formatted("{:.2f}", gain),
                    std::isnan(gain) ? "-" : formatted("{:.0f}%", 100 * gain / growth)});
  }
  return TextTable{"rrrrrr", rows}.text();
}

ExitStatus run_scale(std::span<const std::string> arguments, const Console& console) {
  const ParentFlags flags = parse_parent_flags("scale", arguments, 0, console);
  const ScalePlan plan(flags);
  std::vector<std::pair<std::string, std::vector<ScalePoint>>> studies;
  ScaleTrials trials;
  for (const std::string kind : {"weak", "strong"}) {
    if (flags.own.is("scaling", kind) || flags.own.is("scaling", "both")) {
      for (const ScalePoint& point :
           studies.emplace_back(kind, plan.points(kind == "strong", console)).second) {
        trials.try_emplace(point);
      }
    }
  }
  check_child_flags(plan.flags_at(trials.begin()->first));
  const bool all_passed = run_scale_trials(plan, flags, trials, console);
  for (const auto& [kind, points] : studies) {
    const std::string threads =
        formatted(", on {} thread{} each", plan.threads(), plan.threads() == 1 ? "" : "s");
    console.print(formatted("{} scaling{}\n{}", kind, plan.threads() > 0 ? threads : "",
                            format_scaling(plan, points, trials)));
  }
  return all_passed ? ExitStatus::kSuccess : ExitStatus::kFailedRun;
}

}  // namespace

std::vector<int64_t> chosen_counts(const FlagValues& flags) {
  std::set<int64_t> counts;
  for (const std::string& count : flags.list("counts")) {
    counts.insert(parse_integer(count).value());
  }
  return {counts.begin(), counts.end()};
}

Command scale_command() {
  return {.name = "scale",
          .usage = "[FLAGS]",
          .summary =
              "Run 1, 2, ... replicas or ranks, and show speed-up and efficiency. It takes the benchmark's "
              "flags too.",
          .run = run_scale,
          .flags =
              "model batch_size variable_update device counts scaling launcher trials time_limit "
              "keep_diverged output_dir"};
}

}  // namespace cnnbench

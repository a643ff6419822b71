#include "cli/config/record_flags.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "cli/config/input_flags.h"
#include "cli/config/model_flags.h"
#include "cluster/launcher.h"
#include "input/data_files.h"
#include "models/registry.h"
#include "run/saved_weights.h"

namespace cnnbench {
namespace {

bool runs_alone(const FlagValues& flags) {
  const bool has_hosts = flags.has("job_name") || std::getenv("TF_CONFIG") != nullptr;
  return (!has_hosts || flags.boolean("eval")) && current_launch().ranks == 1;
}

bool is_built_in(const std::string& model) { return std::ranges::count(model_names(), model) > 0; }

// Only if that leads to no error which would hide the real one: that the weights are of something else.
bool suits_dataset(const FlagValues& flags, const std::string& dataset) {
  const std::string model = flags.text("model");
  if (find_dataset(dataset) == nullptr || (is_built_in(model) && find_model(dataset, model) == nullptr)) {
    return false;
  }
  const Dataset* in_files =
      input_kind(flags) == InputKind::kFiles ? recognise_dataset(flags.text("data_dir")) : nullptr;
  return in_files == nullptr || in_files->name != "cifar10";
}

}  // namespace

std::optional<std::string> adopt_recorded_network(FlagValues& flags) {
  if (flags.boolean("dry_run") || !runs_alone(flags)) {
    return std::nullopt;
  }
  const std::optional<WeightsRecord> record =
      peek_at_record({.train_dir = flags.text("train_dir"), .pretrain_dir = flags.text("pretrain_dir")},
                     flags.text("load_weights"));
  if (!record) {
    return std::nullopt;
  }
  std::vector<std::string> adopted;
  const auto set = [&](const char* name, const std::string& value) {
    flags.set(*find_flag(name), value);
    adopted.push_back(flags.argument(name));
  };
  std::error_code ignored;
  if (!flags.given("model") && !flags.is("model", record->model) &&
      (flags.boolean("eval") || flags.boolean("forward_only")) &&
      (is_built_in(record->model) || std::filesystem::is_regular_file(record->model, ignored))) {
    set("model", record->model);
  }
  if (!flags.given("data_name") && chosen_dataset(flags).name != record->dataset &&
      suits_dataset(flags, record->dataset)) {
    set("data_name", record->dataset);
  }
  if (adopted.empty()) {
    return std::nullopt;
  }
  return formatted("the saved weights were trained with {}, so this run uses that too.", join(adopted, " "));
}

GivenSettings given_settings(const FlagValues& flags) {
  return {.data_format = flags.given("data_format"),
          .input_preprocessor = flags.given("input_preprocessor"),
          .ml_perf = flags.given("ml_perf"),
          .resize_method = flags.given("resize_method")};
}

}  // namespace cnnbench

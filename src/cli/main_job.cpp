#include "cli/main_job.h"

#include <optional>
#include <utility>

#include "cli/config/model_flags.h"
#include "cli/config/record_flags.h"
#include "cli/configure.h"
#include "cli/help.h"
#include "cli/version_text.h"
#include "cluster/launcher.h"
#include "report/run_log.h"
#include "run/stand_in.h"

namespace cnnbench {
namespace {

// What to print instead of running.
std::optional<std::string> information_asked_for(const FlagValues& flags) {
  if (flags.boolean("help") || flags.boolean("helpshort") || flags.boolean("helpfull")) {
    return help_text(flags.boolean("helpfull"));
  }
  if (flags.boolean("helpxml")) {
    return help_xml();
  }
  if (flags.boolean("version")) {
    return version_text();
  }
  return std::nullopt;
}

bool is_rank_with_training_to_lose(const FlagValues& flags) {
  return current_launch().ranks > 1 &&
         !(flags.text("train_dir").empty() && flags.text("save_weights").empty()) && !flags.boolean("eval") &&
         !flags.boolean("forward_only") && !flags.boolean("dry_run");
}

}  // namespace

Outcome run_main_job(ParsedFlags parsed, const Console& console, const std::string& model_name) {
  if (const std::optional<std::string> information = information_asked_for(parsed.values)) {
    console.print(*information);
    return {};
  }
  if (is_rank_with_training_to_lose(parsed.values)) {
    fork_behind_stand_in();
  }
  if (const std::optional<std::string> note = adopt_recorded_network(parsed.values)) {
    console.note(*note);
  }
  const GivenSettings given = given_settings(parsed.values);
  adopt_model_defaults(parsed.values);
  const bool dry_run = parsed.values.boolean("dry_run");
  RunConfig config = configure(std::move(parsed), [&](const std::string& note) { console.note(note); });
  config.given = given;
  if (config.setup.target_top_1 > 1) {
    console.note(
        "--stop_at_top_1_accuracy is above 1, so the training never stops for it. For 76%, give 0.76.");
  }
  if (!model_name.empty()) {
    config.setup.model = config.model.name = model_name;
  }
  for (const Warning& warning : config.warnings) {
    console.warning(warning.message);
  }
  if (dry_run) {
    console.print(format_header(config.setup));
    return {};
  }
  return run_benchmark(config, console);
}

}  // namespace cnnbench

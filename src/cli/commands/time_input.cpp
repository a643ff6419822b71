#include "cli/commands/time_input.h"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "cli/commands/data_flags.h"
#include "cli/config/input_flags.h"
#include "cli/config/model_flags.h"
#include "cli/configure.h"
#include "input/tools/stage_timer.h"
#include "report/text_table.h"
#include "run/benchmark.h"

namespace cnnbench {
namespace {

// The benchmark on synthetic images, briefly and in silence.
RunConfig network_config(const FlagValues& flags, const Console& console) {
  ParsedFlags network;
  const auto set = [&](const char* name, std::string_view value) {
    network.values.set(*find_flag(name), value);
  };
  set("data_name", chosen_dataset(flags).name);
  set("num_warmup_batches", "2");
  set("num_batches", "5");
  set("forward_only", flags.boolean("eval") || flags.boolean("forward_only") ? "true" : "false");
  for (const char* name :
       {"model", "batch_size", "num_batches", "device", "precision", "num_intra_threads"}) {
    if (flags.given(name)) {
      set(name, flags.text(name));
    }
  }
  return configure(std::move(network), [&](const std::string& note) { console.note(note); });
}

double time_network(const RunConfig& config, const Console& console) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> nowhere(std::fopen("/dev/null", "w"), close);
  if (!nowhere) {
    throw RunError("cannot open /dev/null. Leave --model out to time the input alone.");
  }
  console.remark("Timing the network on synthetic images");
  return run_benchmark(config, Console(nowhere.get(), nowhere.get())).result.images_per_second();
}

std::string_view verdict(const StageRates& rates, std::optional<double> network) {
  if (network && *network < std::min(rates.pipeline, rates.read)) {
    return "the network. The input keeps up with it.";
  }
  if (rates.read < rates.computing()) {
    return "the disk. Use a faster one, or --datasets_use_caching if the data fits in memory.";
  }
  if (rates.decode <= std::min(rates.resize, rates.distort.value_or(rates.decode))) {
    return "decoding. Use more CPUs, or store smaller images.";
  }
  return "preprocessing. Use more CPUs, --resize_method=bilinear or --nodistortions.";
}

std::string format_rates(const StageRates& rates, std::optional<double> network) {
  std::vector<TableRow> rows = {{"Stage", "images/sec", "Timed on"}};
  const auto add = [&](const char* stage, std::optional<double> rate, const std::string& detail) {
    if (rate) {
      rows.push_back({stage, formatted("{:.1f}", *rate), detail});
    }
  };
  add("read", rates.read,
      formatted("the files, at {}/s", format_bytes(static_cast<int64_t>(rates.read_bytes))));
  add("decode", rates.decode, "records in memory");
  add("resize", rates.resize, "decoded images");
  add("distort", rates.distort, "resized images");
  add("pipeline", rates.pipeline, "the files, with all of the above");
  add("network", network, "synthetic images");
  return formatted("Threads: {}\n{}\nThe limit is {}", rates.threads, TextTable{"lrl", rows}.text(),
                   verdict(rates, network));
}

ExitStatus run_time_input(std::span<const std::string> arguments, const Console& console) {
  const FlagValues flags = parse_data_flags("time_input", arguments);
  const Model& model = chosen_model(flags);
  for (const Warning& warning : survey_data(flags, [&](const std::string& note) { console.note(note); })) {
    console.warning(warning.message);
  }
  const Split split = flags.boolean("eval") ? Split::kValidation : Split::kTraining;
  const InputConfig input = input_config(flags);
  const std::optional<RunConfig> network =
      flags.given("model") ? std::optional(network_config(flags, console)) : std::nullopt;
  const int64_t batch_size = chosen_batch_size(flags, model);
  const StageRates rates = time_stages(
      {.files = input.files(split),
       .split = split,
       .pipeline = static_cast<const PipelineOptions&>(input),
       .shape = {.examples = batch_size, .side = model.image_side, .classes = input.dataset->classes},
       .seed = static_cast<uint64_t>(flags.integer("tf_random_seed")),
       .seconds = flags.real("stage_seconds")});
  console.print(format_rates(rates, network ? std::optional(time_network(*network, console)) : std::nullopt));
  return ExitStatus::kSuccess;
}

}  // namespace

Command time_input_command() {
  return {
      .name = "time_input",
      .usage = "FOLDER [FLAGS]",
      .summary =
          "Time the input pipeline alone, stage by stage, and with --model the network, to find the limit.",
      .run = run_time_input,
      .flags =
          "data_dir data_name stage_seconds model batch_size eval resize_method distortions "
          "distort_color_in_yiq input_preprocessor ml_perf datasets_num_private_threads "
          "datasets_parallel_interleave_cycle_length datasets_use_caching datasets_repeat_cached_sample "
          "forward_only num_batches device precision num_intra_threads tf_random_seed flagfile"};
}

}  // namespace cnnbench

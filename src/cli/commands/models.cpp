#include <algorithm>

#include "base/mapped.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/table.h"
#include "flags/configure.h"
#include "models/model.h"
#include "models/summary.h"
#include "report/text_table.h"
#include "training/step_graph.h"

namespace cnnbench::cli {
namespace {

training::StepGraph step_on_one_image(const models::Model& model, bool forward_only) {
  const int64_t classes = model.classes != 0 ? model.classes : input::find_dataset(model.dataset)->classes;
  return training::build_step_graph(model,
                                    {.batch_size = 1, .classes = classes, .forward_only = forward_only});
}

std::string gigaflops(const training::StepGraph& step) {
  return formatted("{:.4f}", step.graph.flops() / 1e9);
}

ExitStatus list_models(std::span<const std::string> arguments, const report::Console& console) {
  const flags::FlagValues flags = parse_command_flags("models", arguments, 0).values;
  std::vector<report::TableRow> rows = {
      {"model", "data_name", "image_side", "batch_size", "parameters", "forward_gflop", "training_gflop"}};
  for (const input::Dataset& dataset : input::datasets()) {
    for (const models::Model& model : models::all_models()) {
      if (model.dataset == dataset.name &&
          (!flags.has(flags::kDataName) || flags[flags::kDataName] == dataset.name)) {
        const training::StepGraph forward = step_on_one_image(model, /*forward_only=*/true);
        rows.push_back({model.name, model.dataset, std::to_string(model.image_side),
                        std::to_string(model.default_batch_size),
                        std::to_string(models::count_parameters(forward.graph)), gigaflops(forward),
                        gigaflops(step_on_one_image(model, /*forward_only=*/false))});
      }
    }
  }
  if (rows.size() == 1) {
    throw UsageError(flags.argument(flags::kDataName) +
                     ": its models come in a later version. Leave the flag out to list all others.");
  }
  console.print(report::TextTable{"llrrrrr", rows}.text());
  return ExitStatus::kSuccess;
}

models::Model model_to_show(flags::ParsedFlags parsed) {
  flags::FlagValues& flags = parsed.values;
  if (parsed.words.empty() != flags.given(flags::kModel)) {
    throw UsageError("name one model or model file, as in: cnnbench layers resnet50");
  }
  if (!parsed.words.empty()) {
    flags.set(flags::kModel, parsed.words.front());
  }
  const auto namesake = std::ranges::find(models::all_models(), flags[flags::kModel], &models::Model::name);
  if (!flags.has(flags::kDataName) && namesake != models::all_models().end() &&
      models::find_model("imagenet", namesake->name) == nullptr) {
    return *namesake;
  }
  return flags::chosen_model(flags);
}

ExitStatus list_layers(std::span<const std::string> arguments, const report::Console& console) {
  const models::Model model = model_to_show(parse_command_flags("layers", arguments, 1));
  if (model.imported) {
    print_notes(model.imported->notes, console);
  }
  const training::StepGraph step = step_on_one_image(model, /*forward_only=*/false);
  std::vector<report::TableRow> rows = {{"#", "layer", "from", "output", "parameters", "mflop", "variables"}};
  for (const models::LayerSummary& layer :
       models::summarize_layers(step.graph, step.inputs[0], step.output)) {
    const std::vector<std::string> sources =
        mapped(layer.sources, [](size_t i) { return std::to_string(i); });
    std::vector<std::string> sizes;
    for (int axis = 1; axis < layer.output.rank(); ++axis) {
      sizes.push_back(std::to_string(layer.output[axis]));
    }
    rows.push_back({std::to_string(rows.size() - 1), layer.description, join(sources, ","), join(sizes, "x"),
                    layer.parameters > 0 ? std::to_string(layer.parameters) : "",
                    layer.flops > 0 ? formatted("{:.3f}", layer.flops / 1e6) : "", layer.variables});
  }
  console.print(report::TextTable{"rllrrrl", rows}.text());
  console.print(formatted("\n{} for {}: {} parameters; for one image, {} GFLOP forward and {} in training",
                          model.name, model.dataset, models::count_parameters(step.graph),
                          gigaflops(step_on_one_image(model, /*forward_only=*/true)), gigaflops(step)));
  return ExitStatus::kSuccess;
}

}  // namespace

Command models_command() {
  return {.name = "models",
          .usage = "[--data_name=NAME]",
          .summary = "List the models, with their default batch, parameters, and GFLOP for one image.",
          .run = list_models,
          .flags = {&flags::kDataName}};
}

Command layers_command() {
  return {.name = "layers",
          .usage = "MODEL|FILE [--data_name=NAME]",
          .summary =
              "Print the layers of a model, an ONNX file or a model file, with their shapes, parameters and "
              "MFLOP.",
          .run = list_layers,
          .flags = {&flags::kModel, &flags::kDataName, &flags::kInputShape},
          .subjects = flags::model_names};
}

}  // namespace cnnbench::cli

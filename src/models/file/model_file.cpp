#include "models/file/model_file.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "graph/builder.h"
#include "models/file/network.h"

namespace cnnbench::models {
namespace {

UsageError located(const std::string& file, const Mistake& mistake) {
  return UsageError{formatted("{}:{}: {}", file, mistake.line(), mistake.what())};
}

void apply_setting(const Statement& setting, const ModelFileContext& context, Model& model) {
  constexpr int64_t kLargestSide = 8192;
  const Arguments arguments(setting, parameters_from("value"), {}, {});
  if (setting.word == "batch_size") {
    model.default_batch_size = arguments.whole("value", 1, 1 << 20);
  } else if (setting.word == "learning_rate") {
    model.default_rate = fixed_rate(arguments.real("value", 0, 1000));
  } else {
    model.image_side = arguments.whole("value", 1, kLargestSide);
    if (context.side_is_fixed && model.image_side != context.image_side) {
      arguments.refuse(formatted("the images of {} have a side of {}. Give that, or another --data_name.",
                                 context.dataset, context.image_side));
    }
  }
}

// Builds the network once, which also finds the mistakes that lie in values and shapes.
int64_t count_logits(const Network& network, int64_t side) {
  Graph graph;
  const Value images = graph.add_input({Shape{1, side, side, 3}});
  Builder builder(graph, {});
  const Shape logits = builder.shape(network.build(builder, images));
  if (logits.rank() != 2 || logits.channels() < 2 || graph.variables().empty()) {
    throw Mistake(
        network.last_line(),
        "a network needs weights, and must end in one logit for each of two or more classes. Add the line "
        "'dense classes'.");
  }
  return logits.channels();
}

}  // namespace

Model read_model_file(const std::string& file, const ModelFileContext& context) {
  std::vector<std::string> lines;
  try {
    lines = read_typed_lines(file);
  } catch (const UsageError& error) {
    throw UsageError(formatted("cannot read the model file '{}': {}", file, error.what()));
  }
  return parse_model_file(file, lines, context);
}

Model parse_model_file(const std::string& file, std::span<const std::string> lines,
                       const ModelFileContext& context) {
  Model model{.name = file,
              .dataset = context.dataset,
              .image_side = context.image_side,
              .features_are_logits = true};
  const auto network = std::make_shared<Network>(Names{{"classes", std::to_string(context.classes)}});
  try {
    std::set<std::string> settings;
    for (Statement& statement : parse_statements(lines)) {
      if (std::ranges::count(kSettings, statement.word) == 0) {
        network->append(std::move(statement));
      } else if (settings.insert(statement.word).second) {
        apply_setting(statement, context, model);
      } else {
        throw Mistake(statement.line, statement.word + " is set twice. Keep one of the lines.");
      }
    }
    model.classes = count_logits(*network, model.image_side);
  } catch (const Mistake& mistake) {
    throw located(file, mistake);
  }
  model.features = [file, network](Builder& builder, Value images) {
    try {
      return network->build(builder, images);
    } catch (const Mistake& mistake) {  // a batch that is too large
      throw located(file, mistake);
    }
  };
  return model;
}

}  // namespace cnnbench::models

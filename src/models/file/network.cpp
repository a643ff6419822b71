#include "models/file/network.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "base/text.h"
#include "graph/builder.h"
#include "graph/ops/rules.h"

namespace cnnbench::models {
namespace {

// Planning takes time that grows with the square of this. NASNet-A Large has about half as many.
constexpr int kMostLayers = 4000;
// Stops repeats and blocks that multiply without adding a layer.
constexpr int kMostStatements = 10 * kMostLayers;
// In one tensor, for the whole batch. The bytes of all tensors then add up without overflow.
constexpr double kMostBatchValues = 1e13;

bool merges(const Statement& statement) { return statement.word == "add" || statement.word == "concat"; }

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= 64 && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

bool is_only_for_the_top(std::string_view word) {
  return word == "block" || std::ranges::count(kSettings, word) > 0;
}

}  // namespace

// One walk through the statements, with repeats and blocks written out.
class Network::Expansion {
 public:
  Expansion(const Network& network, Builder& builder, Marks marks)
      : network_(network), b_(builder), marks_(std::move(marks)) {}

  Value run_all(Value images) {
    const Value logits = run(network_.statements_, images, network_.globals_);
    unread_.erase(logits);
    if (!unread_.empty()) {  // it would have weights, and take no part in a step
      throw Mistake(
          unread_.begin()->second,
          "nothing uses this line's output. Mark it and read it with 'from', or leave the line out.");
    }
    return logits;
  }

 private:
  Value run(std::span<const Statement> statements, Value x, const Names& names) {
    ++depth_;
    for (const Statement& statement : statements) {
      try {
        x = run(statement, x, names);
      } catch (const GraphError& error) {
        throw Mistake(statement.line,
                      formatted("{} cannot take {}: {}.", statement.word, describe(x), error.what()));
      }
    }
    --depth_;
    return x;
  }

  Value run(const Statement& statement, Value x, const Names& names) {
    const Definition& definition = network_.words_.at(statement.word);
    const Arguments arguments(statement, definition.parameters, names, network_.globals_);
    count(arguments);
    if (statement.word == "repeat") {
      for (int64_t left = arguments.whole("times", 0, kMostLayers); left > 0; --left) {
        count(arguments);
        x = run(statement.body, x, names);
      }
      return x;
    }
    if (definition.is_for_marks) {
      return mark_or_fetch(statement, x, arguments);
    }
    if (merges(statement)) {
      return admit(merge(statement, x, names), statement, arguments);
    }
    if (definition.layer == nullptr) {
      return call(statement, definition, x, arguments);
    }
    if (definition.layer->needs_images && b_.shape(x).rank() != 4) {
      arguments.refuse(formatted(
          "it needs images, but gets {}. Move it before dense, flatten and spatial_mean.", describe(x)));
    }
    unread_.erase(x);
    return admit(definition.layer->add(b_, x, arguments), statement, arguments);
  }

  Value mark_or_fetch(const Statement& statement, Value x, const Arguments& arguments) {
    const std::string& name = statement.arguments.front().text;
    if (statement.word == "mark") {
      return marks_[name] = x;
    }
    if (!marks_.contains(name)) {
      arguments.refuse(
          formatted("nothing is marked {}. Put a 'mark' above, inside the same block if any.", quote(name)));
    }
    return marks_.at(name);
  }

  Value call(const Statement& statement, const Definition& block, Value x, const Arguments& arguments) {
    try {
      Marks outer = std::exchange(marks_, {});
      x = run(block.body, x, arguments.values());
      marks_ = std::move(outer);
      return x;
    } catch (const Mistake& mistake) {
      throw Mistake(mistake.line(), formatted("{}\n       in {}, used on line {}", mistake.what(),
                                              statement.word, statement.line));
    }
  }

  Value merge(const Statement& group, Value x, const Names& names) {
    const bool adds = group.word == "add";
    std::vector<Value> outputs;
    for (auto start = group.body.begin(); start != group.body.end();) {
      const auto end = std::ranges::find(start + 1, group.body.end(), "branch", &Statement::word);
      const Value y = run({start + 1, end}, x, names);
      const Shape first = b_.shape(outputs.empty() ? y : outputs.front());
      if (adds ? b_.shape(y) != first : b_.shape(y).with_channels(1) != first.with_channels(1)) {
        throw Mistake(start->line,
                      formatted("this branch ends in {}, but the first in {}. The branches of {}.",
                                describe(y), describe(outputs.front()),
                                adds ? "an add must agree in sides and channels"
                                     : "a concat must agree in their sides"));
      }
      outputs.push_back(y);
      start = end;
    }
    for (const Value output : outputs) {
      unread_.erase(output);
    }
    layers_ += std::ssize(outputs) - 2;  // the caller counts one more
    if (!adds) {
      return b_.concat(outputs);
    }
    Value sum = outputs.front();
    for (size_t index = 1; index < outputs.size() && layers_ < kMostLayers; ++index) {
      sum = b_.add(sum, outputs[index]);
    }
    return sum;
  }

  void count(const Arguments& arguments) {
    if (depth_ > kDeepestNesting) {
      arguments.refuse(formatted("groups and blocks may lie {} deep.", kDeepestNesting));
    }
    if (++statements_ > kMostStatements) {
      arguments.refuse(formatted("written out, the file has over {} lines. Repeat less.", kMostStatements));
    }
  }

  // Checks a new layer's output before anything multiplies its sizes.
  Value admit(Value y, const Statement& statement, const Arguments& arguments) {
    if (++layers_ > kMostLayers) {
      arguments.refuse(formatted("a network may have {} layers. Repeat less.", kMostLayers));
    }
    const Shape shape = b_.shape(y);
    double values = 1;
    for (int axis = 1; axis < shape.rank(); ++axis) {
      values *= static_cast<double>(shape[axis]);
    }
    if (values > kMostValues) {
      arguments.refuse(formatted("it would yield {}, which is over {:.0f} values. Make it smaller.",
                                 describe(y), kMostValues));
    }
    if (values * static_cast<double>(shape[0]) > kMostBatchValues) {
      arguments.refuse(
          formatted("no memory holds {} times {}. Give a smaller --batch_size.", shape[0], describe(y)));
    }
    unread_[y] = statement.line;
    return y;
  }

  std::string describe(Value x) const {
    const Shape shape = b_.shape(x);
    return shape.rank() == 4 ? formatted("{}x{} images of {} channels", shape[1], shape[2], shape[3])
                             : formatted("{} features", shape[1]);
  }

  const Network& network_;
  Builder& b_;
  Marks marks_;                  // of the innermost block
  std::map<Value, int> unread_;  // outputs that no layer has taken so far, with their lines
  int depth_ = 0;
  int64_t statements_ = 0;
  int64_t layers_ = 0;
};

Network::Network(Names globals) : globals_(std::move(globals)) {
  for (const LayerKind& kind : layer_kinds()) {
    words_[std::string(kind.word)] = {.parameters = parameters_from(kind.signature),
                                      .layer = &kind,
                                      .yields_to_blocks = kind.yields_to_blocks};
  }
  for (const char* word : {"add", "concat", "branch", "block", "end"}) {
    words_[word] = {};
  }
  for (const std::string_view word : kSettings) {
    words_[std::string(word)] = {};
  }
  for (const char* word : {"mark", "from"}) {
    words_[word] = {.parameters = parameters_from("name"), .is_for_marks = true};
  }
  words_["repeat"] = {.parameters = parameters_from("times")};
}

void Network::append(Statement statement) {
  if (statement.word == "block") {
    define_block(std::move(statement));
  } else {
    check(statement, /*between_branches=*/false);
    statements_.push_back(std::move(statement));
  }
}

void Network::define_block(Statement block) {
  if (block.arguments.empty() || !block.arguments.front().name.empty()) {
    throw Mistake(block.line, "a block needs a name, as in: block unit channels stride=1");
  }
  std::set<std::string> names;
  std::vector<Parameter> parameters = parameters_from(block.arguments);
  for (const Parameter& parameter : parameters) {
    if (!is_name(parameter.name)) {
      throw Mistake(
          block.line,
          quote(parameter.name) + " is no name. Start with a letter, and go on with letters, digits and _.");
    }
    if (!names.insert(parameter.name).second) {
      throw Mistake(block.line, quote(parameter.name) + " stands twice on this line. Rename one.");
    }
  }
  const std::string name = parameters.front().name;
  parameters.erase(parameters.begin());
  for (const Statement& statement : block.body) {
    check(statement, /*between_branches=*/false);
  }
  // A file that is older than marks may have a block by one of their words.
  if (words_.contains(name) && !words_.at(name).yields_to_blocks &&
      (uses_marks_ || !words_.at(name).is_for_marks)) {
    throw Mistake(block.line, quote(name) + " has a meaning already. Give the block another name.");
  }
  words_[name] = {.parameters = std::move(parameters), .body = std::move(block.body)};
}

void Network::check(const Statement& statement, bool between_branches) {
  const auto mistake = [&](const std::string& message) { return Mistake(statement.line, message); };
  const auto definition = words_.find(statement.word);
  if (definition == words_.end()) {
    std::vector<std::string> known;
    std::string layers;
    for (const auto& [word, meaning] : words_) {
      known.push_back(word);
      layers += meaning.layer != nullptr ? " " + word : "";
    }
    throw mistake(formatted("{} is neither a layer nor a block that is defined above. {}The layers are:{}",
                            quote(statement.word), did_you_mean(statement.word, known), layers));
  }
  if (is_only_for_the_top(statement.word)) {
    throw mistake(statement.word +
                  " cannot stand inside a group. Move it out, or add the 'end' that is missing above.");
  }
  if (statement.word == "branch" && !between_branches) {
    throw mistake("a branch must stand directly inside an add or a concat. Check the 'end' lines above.");
  }
  auto& [parameters, layer, body, is_for_marks, yields_to_blocks] = definition->second;
  yields_to_blocks = false;
  uses_marks_ = uses_marks_ || is_for_marks;
  match_arguments(statement, parameters);
  if (layer != nullptr && layer->needs_names &&
      std::ranges::count(statement.arguments, "", &Argument::name) > 0) {
    throw mistake(formatted("{} takes its arguments by name, as in {}=VALUE.", statement.word,
                            parameters.front().name));
  }
  if (merges(statement) && (std::ranges::count(statement.body, "branch", &Statement::word) < 2 ||
                            statement.body.front().word != "branch")) {
    throw mistake(
        statement.word +
        " needs two or more branches, each after a line 'branch'. One without layers passes the input on.");
  }
  for (const Statement& inner : statement.body) {
    check(inner, merges(statement));
  }
}

Value Network::build(Builder& builder, Value images, Marks marks) const {
  return Expansion(*this, builder, std::move(marks)).run_all(images);
}

}  // namespace cnnbench::models

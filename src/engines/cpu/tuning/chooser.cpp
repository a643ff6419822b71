#include "engines/cpu/tuning/chooser.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/format.h"

namespace cnnbench::cpu {
namespace {

// No layer's trial begins after this, over all the graphs of a run.
constexpr double kMostSeconds = 15;

}  // namespace

Chooser::Chooser(OwnKernels own, std::filesystem::path file)
    : own_(own), file_(std::move(file)), known_(read_choices(file_)) {}

std::optional<Chooser::Question> Chooser::question_of(const Graph& graph, const Node& node) const {
  std::vector<Algorithm> candidates = candidates_for(graph, node, own_);
  if (candidates.size() < 2) {
    return std::nullopt;
  }
  const bool frozen = graph.is_frozen() && node.is<Conv, ConvInputGradient, MatMul>() &&
                      std::ranges::count(graph.variables(), node.inputs[1], &Variable::value) > 0;
  Question question{.layer = Layer(graph, node, frozen), .candidates = std::move(candidates)};
  question.key = question.layer.description() + " among";
  for (const Algorithm algorithm : question.candidates) {
    question.key += formatted(" {}", algorithm_name(algorithm));
  }
  return question;
}

std::vector<Chooser::Question> Chooser::questions_of(const Graph& graph) const {
  std::vector<Question> questions;
  std::set<std::string> keys;
  for (const Node& node : graph.nodes()) {
    if (std::optional<Question> question = question_of(graph, node);
        question && keys.insert(question->key).second) {
      questions.push_back(std::move(*question));
    }
  }
  return questions;
}

std::optional<Algorithm> Chooser::answer(const Question& question) const {
  const auto entry = known_.find(question.key);
  if (entry == known_.end()) {
    return std::nullopt;
  }
  const auto named = std::ranges::find(question.candidates, entry->second, algorithm_name);
  return named != question.candidates.end() ? std::optional(*named) : std::nullopt;
}

Algorithm Chooser::choose(const Graph& graph, const Node& node) const {
  if (only_) {
    return *only_;
  }
  const std::optional<Question> question = question_of(graph, node);
  return question ? answer(*question).value_or(question->candidates[0]) : Algorithm::kOneDnn;
}

std::vector<KernelChoice> Chooser::list(const Graph& graph) const {
  std::vector<KernelChoice> choices;
  for (const Question& question : questions_of(graph)) {
    const std::optional<Algorithm> measured = answer(question);
    choices.push_back({.layer = question.layer.description(),
                       .kernel = std::string(algorithm_name(measured.value_or(question.candidates[0]))),
                       .measured = measured.has_value()});
  }
  return choices;
}

Tuning Chooser::measure(const Graph& graph, int threads, const EngineFor& engine_for) {
  Tuning tuning{.file = file_};
  if (file_.empty()) {
    return tuning;
  }
  const Stopwatch stopwatch;
  for (const Question& question : questions_of(graph)) {
    if (answer(question)) {
      continue;
    }
    if (seconds_spent_ + stopwatch.seconds() > kMostSeconds) {
      tuning.trouble =
          "the time for that ran out, so a rule chose the other layers' kernels. The next run measures more.";
      break;
    }
    try {
      const Algorithm fastest = fastest_for(question.layer, question.candidates, threads, engine_for);
      tuning.measured[question.key] = known_[question.key] = algorithm_name(fastest);
    } catch (const RunError& error) {  // too little memory for a trial
      tuning.trouble = error.what();
    }
  }
  tuning.seconds = stopwatch.seconds();
  seconds_spent_ += tuning.seconds;
  return tuning;
}

}  // namespace cnnbench::cpu

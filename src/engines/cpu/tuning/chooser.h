#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engines/cpu/tuning/choice_file.h"
#include "engines/cpu/tuning/trial.h"

namespace cnnbench::cpu {

// Gives each layer the algorithm that was measured to be fastest, or else the likeliest.
class Chooser {
 public:
  // `file` is for this machine, thread count and precision. If it is empty, nothing is ever measured.
  Chooser(OwnKernels own, std::filesystem::path file);
  // Always gives this one.
  explicit Chooser(Algorithm only) : only_(only) {}

  Algorithm choose(const Graph& graph, const Node& node) const;
  std::vector<KernelChoice> list(const Graph& graph) const;
  Tuning measure(const Graph& graph, int threads, const EngineFor& engine_for);

 private:
  struct Question {
    Layer layer;
    std::vector<Algorithm> candidates;
    std::string key;
  };

  std::optional<Question> question_of(const Graph& graph, const Node& node) const;
  // One for each distinct layer with several candidates.
  std::vector<Question> questions_of(const Graph& graph) const;
  std::optional<Algorithm> answer(const Question& question) const;

  std::optional<Algorithm> only_;
  OwnKernels own_;
  std::filesystem::path file_;
  Choices known_;
  double seconds_spent_ = 0;
};

}  // namespace cnnbench::cpu

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/file/syntax.h"
#include "models/model.h"

namespace cnnbench::models {

// Of one example in any tensor, and of one layer's weights. Far beyond what fits in memory, and far below
// what overflows.
inline constexpr double kMostValues = 1 << 30;

// A kind of layer that a model file can use.
struct LayerKind {
  std::string_view word;
  std::string_view signature;  // see parameters_from()
  Value (*add)(Builder& b, Value x, const Arguments& arguments) = nullptr;
  bool needs_images = false;
  // Set where other programs put another meaning in the same position.
  bool needs_names = false;
  // Set for a word that the first release lacked. Older files may have a block of that name, and keep it.
  bool yields_to_blocks = false;
};

std::span<const LayerKind> layer_kinds();

// The layers and blocks of a model file. All that it throws are Mistakes.
class Network {
 public:
  using Marks = std::map<std::string, Value>;  // what `mark` has named

  explicit Network(Names globals);

  // Takes the file's next statement, and checks all that does not depend on values or shapes. A block is
  // known only after its end, so none can use itself.
  void append(Statement statement);

  int last_line() const { return statements_.empty() ? 1 : statements_.back().line; }

  Value build(Builder& builder, Value images, Marks marks = {}) const;

 private:
  class Expansion;

  struct Definition {
    std::vector<Parameter> parameters;
    const LayerKind* layer = nullptr;
    std::vector<Statement> body;    // of a block
    bool is_for_marks = false;      // `mark` or `from`
    bool yields_to_blocks = false;  // until its first use
  };

  void define_block(Statement block);
  void check(const Statement& statement, bool between_branches);

  Names globals_;
  std::map<std::string, Definition> words_;
  std::vector<Statement> statements_;
  bool uses_marks_ = false;
};

// The words that model_file.cpp reads before the statement reaches a Network.
inline constexpr std::string_view kSettings[] = {"image_side", "batch_size", "learning_rate"};

}  // namespace cnnbench::models

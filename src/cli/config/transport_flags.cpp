#include "cli/config/transport_flags.h"

#include <cstdlib>
#include <set>
#include <string_view>

#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"

namespace cnnbench {
namespace {

// No message shows the file's name, which may be the token itself, given by mistake.
std::string token_in_file(const std::string& file) {
  try {
    return join(read_typed_lines(file), "\n");
  } catch (const UsageError& error) {
    throw UsageError(formatted("--job_token_file cannot be read: {}", error.what()));
  }
}

// A repeated word, or a run such as 12345, has few different pairs of neighbours that are not in sequence.
// 32 random hexadecimal digits have about 24.
bool is_easy_to_guess(std::string_view token) {
  constexpr size_t kLeastCharacters = 32;
  constexpr size_t kLeastPairs = 10;
  std::set<std::string_view> pairs;
  for (size_t i = 1; i < token.size(); ++i) {
    if (std::abs(token[i] - token[i - 1]) > 1) {
      pairs.insert(token.substr(i - 1, 2));
    }
  }
  return token.size() < kLeastCharacters || pairs.size() < kLeastPairs;
}

}  // namespace

std::string chosen_token(const FlagValues& flags) {
  constexpr const char* kVariable = "CNNBENCH_JOB_TOKEN";
  const char* variable = std::getenv(kVariable);
  const bool in_file = flags.given("job_token_file");
  if (!in_file && variable == nullptr) {
    return "";
  }
  // An empty one is refused too, or a secret that a script has failed to fetch would turn TLS off.
  std::string token(trim(in_file ? token_in_file(flags.text("job_token_file")) : variable));
  if (is_easy_to_guess(token)) {
    throw UsageError(formatted(
        "the token in {} is {}. It needs at least 32 random characters, as from 'openssl rand -hex 32'.",
        in_file ? "--job_token_file" : kVariable, token.empty() ? "empty" : "too easy to guess"));
  }
  return token;
}

Deadlines chosen_deadlines(const FlagValues& flags) {
  return {.start = flags.real("startup_timeout_secs"),
          .silence = flags.real("peer_timeout_secs"),
          .message = flags.real("message_timeout_secs")};
}

SumOptions chosen_sum_options(const FlagValues& flags, const std::string& precision) {
  SumOptions options;
  const bool replicated = flags.is("variable_update", "replicated");
  const bool distributed = flags.is("variable_update", "distributed_all_reduce");
  if (replicated || distributed || flags.is("variable_update", "collective_all_reduce")) {
    options.all_reduce_spec = flags.text("all_reduce_spec");
  }
  if ((replicated || distributed) && !options.all_reduce_spec.empty()) {
    options.small_gradient_bytes = flags.integer("agg_small_grads_max_bytes");
    options.small_gradient_group = flags.integer("agg_small_grads_max_group");
  }
  if (replicated) {
    options.hierarchical_copy = flags.boolean("hierarchical_copy");
    options.gradient_repacking = flags.integer("gradient_repacking");
    if (flags.boolean("compact_gradient_transfer") && precision != "fp32") {
      options.wire = precision == "bf16" ? TransferType::kBf16 : TransferType::kFp16;
    }
  }
  options.on_parameter_cpu = flags.is("local_parameter_device", "cpu") &&
                             (replicated || flags.is("variable_update", "parameter_server"));
  return options;
}

}  // namespace cnnbench

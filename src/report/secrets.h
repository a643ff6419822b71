#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Keeps the passwords and tokens in a user's command out of what is stored or shown. "..." takes the place of
// each. docs/suites.md lists what counts as one.

namespace cnnbench::report {

// Whether a variable or an option with this name holds a secret, as HF_TOKEN and --api-key do.
bool names_a_secret(std::string_view name);

// For a line that a shell would split.
std::string command_without_secrets(std::string_view line);

class CommandSecrets {
 public:
  explicit CommandSecrets(std::span<const std::string> words);

  // The command as it may be stored.
  const std::vector<std::string>& shown_words() const { return shown_; }
  // The command as it may be hashed. A new token leaves these the same, but a value that only looks like one
  // is kept, since it may be a setting.
  const std::vector<std::string>& identifying_words() const { return identifying_; }

  // Adds the values of this process's secret variables, which a launcher passes on and may print.
  void add_environment();

  bool empty() const { return replacements_.empty(); }
  // For what the command printed.
  std::string scrubbed(std::string text) const;

 private:
  void add_value(const std::string& lead, std::string_view value);

  std::vector<std::string> shown_;
  std::vector<std::string> identifying_;
  std::map<std::string, std::string> replacements_;
};

}  // namespace cnnbench::report

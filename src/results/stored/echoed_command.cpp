#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/text.h"
#include "flags/flag.h"
#include "report/secrets.h"
#include "results/stored/console_log.h"
#include "results/stored/log_lines.h"

namespace cnnbench::results {
namespace {

using EchoedProgram = EchoedCommand::Program;

constexpr size_t kLongestEchoedCommand = 1 << 16;
constexpr size_t kMostEchoedFlags = 500;  // the benchmark has fewer

constexpr std::string_view kScriptName = "tf_cnn_benchmarks.py";

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// How many bytes of dashes start a flag here, or 0. A blog turns two hyphens into an en or em dash.
size_t flag_dashes(std::string_view text) {
  for (const std::string_view dashes : {"--", "-", "\xE2\x80\x93", "\xE2\x80\x94"}) {
    if (text.starts_with(dashes) && text.size() > dashes.size() &&
        std::islower(static_cast<unsigned char>(text[dashes.size()])) != 0) {
      return dashes.size();
    }
  }
  return 0;
}

size_t first_flag_in(std::string_view line) {
  for (size_t at = 0; at < line.size(); ++at) {
    if ((at == 0 || holds(" \t>'\":]|", line.substr(at - 1, 1))) && flag_dashes(line.substr(at)) > 1) {
      return at > 0 && (line[at - 1] == '\'' || line[at - 1] == '"') ? at - 1 : at;
    }
  }
  return line.size();
}

// The words of one simple command, without its redirections, which are taken off `text`. A quote that nothing
// closes ends it, being the end of an enclosing bash -c '...'.
std::vector<std::string> take_shell_words(std::string_view& text) {
  std::vector<std::string> words(1);
  bool redirected = false;
  const auto end_word = [&] {
    if (!words.back().empty() && !std::exchange(redirected, false)) {
      words.emplace_back();
    }
    words.back().clear();
  };
  while (!text.empty()) {
    const char c = text.front();
    size_t length = 1;
    if (c == '\'' || c == '"' || c == '`' || text.starts_with("$(")) {
      const size_t end = text.find(c == '$' ? ')' : c, 1);
      if (end == std::string_view::npos) {
        break;
      }
      words.back() += c == '`' || c == '$' ? "$" : text.substr(1, end - 1);
      length = end + 1;
    } else if (c == '>' || c == '<' || text.starts_with("&>")) {
      if (words.back() == "1" || words.back() == "2") {
        words.back().clear();
      }
      end_word();
      redirected = true;
      length = std::min(text.find_first_not_of("<>&"), text.size());
    } else if (c == '|' || c == ';' || c == '&' || c == ')' || (c == '#' && words.back().empty())) {
      break;
    } else if (c == ' ' || c == '\t' || c == '\\') {
      end_word();
    } else {
      words.back() += c;
    }
    text.remove_prefix(length);
  }
  end_word();
  words.pop_back();
  return words;
}

bool is_known_boolean(const std::string& name) {
  const flags::Flag* flag = flags::find_flag(name);
  return flag != nullptr && flag->is(flags::kBooleanInLogs);
}

bool stands_for_more(std::string_view word) {
  return holds(word, "$") || holds(word, "{") || word == "..." || word == "\xE2\x80\xA6";
}

// "true", "false", or the value as it is.
std::string plain_value(const std::string& name, const std::string& value) {
  const std::string lower = lower_case(value);
  if (lower == "true" || (is_known_boolean(name) && (lower == "1" || lower == "t"))) {
    return "true";
  }
  return lower == "false" || (is_known_boolean(name) && (lower == "0" || lower == "f")) ? "false" : value;
}

int64_t ranks_asked_for(std::string_view launcher) {
  bool launches = false;
  std::string last;
  for (const std::string& word : split(launcher, ' ')) {
    launches |=
        holds(word, "mpirun") || holds(word, "mpiexec") || holds(word, "horovodrun") || holds(word, "srun");
    const size_t equals = word.find('=');
    const std::string flag = equals == std::string::npos ? last : word.substr(0, equals);
    if (launches && !word.empty() && holds(" -np -n --np --ntasks --num-proc ", " " + flag + " ")) {
      return std::clamp<int64_t>(std::strtoll(word.substr(equals + 1).c_str(), nullptr, 10), 0, 1'000'000);
    }
    last = word.empty() ? last : word;
  }
  return 0;
}

// Where the flags start if the program is run at `at`, and is not merely a file or folder that is mentioned.
std::optional<size_t> flags_after(std::string_view text, size_t at, std::string_view name) {
  size_t end = at + name.size();
  const std::string_view before = text.substr(0, at);
  const size_t word_start = before.find_last_of(" \t") + 1;
  if (end < text.size() && (text[end] == '"' || text[end] == '\'')) {
    ++end;  // a quoted path
  }
  if (end < text.size() && text[end] != ' ' && text[end] != '\t') {
    return std::nullopt;
  }
  const std::string_view rest = trim(text.substr(end));
  const std::string_view interpreter = trim(before.substr(0, word_start));
  const bool by_python =
      name == kScriptName && holds(interpreter.substr(interpreter.find_last_of(" /") + 1), "python");
  return by_python || flag_dashes(rest.substr(rest.starts_with('\'') || rest.starts_with('"') ? 1 : 0)) > 0
             ? std::optional(end)
             : std::nullopt;
}

std::vector<EchoedCommand> commands_in(std::string_view text) {
  std::vector<EchoedCommand> commands;
  const auto add = [&](size_t start, EchoedProgram program) {
    std::string_view rest = text.substr(start);
    EchoedCommand& command = commands.emplace_back(command_from_words(take_shell_words(rest), program));
    command.ranks = ranks_asked_for(text.substr(0, start));
    command.repeats = holds(text.substr(0, start), " do ") || holds(rest, "; done");
  };
  size_t tried = 0;
  for (size_t at = text.find(kScriptName); at != std::string_view::npos && ++tried <= kMostCommandsInARow;
       at = text.find(kScriptName, at + 1)) {
    if (const std::optional<size_t> start = flags_after(text, at, kScriptName)) {
      add(*start, EchoedProgram::kOriginal);
    }
  }
  // These are also the names of folders and containers, which a launcher's flags may mention first.
  for (const std::string_view name : {"tf_cnn_benchmarks", "cnnbench"}) {
    const size_t at = text.rfind(std::string(name) + " -");
    if (commands.empty() && at != std::string_view::npos && flags_after(text, at, name)) {
      add(at + name.size(), name == "cnnbench" ? EchoedProgram::kOurs : EchoedProgram::kOriginal);
    }
  }
  if (commands.empty() && holds(text, " --model")) {
    add(first_flag_in(text), EchoedProgram::kOther);
  }
  std::erase_if(commands, [](const EchoedCommand& command) {
    return command.values.size() > kMostEchoedFlags || command.values.contains("help") ||
           command.values.contains("version") || command.value("job_name") == "ps" ||
           (command.program == EchoedProgram::kOther && command.value("model").empty());
  });
  return commands;
}

bool mentions_benchmark(std::string_view line) {
  return holds(line, "tf_cnn_benchmarks") || holds(line, "cnnbench ") || holds(line, " --model");
}

}  // namespace

std::string EchoedCommand::value(const std::string& flag, const std::string& by_default) const {
  const auto found = values.find(flag);
  return found != values.end() ? found->second : complete ? by_default : "";
}

EchoedCommand command_from_words(const std::vector<std::string>& words, EchoedProgram program) {
  EchoedCommand command{.program = program, .complete = program != EchoedProgram::kOther};
  std::vector<std::string> names;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t dashes = flag_dashes(words[i]);
    if (dashes == 0) {
      command.complete &= !stands_for_more(words[i]);
      continue;
    }
    const size_t equals = words[i].find('=');
    std::string name = words[i].substr(dashes, equals - dashes);
    std::string value = equals == std::string::npos ? "true" : plain_value(name, words[i].substr(equals + 1));
    if (equals == std::string::npos && name.starts_with("no")) {
      name.erase(0, 2);
      value = "false";
    } else if (equals == std::string::npos && i + 1 < words.size() && flag_dashes(words[i + 1]) == 0) {
      const std::string next = plain_value(name, words[i + 1]);
      if (!is_known_boolean(name) || next == "true" || next == "false") {
        value = next;
        command.complete &=
            name == "model" || name == "batch_size" || name == "num_gpus" || !stands_for_more(next);
        ++i;
      }
    }
    command.complete &= name != "flagfile";
    if (command.values.insert_or_assign(name, stands_for_more(value) ? "" : value).second) {
      names.push_back(name);
    }
  }
  for (const std::string& name : names) {
    if (const std::string& value = command.values[name]; !value.empty()) {
      command.arguments.push_back(value == "true"    ? "--" + name
                                  : value == "false" ? "--no" + name
                                                     : "--" + name + "=" + value);
    }
  }
  command.arguments = report::CommandSecrets(command.arguments).shown_words();
  return command;
}

void CommandFinder::add_line(std::string_view line, size_t prefix_fields) {
  line = trim(line);
  if (!text_.empty() && extend(line, prefix_fields)) {
    return;
  }
  end_command();
  if (line.ends_with('\\') || mentions_benchmark(line)) {
    append(line);
  } else if (!found_.empty()) {
    output_since_found_ |= count_prefix_fields(line) > prefix_fields;
  }
}

void CommandFinder::add_output() {
  if (continued_) {
    text_ += " ...";  // the paste left out the rest
  }
  end_command();
  output_since_found_ = true;
}

std::shared_ptr<const EchoedCommands> CommandFinder::take() {
  return found_.empty() ? nullptr : std::make_shared<const EchoedCommands>(std::exchange(found_, {}));
}

bool CommandFinder::extend(std::string_view line, size_t prefix_fields) {
  if (!has_flags_) {
    const bool continued = continued_;
    if (continued) {
      append(line);
    }
    return continued;
  }
  const size_t flag = first_flag_in(line);
  const std::string_view lead =
      trim(line.substr(0, flag == line.size() && line.ends_with('\\') ? flag - 1 : flag));
  const bool has_own_words = count_prefix_fields(lead) > prefix_fields;
  if (has_own_words && (!continued_ || holds(lead, kScriptName))) {
    return false;
  }
  // Of what stands before the first flag, only the last word can be the value of the line before's last flag.
  if (has_own_words) {
    text_.append(" ").append(lead.substr(lead.find_last_of(" \t") + 1));
  }
  append(flag == line.size() && line.ends_with('\\') ? "\\" : line.substr(flag));
  return true;
}

void CommandFinder::append(std::string_view text) {
  has_flags_ |= holds(text, kScriptName) || holds(text, "cnnbench -") || holds(text, " --model") ||
                text.ends_with("cnnbench \\");
  continued_ = text.ends_with('\\') || text.ends_with(" ^") || text.ends_with(" `");
  if (text_.size() + text.size() < kLongestEchoedCommand) {
    text_.append(text_.empty() || text.empty() ? "" : " ")
        .append(trim(text.substr(0, text.size() - (continued_ ? 1 : 0))));
  } else {
    text_ = "";  // no command is that long
    continued_ = false;
  }
}

void CommandFinder::end_command() {
  const bool had_text = !text_.empty();
  std::vector<EchoedCommand> commands = had_text ? commands_in(text_) : std::vector<EchoedCommand>();
  text_.clear();
  continued_ = has_flags_ = false;
  output_since_found_ |= had_text && commands.empty();
  for (EchoedCommand& command : commands) {
    if (command.program == EchoedProgram::kOther && !found_.empty() &&
        found_.back()->program != command.program) {
      continue;  // a message that mentions --model
    }
    // A command that printed something and no run has failed, or was a wrapper around this one.
    if (std::exchange(output_since_found_, false)) {
      found_.clear();
    }
    if (found_.size() == kMostCommandsInARow) {
      command = {.complete = false};
      found_.clear();
    }
    found_.push_back(std::make_shared<const EchoedCommand>(std::move(command)));
  }
}

}  // namespace cnnbench::results

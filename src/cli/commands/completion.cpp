#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/table.h"

namespace cnnbench::cli {
namespace {

struct Option {
  std::string name;
  bool takes_value = false;
  std::vector<std::string> values;
  bool takes_file = false;
  std::string hint;
};

// What may follow "cnnbench", or "cnnbench COMMAND".
struct Context {
  std::string command;
  std::vector<std::string> words;
  bool takes_file = false;
  std::vector<Option> options;
};

// The first sentence, without what any of the shells would read as syntax.
std::string hint_from(std::string_view help) {
  std::string hint(help.substr(0, help.find(". ")));
  std::erase_if(hint, [](char c) { return std::string_view("'\\[]`$").find(c) != std::string_view::npos; });
  return hint.ends_with('.') ? hint.substr(0, hint.size() - 1) : hint;
}

void add_options(const flags::Flag& flag, std::vector<Option>& options) {
  Option option{.name = std::string(flag.name),
                .takes_value = flag.type != flags::FlagType::kBoolean,
                .takes_file = flag.type == flags::FlagType::kText,
                .hint = hint_from(flag.help)};
  option.values = flag.known_values != nullptr ? flag.known_values() : flag.choice_list();
  options.push_back(option);
  if (flag.type == flags::FlagType::kBoolean && flag.default_text == "true") {
    options.push_back({.name = "no" + option.name, .hint = "Turn --" + option.name + " off"});
  }
}

// The benchmark's own comes last.
std::vector<Context> contexts() {
  std::vector<Context> all;
  for (const Command& command : commands()) {
    Context& context = all.emplace_back(Context{.command = std::string(command.name)});
    context.words = command.subjects != nullptr ? command.subjects() : std::vector<std::string>();
    context.takes_file = command.usage.find("FILE") != std::string_view::npos ||
                         command.usage.find("FOLDER") != std::string_view::npos;
    for (const flags::Flag* flag : command.flags) {
      add_options(*flag, context.options);
    }
    context.options.push_back({.name = "help", .hint = "Describe the command"});
  }
  Context& benchmark = all.emplace_back(Context{.words = command_names()});
  for (const flags::Flag* flag : flags::all_flags()) {
    add_options(*flag, benchmark.options);
  }
  return all;
}

std::string case_pattern(const Context& context) { return context.command.empty() ? "*" : context.command; }

// Where this offers nothing, bash falls back on file names.
std::string bash_script() {
  std::string cases;
  for (const Context& context : contexts()) {
    std::vector<std::string> spellings;
    std::string values;
    for (const Option& option : context.options) {
      spellings.push_back("--" + option.name + (option.takes_value ? "=" : ""));
      if (!option.values.empty()) {
        values += formatted("        --{}) values='{}' ;;\n", option.name, join(option.values, " "));
      }
    }
    cases += formatted(
        "    {})\n      {}words='{}'\n      flags='{}'\n      case $flag in\n{}      esac\n      ;;\n",
        case_pattern(context), context.command.empty() ? "((COMP_CWORD == 1)) && " : "",
        join(context.words, " "), join(spellings, " "), values);
  }
  return R"(_cnnbench() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local flag='' prefix='' words='' flags='' values=''
  # Unless COMP_WORDBREAKS says otherwise, bash makes three words of --name=value.
  if [[ $current == = ]]; then
    flag=$previous current=''
  elif [[ $previous == = ]]; then
    flag=${COMP_WORDS[COMP_CWORD - 2]}
  elif [[ $current == --*=* ]]; then
    flag=${current%%=*} prefix=${current%%=*}= current=${current#*=}
  elif [[ $previous == --* && $current != -* ]]; then
    flag=$previous
  fi
  case ${COMP_WORDS[1]} in
)" + cases +
         R"(  esac
  [[ $flag ]] && words=$values
  [[ ! $flag && $current == -* ]] && words=$flags
  COMPREPLY=()
  local word IFS=' '
  for word in $words; do
    [[ $word == "$current"* ]] && COMPREPLY+=("$prefix$word")
  done
  [[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace 2>/dev/null
  return 0
}
complete -o default -F _cnnbench cnnbench)";
}

std::string zsh_action(const std::vector<std::string>& values, bool takes_file) {
  if (values.empty()) {
    return takes_file ? "_files" : " ";
  }
  return takes_file ? "{compadd -- " + join(values, " ") + " || _files}" : "(" + join(values, " ") + ")";
}

std::string zsh_script() {
  std::string cases;
  for (const Context& context : contexts()) {
    cases += formatted("    {})\n{}      _arguments \\\n", case_pattern(context),
                       context.command.empty() ? "" : "      shift words; ((CURRENT--))\n");
    for (const Option& option : context.options) {
      cases +=
          formatted("        '--{}{}[{}]{}' \\\n", option.name, option.takes_value ? "=" : "", option.hint,
                    option.takes_value ? ":value:" + zsh_action(option.values, option.takes_file) : "");
    }
    cases += formatted("        '{}:argument:{}'\n      ;;\n", context.words.empty() ? "*" : "1",
                       zsh_action(context.words, context.takes_file));
  }
  return R"(#compdef cnnbench
_cnnbench() {
  local command=''
  ((CURRENT > 2)) && command=$words[2]
  case $command in
)" + cases +
         R"(  esac
}
if [[ $funcstack[1] == _cnnbench ]]; then
  _cnnbench "$@"
else
  compdef _cnnbench cnnbench
fi)";
}

std::string fish_script() {
  std::string script = "complete -c cnnbench -e\ncomplete -c cnnbench -f";
  for (const Context& context : contexts()) {
    const std::string start = formatted(
        "\ncomplete -c cnnbench -n '{}__fish_seen_subcommand_from {}'", context.command.empty() ? "not " : "",
        context.command.empty() ? join(command_names(), " ") : context.command);
    if (context.command.empty()) {
      script += formatted("\ncomplete -c cnnbench -n 'test (count (commandline -opc)) = 1' -a '{}'",
                          join(context.words, " "));
    } else {
      script += formatted("{}{} -a '{}'", start, context.takes_file ? " -F" : "", join(context.words, " "));
    }
    for (const Option& option : context.options) {
      const char* value = option.takes_file ? " -r -F" : " -x";
      script += formatted("{} -l {}{}{} -d '{}'", start, option.name, option.takes_value ? value : "",
                          option.values.empty() ? "" : " -a '" + join(option.values, " ") + "'", option.hint);
    }
  }
  return script;
}

std::vector<std::string> shells() { return {"bash", "zsh", "fish"}; }

ExitStatus run_completion(std::span<const std::string> arguments, const report::Console& console) {
  constexpr std::array kScripts = {bash_script, zsh_script, fish_script};
  console.print(kScripts.at(chosen_subject("completion", parse_command_flags("completion", arguments, 1)))());
  return ExitStatus::kSuccess;
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .usage = "bash|zsh|fish",
          .summary =
              "Print a script that makes the shell complete commands, flags and values. Load it with, for "
              "example: source <(cnnbench completion bash)",
          .run = run_completion,
          .subjects = shells};
}

}  // namespace cnnbench::cli

#include "cli/help.h"

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "base/module.h"
#include "base/text.h"
#include "cli/commands/table.h"
#include "engines/registry.h"
#include "flags/flag.h"
#include "report/version.h"

namespace cnnbench::cli {
namespace {

constexpr std::string_view kPurpose =
    "Measures how fast a convolutional network trains, and takes the flags of tf_cnn_benchmarks.";
constexpr size_t kLineWidth = 100;

std::string wrap(const std::string& text, size_t indent) {
  std::vector<std::string> lines;
  for (const std::string& word : split(text, ' ')) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > kLineWidth) {
      lines.push_back(std::string(indent, ' ') + word);
    } else {
      lines.back() += " " + word;
    }
  }
  return join(lines, "\n");
}

std::string escape(std::string_view text,
                   std::initializer_list<std::pair<char, std::string_view>> replacements) {
  std::string escaped;
  for (const char& c : text) {
    std::string_view piece(&c, 1);
    for (const auto& [special, replacement] : replacements) {
      piece = c == special ? replacement : piece;
    }
    escaped += piece;
  }
  return escaped;
}

// "--[no]strict", "--batch_size=N", "--device=cpu|gpu"
std::string synopsis(const flags::Flag& flag) {
  const std::string start = "--" + std::string(flag.name) + "=";
  const std::string more = flag.is_list ? ",..." : "";
  switch (flag.type) {
    case flags::FlagType::kBoolean:
      return (flag.default_text.empty() ? "--" : "--[no]") + std::string(flag.name);
    case flags::FlagType::kInteger:
      return start + "N" + more;
    case flags::FlagType::kReal:
      return start + "X" + more;
    case flags::FlagType::kChoice:
      return start + join(flag.choice_list(), "|");
    case flags::FlagType::kText:
      break;
  }
  return start + (flag.path == flags::PathUse::kNone || flag.known_values != nullptr ? "TEXT" : "PATH") +
         more;
}

std::string description(const flags::Flag& flag) {
  std::string text(flag.help);
  if (flag.acts != nullptr) {
    text += " Acts only " + std::string(flag.acts->text) + ".";
  }
  if (!flag.default_text.empty()) {
    text += " Default: " + std::string(flag.default_text) + ".";
  }
  return text;
}

// What the help says of a group as a whole. Empty for those that describe ordinary flags.
std::string preface(const flags::FlagGroup& group) {
  if ((group.traits & flags::kEarlierName) != 0) {
    return "Each of these is read as its successor, with a note.";
  }
  if (!group.no_effect_because.empty()) {
    return "Each of these gets a note and has no effect: it " + std::string(group.no_effect_because) + ".";
  }
  return "";
}

std::string flag_text(const flags::Flag& flag) {
  std::string text = "\n  " + synopsis(flag) + "\n" + wrap(description(flag), 6);
  if (flag.known_values != nullptr) {
    text += "\n" + wrap("Values: " + join(flag.known_values(), ", ") + ".", 6);
  }
  return text;
}

std::string usage(const Command& command) {
  return "cnnbench " + std::string(command.name) + " " + std::string(command.usage);
}

// The flags of each group.
std::vector<std::vector<const flags::Flag*>> help_sections() {
  std::vector<std::vector<const flags::Flag*>> sections;
  for (const flags::Flag* flag : flags::all_flags()) {
    if (sections.empty() || sections.back().front()->group != flag->group) {
      sections.emplace_back();
    }
    sections.back().push_back(flag);
  }
  return sections;
}

std::string section_text(const std::vector<const flags::Flag*>& flags, bool full) {
  const flags::FlagGroup& group = *flags.front()->group;
  std::string text = std::string(group.title) + ":";
  const std::string introduction = preface(group);
  if (!introduction.empty()) {
    text += "\n" + wrap(introduction, 2);
  }
  std::vector<std::string> undescribed;
  for (const flags::Flag* flag : flags) {
    if (!full && !introduction.empty()) {
      undescribed.push_back("--" + std::string(flag->name));
      continue;
    }
    text += flag_text(*flag);
  }
  return undescribed.empty() ? text : text + "\n" + wrap(join(undescribed, " "), 6);
}

std::string xml_element(const std::string& name, std::string_view text) {
  return "<" + name + ">" + escape(text, {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}}) + "</" + name + ">";
}

std::string_view xml_type(const flags::Flag& flag) {
  constexpr std::string_view kNames[] = {"bool", "int", "float", "string", "string enum"};  // by FlagType
  return flag.is_list ? "comma separated list of strings" : kNames[static_cast<int>(flag.type)];
}

std::string markdown_row(const std::string& first, const std::string& second) {
  const auto cell = [](const std::string& text) { return escape(text, {{'|', "\\|"}, {'*', "\\*"}}); };
  return "\n| " + cell(first) + " | " + cell(second) + " |";
}

std::string with_presence(std::string_view module) {
  if (!built_module(module).empty()) {
    return std::string(module);
  }
  return formatted("{} ({})", module, sets_up_modules() ? "set up on first use" : "not installed");
}

}  // namespace

std::string help_text(bool full) {
  std::string text = "Usage: cnnbench [--name=value ...]\n       cnnbench COMMAND ...\n\n" +
                     std::string(kPurpose) +
                     "\n\n  cnnbench --model=resnet50 --batch_size=32                 on synthetic images"
                     "\n  cnnbench --model=resnet50 --batch_size=32 --data_dir=DIR  on ImageNet's TFRecords";
  text += "\n\nCommands, each with a --help of its own:";
  for (const Command& command : commands()) {
    text += "\n  " + usage(command) + "\n" + wrap(std::string(command.summary), 6);
  }
  for (const std::vector<const flags::Flag*>& flags : help_sections()) {
    text += "\n\n" + section_text(flags, full);
  }
  text += "\n\nNot in this version, and refused where it would change the run:";
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->missing != nullptr) {
      text += formatted("\n  {}\n      --{}", flag->missing->what, flag->name);
    }
  }
  return text;
}

std::string help_text(const Command& command) {
  std::string text = "Usage: " + usage(command) + "\n\n" + wrap(std::string(command.summary), 0);
  text += command.flags.empty() ? "" : "\n\nFlags:";
  for (const flags::Flag* flag : command.flags) {
    text += flag_text(*flag);
  }
  return text;
}

std::string help_xml() {
  std::string text = "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<AllFlags>\n  " +
                     xml_element("program", "cnnbench") + "\n  " + xml_element("usage", kPurpose);
  for (const flags::Flag* flag : flags::all_flags()) {
    const bool is_off = flag->type == flags::FlagType::kBoolean && flag->default_text.empty();
    text += "\n  <flag>" + xml_element("file", flag->group->title) + xml_element("name", flag->name) +
            xml_element("meaning", flag->help) +
            xml_element("default", is_off ? "false" : flag->default_text) +
            xml_element("type", xml_type(*flag));
    for (const std::string& choice : flag->choice_list()) {
      text += xml_element("enum_value", choice);
    }
    text += "</flag>";
  }
  return text + "\n</AllFlags>";
}

std::string help_markdown() {
  std::string text = "## Not in this version\n\n| Missing | Asked for by |\n|---|---|";
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->missing != nullptr) {
      text += markdown_row(std::string(flag->missing->what),
                           formatted("--{} (refused in a dry run too)", flag->name));
    }
  }
  text += "\n\n## Reference";
  for (const std::vector<const flags::Flag*>& flags : help_sections()) {
    const flags::FlagGroup& group = *flags.front()->group;
    const std::string introduction = preface(group);
    text += "\n\n### " + std::string(group.title) + (introduction.empty() ? "" : "\n\n" + introduction) +
            "\n\n| Flag | Meaning |\n|---|---|";
    for (const flags::Flag* flag : flags) {
      text += markdown_row(
          "`" + synopsis(*flag) + "`",
          description(*flag) + (flag->known_values != nullptr ? " --help lists the values." : ""));
    }
  }
  return text;
}

std::string revision_text() {
  const report::Revision revision = report::source_revision();
  return revision.commit.empty()
             ? "unknown"
             : formatted("{}{}", revision.commit, revision.modified == true ? " (modified)" : "");
}

std::string version_text() {
  std::vector<std::string> libraries;
  for (const auto& [name, number] : report::library_versions()) {
    libraries.push_back(name + " " + number);
  }
  std::vector<std::string> engines;
  for (const engines::EngineRecord* record : engines::engine_records()) {
    engines.push_back(record->module ? with_presence(record->module->file) : std::string(record->name));
  }
  return formatted("cnnbench {}\nrevision: {}\ncompiler: {}\nlibraries: {}\nengines: {}\ntransports: {}, {}",
                   report::version(), revision_text(), report::compiler_version(), join(libraries, ", "),
                   join(engines, ", "), with_presence("mpi"), with_presence("grpc"));
}

}  // namespace cnnbench::cli

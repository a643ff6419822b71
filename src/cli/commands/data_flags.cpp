#include "cli/commands/data_flags.h"

#include <utility>

#include "base/format.h"
#include "cli/commands/table.h"
#include "flags/input.h"

namespace cnnbench {

FlagValues parse_data_flags(std::string_view command, std::span<const std::string> arguments) {
  ParsedFlags parsed = parse_command_flags(command, arguments, 1);
  if (!parsed.words.empty() && !parsed.values.has(kDataDir)) {
    parsed.values.set(kDataDir, parsed.words.front());
    parsed.words.clear();
  }
  if (!parsed.words.empty() || !parsed.values.has(kDataDir)) {
    throw UsageError(
        formatted("after '{}', give the data set's folder once, by itself or as --data_dir.", command));
  }
  translate_data_name(parsed.values);
  const std::string_view dataset = chosen_dataset(parsed.values).name;
  if (parsed.values.has(kDataName) && dataset != "imagenet" && dataset != "cifar10") {
    throw UsageError(
        formatted("'{}' cannot read {}. Give --data_name=imagenet or cifar10 if the files are theirs.",
                  command, dataset));
  }
  return std::move(parsed.values);
}

}  // namespace cnnbench

#include "results/stored/suite_manifest.h"

#include "results/stored/json_field.h"
#include "results/stored/modest_json.h"

namespace cnnbench {

std::optional<std::vector<ExpectedCase>> cases_of_unfinished_suite(std::string_view manifest) {
  const nlohmann::ordered_json document = parse_modest_json(manifest);
  const JsonField root(&document);
  if (!root["layout_version"].exists() || !root["finished"].is(false)) {
    return std::nullopt;
  }
  std::vector<ExpectedCase> cases;
  for (const JsonField planned : root["cases"].items()) {
    cases.push_back({.name = planned["name"].text(),
                     .folder = planned["folder"].text(),
                     .trials = planned["trials"].exists() ? planned["trials"].count() : 1});
  }
  return cases;
}

}  // namespace cnnbench

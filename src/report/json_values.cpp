#include "report/json_values.h"

namespace cnnbench {

nlohmann::ordered_json warnings_json(const std::vector<Warning>& warnings) {
  nlohmann::ordered_json json = nlohmann::ordered_json::array();
  for (const Warning& warning : warnings) {
    nlohmann::ordered_json& entry = json.emplace_back();
    entry["code"] = warning.code;
    entry["message"] = warning.message;
  }
  return json;
}

std::string json_file_text(const nlohmann::ordered_json& json) {
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace cnnbench

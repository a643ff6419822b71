#include "report/json_text.h"

#include <nlohmann/json.hpp>

namespace cnnbench::report {

std::string json_string(std::string_view bytes) {
  return nlohmann::ordered_json(bytes).dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

std::string json_number(double value) { return nlohmann::ordered_json(value).dump(); }

std::string json_file_text(const nlohmann::ordered_json& json) {
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace cnnbench::report

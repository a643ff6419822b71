#include "report/json_text.h"

#include <nlohmann/json.hpp>

namespace cnnbench {

std::string json_string(std::string_view bytes) {
  return nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_number(double value) { return nlohmann::json(value).dump(); }

}  // namespace cnnbench

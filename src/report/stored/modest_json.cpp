#include "report/stored/modest_json.h"

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "base/format.h"

namespace cnnbench {
namespace {

// Before the library builds the whole tree in memory. A result is five levels deep, with two values a step.
void require_modest_shape(std::string_view text) {
  constexpr size_t kMostLevels = 32;
  constexpr int64_t kMostValues = 10'000'000;
  constexpr int64_t kMostContainers = 500'000;
  constexpr int64_t kMostKeysInAnObject = 2000;  // each new key is compared with all before it
  std::vector<int64_t> keys = {0};
  int64_t values = 0;
  int64_t containers = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted) {
      i += c == '\\' ? 1 : 0;
      quoted = c != '"';
    } else if (c == '[' || c == '{') {
      keys.push_back(0);
      ++containers;
    } else if ((c == ']' || c == '}') && keys.size() > 1) {
      keys.pop_back();
    } else {
      quoted = c == '"';
      values += c == ',' ? 1 : 0;
      keys.back() += c == ':' ? 1 : 0;
    }
    if (keys.size() > kMostLevels) {
      throw RunError(
          formatted("it is nested more than {} deep, as no result is. Run it again.", kMostLevels));
    }
    if (values > kMostValues || containers > kMostContainers || keys.back() > kMostKeysInAnObject) {
      throw RunError("it holds more values than can be read. Run it again, with under five million steps.");
    }
  }
}

}  // namespace

nlohmann::ordered_json parse_modest_json(std::string_view text) {
  require_modest_shape(text);
  try {
    return nlohmann::ordered_json::parse(text);
  } catch (const nlohmann::ordered_json::parse_error& error) {
    throw RunError(
        formatted("its JSON is {}. Copy it again, or repeat the run.",
                  error.byte > text.size() ? "cut short" : formatted("damaged at byte {}", error.byte)));
  } catch (const nlohmann::ordered_json::exception&) {
    throw RunError("it holds a number that is too large. Copy it again, or repeat the run.");
  }
}

}  // namespace cnnbench

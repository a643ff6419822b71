#include "results/stored/modest_json.h"

#include <cstdint>

#include "base/error.h"
#include "base/format.h"
#include "formats/bytes.h"
#include "formats/json_nesting.h"

namespace cnnbench {
namespace {

// Before the library builds the whole tree in memory. A result has two values a step.
void require_modest_shape(std::string_view text) {
  constexpr int64_t kMostValues = 10'000'000;
  constexpr int64_t kMostContainers = 500'000;
  constexpr int64_t kMostKeysInAnObject = 2000;  // each new key is compared with all before it
  JsonCounts counts;
  try {
    counts = require_shallow_json(text);
  } catch (const FormatError& fault) {
    throw RunError(formatted("{}, as no result is. Run it again.", fault.what()));
  }
  if (counts.values > kMostValues || counts.containers > kMostContainers ||
      counts.most_keys > kMostKeysInAnObject) {
    throw RunError("it holds more values than can be read. Run it again, with under five million steps.");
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

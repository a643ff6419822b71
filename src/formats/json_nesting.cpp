#include "formats/json_nesting.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "formats/input_file.h"

namespace cnnbench::formats {

JsonCounts require_shallow_json(std::string_view text) {
  JsonCounts counts;
  std::vector<int64_t> keys = {0};  // of the top level, and of each container that is open
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted) {
      i += c == '\\' ? 1 : 0;
      quoted = c != '"';
    } else if (c == '[' || c == '{') {
      if (std::ssize(keys) > kMostJsonLevels) {
        throw FormatError(formatted("its JSON is nested more than {} deep", kMostJsonLevels));
      }
      keys.push_back(0);
      ++counts.containers;
    } else if ((c == ']' || c == '}') && keys.size() > 1) {
      keys.pop_back();
    } else if (c == ':') {
      counts.most_keys = std::max(counts.most_keys, ++keys.back());
    } else {
      quoted = c == '"';
      counts.values += c == ',' ? 1 : 0;
    }
  }
  return counts;
}

}  // namespace cnnbench::formats

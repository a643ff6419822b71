#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace cnnbench {

// A header, step or total line. See LogLine.
struct Landmark {
  std::string_view prefix;
  double position = 0;
};

// The words and numbers in `text`, up to a few dozen. A date or a time of day is one.
size_t count_prefix_fields(std::string_view text);

// Tells apart the processes that wrote one log, by whatever launchers and log collectors put before their
// lines. It knows no launcher. Each field of the prefix is tried on the log itself: sorting the lines by a
// rank or a host leaves every run whole, while sorting them by a time or a counter cuts runs into pieces.
class Speakers {
 public:
  explicit Speakers(std::span<const Landmark> landmarks);

  size_t count() const { return hosts_.size(); }  // at least 1
  size_t of_landmark(std::string_view prefix) const;
  // For a line whose prefix has no known end. Empty if none of the speakers wrote it.
  std::optional<size_t> of_other_line(std::string_view line) const;
  const std::string& host(size_t speaker) const { return hosts_[speaker]; }  // empty if the prefix names none
  size_t most_fields() const { return lengths_.empty() ? 0 : *lengths_.rbegin(); }

 private:
  std::vector<size_t> places_;  // of the fields that tell speakers apart
  bool from_end_ = false;       // places count backwards, as they must after an age such as "1m 5s"
  std::set<size_t> lengths_;    // of the landmarks' prefixes, in fields
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<std::string> hosts_;
};

}  // namespace cnnbench

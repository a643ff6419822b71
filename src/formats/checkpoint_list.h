#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::formats {

// The file named `checkpoint` in a training folder: TensorFlow's CheckpointState, in protobuf's text form.
// It holds the prefixes of bundles, absolute or relative to the folder.
struct CheckpointList {
  std::string newest;
  std::vector<std::string> kept;  // oldest first

  bool operator==(const CheckpointList&) const = default;
};

// Throws a FormatError that names the line.
CheckpointList parse_checkpoint_list(std::string_view text);

std::string format_checkpoint_list(const CheckpointList& list);

}  // namespace cnnbench::formats

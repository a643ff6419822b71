#pragma once

#include <filesystem>
#include <optional>

namespace cnnbench {

// The absolute path of the file that writing `path` would write, which need not exist yet. Empty if the links
// form a loop.
std::filesystem::path follow_links(const std::filesystem::path& path);

// Whether both lead to one ordinary file or folder, existing or not, through any links and spellings. An
// empty path, a device and a pipe are the same as nothing.
bool same_file(const std::filesystem::path& first, const std::filesystem::path& second);

// Standard output or error, if `path` is the file that it goes to, as /dev/stdout is in a redirected run.
// Replacing that file would lose the console's lines.
std::optional<int> console_stream_behind(const std::filesystem::path& path);

// Whether write_file() would discard anything there.
bool would_replace_contents(const std::filesystem::path& path);

}  // namespace cnnbench

#pragma once

#include <string>
#include <string_view>

namespace cnnbench {

// Valid UTF-8 on one line: what would steer a terminal or reverse the text becomes a space or U+FFFD.
std::string one_line(std::string_view text);

// At most `most` characters, of which one is an ellipsis in the middle if some are left out.
std::string shortened(std::string_view text, size_t most);

// Each of these starts from one_line().
std::string csv_text(std::string_view text);  // quoted as needed, and never a formula
std::string markdown_text(std::string_view text);
std::string markup_text(std::string_view text);  // for HTML and XML, between tags or in quoted attributes

}  // namespace cnnbench

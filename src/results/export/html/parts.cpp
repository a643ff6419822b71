#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "results/export/html/page.h"
#include "results/export/tables.h"

namespace cnnbench::results {
namespace {

constexpr size_t kLongestName = 200;

// Places are percentages of the cell's width.
std::string bar_with_whisker(double from, double to, double low, double high, std::string_view tone) {
  std::string svg = formatted(R"(<rect class="{}" x="{:.2f}%" y="3" width="{:.2f}%" height="14" rx="2"/>)",
                              tone, std::min(from, to), std::max(0.4, std::abs(to - from)));
  if (!std::isnan(low)) {
    svg += formatted(
        R"(<line x1="{0:.2f}%" x2="{1:.2f}%" y1="10" y2="10"/><line x1="{0:.2f}%" x2="{0:.2f}%" y1="6" y2="14"/>)"
        R"(<line x1="{1:.2f}%" x2="{1:.2f}%" y1="6" y2="14"/>)",
        low, high);
  }
  return svg;
}

// Draws `count` pieces, and folds away those after the first `most_in_view`.
std::string folded_after(size_t most_in_view, size_t count, const std::function<std::string(size_t)>& draw) {
  std::string in_view;
  std::string rest;
  for (size_t i = 0; i < count; ++i) {
    (i < most_in_view ? in_view : rest) += draw(i);
  }
  return rest.empty() ? in_view
                      : formatted("{}<details><summary>{} more</summary>{}</details>\n", in_view,
                                  count - most_in_view, rest);
}

}  // namespace

std::string_view tone_of(std::string_view verdict) {
  for (const char* word : {"slow", "failed", "missed"}) {
    if (verdict.starts_with(word)) {
      return "bad";
    }
  }
  if (verdict.starts_with("cannot tell")) {
    return "unsure";
  }
  return verdict.starts_with("fast") || verdict == "passed" ? "good" : "plain";
}

std::string table_html(const report::TextTable& table, const std::vector<std::string>& drawings_html) {
  std::string html = R"(<div class="table" tabindex="0"><table>)";
  for (size_t i = 0; i < table.rows.size(); ++i) {
    const std::vector<std::string>& row = table.rows[i];
    const std::string_view tag = i == 0 ? "th" : "td";
    html += "<tr>";
    for (size_t column = 0; column < row.size(); ++column) {
      std::string cell = markup_text(shortened(row[column], kLongestName));
      if (i > 0 && !drawings_html.empty() && column + 1 == row.size() && table.alignments.back() == 'l') {
        cell = formatted(R"(<span class="badge {}">{}</span>)", tone_of(row[column]), cell);
      }
      html +=
          formatted("<{0}{1}>{2}</{0}>", tag, table.alignments[column] == 'r' ? R"( class="r")" : "", cell);
      if (column == 0 && !drawings_html.empty()) {
        html += formatted(R"(<{0} class="bar">{1}</{0}>)", tag, i == 0 ? "" : drawings_html[i - 1]);
      }
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string remarks_html(const std::vector<Remarks>& remarks) {
  return folded_after(6, remarks.size(), [&](size_t i) {
    std::string html = R"(<div class="remarks"><b>)" +
                       markup_text(shortened(remarks[i].subject, 2 * kLongestName)) + "</b><ul>";
    for (const std::string& line : remarks[i].lines) {
      html += "<li>" + markup_text(shortened(line, 10 * kLongestName)) + "</li>";
    }
    return html + "</ul></div>\n";
  });
}

std::string card_html(std::string_view heading, std::string_view subheading, std::string_view html) {
  return formatted("<article><h3>{} <small>{}</small></h3>\n{}</article>\n",
                   markup_text(shortened(heading, kLongestName)), markup_text(subheading), html);
}

std::string legend_html(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::string html = R"(<p class="legend">)";
  for (const auto& [style, meaning] : entries) {
    html += formatted(R"(<span><i class="{}"></i>{}</span> )", style, markup_text(shortened(meaning, 80)));
  }
  return html + "</p>\n";
}

std::string cards_html(size_t count, const std::function<std::string(size_t)>& draw) {
  constexpr size_t kMostCards = 40;  // so that a report of thousands of results stays quick to open
  std::string html = folded_after(4, std::min(count, kMostCards), draw);
  if (count > kMostCards) {
    html += formatted(
        R"(<p class="lead">Another {} are not drawn. To see one, make a report of its results alone.</p>)",
        count - kMostCards);
  }
  return html;
}

std::string speed_bar(const Interval& speed, double full, std::string_view tone) {
  if (std::isnan(speed.value)) {
    return "";
  }
  const auto place = [&](double value) { return std::clamp(99 * value / full, 0.0, 99.5); };
  return R"(<svg aria-hidden="true">)" +
         bar_with_whisker(0, place(speed.value), place(speed.low), place(speed.high), tone) + "</svg>";
}

std::string ratio_bar(const Interval& ratio, double widest, double tolerance, std::string_view tone) {
  if (std::isnan(ratio.value)) {
    return "";
  }
  const auto place = [&](double value) {
    return std::clamp(50 + 48 * std::log(value) / std::log(widest), 0.5, 99.5);
  };
  return formatted(R"(<svg aria-hidden="true"><rect class="band" x="{:.2f}%" width="{:.2f}%" height="20"/>)"
                   R"(<line class="axis" x1="50%" x2="50%" y2="20"/>{}</svg>)",
                   place(1 - tolerance), place(1 + tolerance) - place(1 - tolerance),
                   bar_with_whisker(50, place(ratio.value), place(ratio.low), place(ratio.high), tone));
}

}  // namespace cnnbench::results

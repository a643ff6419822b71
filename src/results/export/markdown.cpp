#include "base/text.h"
#include "results/export/escapes.h"
#include "results/export/formats.h"
#include "results/export/survey.h"

namespace cnnbench {
namespace {

std::string markdown_table(const TextTable& table) {
  std::string text;
  for (const std::vector<std::string>& row : table.rows) {
    for (const std::string& cell : row) {
      text += "| " + (cell == "-" ? cell : markdown_text(cell)) + " ";
    }
    text += "|\n";
    if (&row == &table.rows.front()) {
      for (const char alignment : table.alignments) {
        text += alignment == 'r' ? "|---:" : "|---";
      }
      text += "|\n";
    }
  }
  return text;
}

std::string markdown_remarks(const std::vector<Remarks>& all) {
  std::string text;
  for (const Remarks& remarks : all) {
    text += "\n**" + markdown_text(trim(remarks.subject)) + "**\n\n";
    for (const std::string& line : remarks.lines) {
      text += "- " + markdown_text(trim(line)) + "\n";
    }
  }
  return text;
}

}  // namespace

std::string results_markdown(const StoredResults& results, const Margins& margins) {
  const Survey survey = survey_results(results, margins);
  return markdown_table(case_table(survey)) + markdown_remarks(case_remarks(survey));
}

std::string comparison_markdown(const Comparison& comparison) {
  return "**Verdict:** " + markdown_text(comparison_verdict(comparison)) + "\n\n" +
         markdown_table(comparison_table(comparison)) + markdown_remarks(comparison_remarks(comparison));
}

}  // namespace cnnbench

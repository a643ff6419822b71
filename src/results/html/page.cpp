#include "results/html/page.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "base/text.h"
#include "report/version.h"
#include "results/export/escapes.h"
#include "results/html/sections.h"
#include "results/html/style_sheet.h"

namespace cnnbench {
namespace {

std::string headline_html(std::string_view tone, std::string_view subject, std::string_view text) {
  return formatted("<p class=\"headline {}\"><b>{}</b> {}</p>\n", tone, markup_text(subject),
                   markup_text(shortened(text, 500)));
}

std::string whole_page(std::string_view heading, std::string_view lead, std::string_view headlines,
                       const std::vector<PageSection>& sections) {
  std::string links;
  std::string body;
  for (const PageSection& section : sections) {
    if (!section.html.empty()) {
      links += formatted("<a href=\"#{0}\">{0}</a> ", section.title);
      body += formatted("<section id=\"{0}\"><h2>{0}</h2><p class=\"lead\">{1}</p>\n{2}</section>\n",
                        section.title, markup_text(section.lead), section.html);
    }
  }
  return formatted(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{0}</title>\n<style>{1}</style></head>\n<body><header><h1>{0}</h1><nav>{2}</nav></header>\n"
      "<p class=\"lead\">{3}</p>\n{4}<main>{5}</main><footer>Made by cnnbench {6}</footer></body></html>\n",
      markup_text(heading), kStyleSheet, links, markup_text(lead), headlines, body, version());
}

// The one processor or GPU that all ran on, if there is one.
std::string shared_hardware(const Trials& trials) {
  const std::vector<CaseRuns> kinds = group_by(sound_trials(trials), &StoredResult::processor);
  return kinds.size() == 1 && !kinds.front().name.empty() ? ", on " + kinds.front().name : "";
}

}  // namespace

std::string results_html(const StoredResults& results, const Margins& margins, const PageTitle& title) {
  const Trials all = as_trials(results);
  const Survey survey = survey_results(results, margins);
  const auto& [cases, fleets, histories] = std::tie(survey.cases, survey.fleets, survey.histories);
  std::vector<ShownCase> shown;
  shown.reserve(cases.size());
  for (const SurveyedCase& one : cases) {
    shown.push_back({.name = one.runs.name, .trials = one.runs.trials});
  }

  std::string headlines;
  if (const auto failed = std::ranges::count_if(cases, &SurveyedCase::failed); failed > 0) {
    headlines += headline_html("bad", "Cases", formatted("{} of {} did not pass", failed, cases.size()));
  }
  if (!fleets.empty()) {
    const std::string verdict = outlier_verdict(fleets);
    headlines += headline_html(tone_of(verdict), "Nodes", verdict);
  }
  if (const auto changed = std::ranges::count_if(histories, &History::eventful); changed > 0) {
    const std::string verdict = history_verdict(histories.front());
    headlines += headline_html(
        tone_of(verdict), "History",
        histories.front().case_name + ": " + verdict +
            (changed > 1 ? "; " + counted(changed - 1, "other") + " changed or failed too" : ""));
  }
  return whole_page(
      title.heading.empty() ? "Benchmark results" : title.heading,
      formatted("{} of {}{}, from {}", counted(results.size(), "run"), counted(cases.size(), "case"),
                shared_hardware(all), shortened(join(title.sources, ", "), 120)),
      headlines,
      {speed_section(survey), outlier_section(fleets, margins), history_section(histories),
       scaling_section(results), limits_section(shown), steps_section(shown), setup_section(shown)});
}

std::string comparison_html(const Comparison& comparison, const PageTitle& title) {
  std::vector<const CaseComparison*> worst_first;
  Trials all;
  for (const CaseComparison& one : comparison.cases) {
    worst_first.push_back(&one);
    all.insert(all.end(), one.baseline.begin(), one.baseline.end());
    all.insert(all.end(), one.candidate.begin(), one.candidate.end());
  }
  std::ranges::stable_sort(worst_first, std::greater(), &CaseComparison::change);
  std::vector<ShownCase> shown;
  shown.reserve(worst_first.size());
  for (const CaseComparison* one : worst_first) {
    shown.push_back({.name = one->name, .trials = one->candidate, .baseline = one->baseline});
  }
  const std::string verdict = comparison_verdict(comparison);
  return whole_page(
      title.heading.empty() ? "Benchmark comparison" : title.heading,
      "Baseline " + join(title.sources, ", candidate ") + shared_hardware(all),
      headline_html(tone_of(verdict), "Verdict", verdict),
      {comparison_section(comparison), steps_section(shown), limits_section(shown), setup_section(shown)});
}

}  // namespace cnnbench

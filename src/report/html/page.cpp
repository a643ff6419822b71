#include "report/html/page.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "report/export/escapes.h"
#include "report/html/sections.h"
#include "report/html/style_sheet.h"
#include "report/version.h"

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

// Trials on one machine are no fleet. Results that name no host can be one only if they are no history.
bool is_worth_showing(const Fleet& fleet) {
  Trials all;
  for (const NodeSpeed& node : fleet.nodes) {
    all.insert(all.end(), node.trials.begin(), node.trials.end());
  }
  const Trials sound = sound_trials(all);
  if (group_by(sound, [](const StoredResult& run) { return run.host + "\n" + run.trial.unit; }).size() > 1) {
    return group_by(sound, [](const StoredResult& run) { return run.host.empty() ? "" : "named"; }).size() ==
           1;
  }
  return fleet.nodes.size() > 2 && worst_standing({fleet}) >= Standing::kSlow && !sound.empty() &&
         std::ranges::all_of(sound,
                             [](const StoredResult* run) { return run->host.empty() && run->dated_by_file; });
}

// A fleet that was measured on one day has no history.
bool is_worth_showing(const History& history, bool has_fleets) {
  return history.points.size() >= 4 &&
         (!has_fleets || history.points.back().unix_seconds - history.points.front().unix_seconds > 86400);
}

}  // namespace

std::string results_html(const StoredResults& results, const Margins& margins, const PageTitle& title) {
  const Trials all = as_trials(results);
  const std::vector<CaseRuns> cases = group_into_variants(all);
  std::vector<ShownCase> shown;
  size_t failed = 0;
  for (const CaseRuns& one : cases) {
    shown.push_back({.name = one.name, .trials = one.trials});
    failed += failure_lines(one.trials).empty() ? 0 : 1;
  }
  std::vector<Fleet> fleets = find_outliers(results, margins);
  std::erase_if(fleets, [](const Fleet& fleet) { return !is_worth_showing(fleet); });
  std::ranges::stable_partition(
      fleets, [](const Fleet& fleet) { return worst_standing({fleet}) >= Standing::kSlow; });
  std::vector<History> histories = trace_histories(results, margins);
  std::erase_if(histories,
                [&](const History& history) { return !is_worth_showing(history, !fleets.empty()); });
  const auto steady = std::ranges::stable_partition(
      histories, [](const History& history) { return history.periods.size() > 1; });

  std::string headlines;
  if (failed > 0) {
    headlines += headline_html("bad", "Cases",
                               formatted("{} of {} failed or missed a threshold", failed, cases.size()));
  }
  if (!fleets.empty()) {
    const std::string verdict = outlier_verdict(fleets);
    headlines += headline_html(tone_of(verdict), "Nodes", verdict);
  }
  if (const size_t changed = histories.size() - steady.size(); changed > 0) {
    const std::string verdict = history_verdict(histories.front());
    headlines +=
        headline_html(tone_of(verdict), "History",
                      histories.front().case_name + ": " + verdict +
                          (changed > 1 ? "; " + counted(changed - 1, "other") + " changed too" : ""));
  }
  return whole_page(
      title.heading.empty() ? "Benchmark results" : title.heading,
      formatted("{} of {}{}, from {}", counted(results.size(), "run"), counted(cases.size(), "case"),
                shared_hardware(all), shortened(join(title.sources, ", "), 120)),
      headlines,
      {speed_section(cases), outlier_section(fleets, margins), history_section(histories),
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

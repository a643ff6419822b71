#include "suite/suite_run.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "measure/machine.h"
#include "suite/fake_data.h"
#include "suite/suite.h"
#include "suite/trial_json.h"
#include "suite/trial_runner.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

struct CaseProgress {
  TrialPlan plan;
  std::string fingerprint;
  int64_t wanted = 0;
  std::map<int64_t, StoredResult> trials;  // by number
};

std::vector<ExpectedCase> expected_cases(const SuiteJob& job) {
  std::map<std::string, int64_t> trials;
  for (const PlannedCase& one : job.cases) {
    trials[one.plan.trial.case_name] = one.trials;
  }
  std::vector<ExpectedCase> cases;
  cases.reserve(job.all_case_names.size());
  for (const std::string& name : job.all_case_names) {
    cases.push_back({.name = name, .folder = SuiteFolder::case_folder(name), .trials = trials[name]});
  }
  return cases;
}

void supply_fake_data(const fs::path& suite_folder, TrialPlan& plan) {
  const fs::path folder = suite_folder / ".fake_data";
  for (std::string& argument : plan.run.arguments) {
    if (const size_t mark = argument.find(kFakeDataMark); mark != std::string::npos) {
      provide_fake_data(folder);
      argument.replace(mark, kFakeDataMark.size(), folder.string());
    }
  }
}

// Returns how many trials are still to run.
int64_t announce_resumption(const std::vector<CaseProgress>& cases, const SuiteFolder& folder,
                            const Console& console) {
  int64_t all = 0;
  int64_t kept = 0;
  std::set<std::string> other_hosts;
  for (const CaseProgress& one : cases) {
    all += one.wanted;
    kept += std::ssize(one.trials);
    for (const auto& [number, trial] : one.trials) {
      other_hosts.insert(trial.host);
    }
  }
  other_hosts.erase(describe_machine().hostname);
  other_hosts.erase("");
  if (kept > 0) {
    console.note(
        formatted("resuming: {} of {} trials are done already. --restart measures them again.", kept, all));
  }
  if (!other_hosts.empty()) {
    console.warning(formatted(
        "some of those ran on {}, a host with CPUs and GPUs like these. Each trial records its host.",
        *other_hosts.begin()));
  }
  if (folder.trials_set_aside() > 0) {
    console.note(
        formatted("earlier trials that no longer count ({}) are now in '{}'. A trial counts while its flags, "
                  "network, input files, thresholds, CPUs, GPUs and the program stay the same.",
                  folder.trials_set_aside(), folder.attic().string()));
  }
  return all - kept;
}

void run_missing_trials(std::vector<CaseProgress>& cases, TrialRunner& runner) {
  for (const CaseProgress& one : cases) {
    for (const auto& [number, trial] : one.trials) {
      runner.adopt(trial, SuiteFolder::case_folder(one.plan.trial.case_name));
    }
  }
  const int64_t rounds = std::ranges::max_element(cases, {}, &CaseProgress::wanted)->wanted;
  for (int64_t number = 1; number <= rounds; ++number) {
    for (CaseProgress& one : cases) {
      if (number > one.wanted || one.trials.contains(number)) {
        continue;
      }
      StoredTrial& trial = one.plan.trial;
      trial.number = number;
      const auto finish = [&](const TrialRecord& record, const fs::path& folder) {
        write_file(folder / "perfzero_summary.json", format_perfzero_summary(one.plan, record));
        SuiteFolder::stamp(folder, one.fingerprint);
      };
      one.trials[number] =
          runner
              .run(one.plan, formatted("{}, trial {}", trial.case_name, trial.number),
                   SuiteFolder::case_folder(trial.case_name) / trial_folder_name(trial.number), finish)
              .result;
    }
  }
}

}  // namespace

std::vector<StoredResults> run_suite(const SuiteJob& job, const Console& console) {
  SuiteFolder folder(job.folder, job.name, expected_cases(job), job.reuse);
  Fingerprinter fingerprinter;
  std::vector<CaseProgress> cases;
  for (const auto& [plan, trials, inputs] : job.cases) {
    CaseProgress& one = cases.emplace_back(CaseProgress{
        .plan = plan, .fingerprint = fingerprinter.fingerprint_of(plan, inputs), .wanted = trials});
    one.trials = folder.take_over(plan.trial.case_name, trials, one.fingerprint, plan.run.keep_diverged);
    supply_fake_data(job.folder, one.plan);
  }
  try {
    TrialRunner runner(job.folder, announce_resumption(cases, folder, console), console);
    run_missing_trials(cases, runner);
    runner.warn_of_disturbed_trials();
  } catch (const TrialInterrupted& interrupted) {
    throw RunError(formatted(
        "{} The finished trials are in '{}'. Give the same command again{} to run the rest.",
        interrupted.what(), job.folder.string(), job.reuse == Reuse::kNothing ? ", without --restart," : ""));
  }
  std::vector<StoredResults> by_case;
  StoredResults all;
  for (const CaseProgress& one : cases) {
    by_case.emplace_back();
    for (const auto& [number, trial] : one.trials) {
      by_case.back().push_back(trial);
      all.push_back(trial);
    }
  }
  folder.finish(all);
  return by_case;
}

}  // namespace cnnbench

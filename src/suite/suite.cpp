#include "suite/suite.h"

#include <regex.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/mapped.h"
#include "base/resources.h"
#include "base/text.h"

namespace cnnbench::suite {
namespace {

bool is_flag_word(std::string_view word) {
  const size_t start = word.find_first_not_of('-');
  return start != 0 && start != std::string_view::npos &&
         std::isalpha(static_cast<unsigned char>(word[start])) != 0;
}

std::string name_of_combination(const SuiteCase& one) {
  std::string name = one.name;
  for (const Setting& setting : one.settings) {
    if (setting.in_name) {
      const bool speaks_for_itself = setting.flag == "model" && !setting.values.empty();
      name += (name.empty() ? "" : "/") +
              (speaks_for_itself ? setting.values.front() : setting.argument().substr(2));
    }
  }
  return name.empty() ? "default" : name;
}

// The last setting varies fastest.
void add_combinations(const SuiteCase& sweep, std::vector<SuiteCase>& cases, CaseBudget& budget) {
  size_t count = 1;
  for (const Setting& setting : sweep.settings) {
    count *= std::max<size_t>(setting.values.size(), 1);
    if (cases.size() + count > kMostCases) {
      throw UsageError(
          formatted("{}this makes more than {} cases. Sweep fewer values.", setting.place, kMostCases));
    }
  }
  SuiteCase blank = sweep;  // without the lists, which would else be copied for every case
  for (Setting& setting : blank.settings) {
    setting.values.clear();
  }
  for (size_t combination = 0; combination < count; ++combination) {
    SuiteCase one = blank;
    size_t stride = count;
    for (size_t index = 0; index < one.settings.size(); ++index) {
      if (const std::vector<std::string>& values = sweep.settings[index].values; !values.empty()) {
        stride /= values.size();
        one.settings[index].values = {values[combination / stride % values.size()]};
      }
    }
    one.name = name_of_combination(one);
    budget.charge(one);
    cases.push_back(std::move(one));
  }
}

// Some short expressions, such as a{999}{999}{999}, take the C library gigabytes, hours or the whole stack.
// So it works in a process of its own, under limits. Selects nothing if this is no expression.
std::vector<size_t> selected_by_expression(const std::string& expression,
                                           const std::vector<std::string>& names) {
  constexpr rlim_t kMostSeconds = 3;
  constexpr rlim_t kMostBytes = 128 << 20;
  const size_t size = names.size() + 1;  // whether each matches, and last whether all were tried
  void* shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const rlim_t bytes = static_cast<rlim_t>(peak_virtual_bytes()) + kMostBytes;
  const pid_t child = shared == MAP_FAILED ? -1 : fork();
  if (child < 0) {
    throw RunError(
        formatted("--filter: cannot start a process: {}. Give whole names.", describe_errno(errno)));
  }
  bool* answers = static_cast<bool*>(shared);
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    const rlimit time{kMostSeconds, kMostSeconds};
    const rlimit memory{bytes, bytes};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_AS, &memory);
    errno = 0;
    regex_t compiled;
    const int fault = regcomp(&compiled, expression.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB);
    for (size_t index = 0; index < names.size() && fault == 0; ++index) {
      answers[index] = regexec(&compiled, names[index].c_str(), 0, nullptr, 0) == 0;
    }
    answers[names.size()] = fault != REG_ESPACE && errno != ENOMEM;
    _exit(0);
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  const bool finished = answers[names.size()];
  std::vector<size_t> chosen;
  for (size_t index = 0; index < names.size(); ++index) {
    if (answers[index]) {
      chosen.push_back(index);
    }
  }
  munmap(shared, size);
  if (!finished) {
    throw UsageError(
        formatted("--filter: '{}' is too complex: it takes more than {} s or {} to match. Give a simpler "
                  "pattern, or the names.",
                  expression.substr(0, 100), kMostSeconds, format_bytes(kMostBytes)));
  }
  return chosen;
}

// The first way of reading the pattern that selects anything, so that "a+b" and "v1.5" need no escapes.
std::vector<size_t> selected_by(const std::string& pattern, const std::vector<std::string>& names) {
  std::vector<size_t> chosen;
  const auto try_way = [&](const auto& selects) {
    const bool settled = !chosen.empty();
    for (size_t index = 0; index < names.size() && !settled; ++index) {
      if (selects(names[index].c_str())) {
        chosen.push_back(index);
      }
    }
  };
  try_way([&](const char* name) { return strcasecmp(name, pattern.c_str()) == 0; });
  try_way([&](const char* name) { return strcasestr(name, pattern.c_str()) != nullptr; });
  std::string expression = pattern.substr(pattern.starts_with('*') ? 1 : 0);
  if (const size_t mark = expression.find(".filter:"); mark != std::string::npos) {
    expression.replace(mark, std::strlen(".filter:"), "\\.");  // PerfZero's CLASS.filter:REGEX
  }
  return chosen.empty() ? selected_by_expression(expression, names) : chosen;
}

}  // namespace

void SuiteCase::set(Setting setting) {
  const auto old = std::ranges::find(settings, setting.flag, &Setting::flag);
  constexpr size_t kMostSettings = 1000;  // several times as many as there are flags
  if (old == settings.end() && settings.size() == kMostSettings) {
    throw UsageError(formatted("{}a case has more than {} flags. Give the file of a suite.", setting.place,
                               kMostSettings));
  }
  if (old == settings.end()) {
    settings.push_back(std::move(setting));
  } else {
    *old = std::move(setting);
  }
}

void CaseBudget::charge(const SuiteCase& one) {
  constexpr size_t kMostBytes = 256 << 20;
  const auto add_texts = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      bytes_ += sizeof(std::string) + text.size();
    }
  };
  bytes_ += one.name.size();
  add_texts(one.launcher);
  for (const Setting& setting : one.settings) {
    bytes_ += sizeof(setting) + setting.flag.size() + setting.place.size();
    add_texts(setting.values);
  }
  if (++cases_ > kMostCases) {
    throw UsageError(formatted("{}this makes more than {} cases. Split the suite.", one.place, kMostCases));
  }
  if (bytes_ > kMostBytes) {
    throw UsageError(formatted("{}the cases' flags add up to more than {}. Shorten them, or split the suite.",
                               one.place, format_bytes(kMostBytes)));
  }
}

std::vector<Setting> settings_from_words(std::span<const std::string> words, const std::string& place) {
  std::vector<Setting> settings;
  for (const std::string& word : words) {
    if (is_flag_word(word)) {
      const size_t start = word.find_first_not_of('-');
      const size_t equals = word.find('=');
      Setting& setting =
          settings.emplace_back(Setting{.flag = word.substr(start, equals - start), .place = place});
      if (equals != std::string::npos) {
        setting.values = {word.substr(equals + 1)};
      }
    } else if (!settings.empty() && settings.back().values.empty()) {
      settings.back().values = {word};
    } else {
      throw UsageError(
          formatted("{}'{}' is neither a flag nor a flag's value. Write --name=value.", place, word));
    }
  }
  return settings;
}

std::vector<SuiteCase> expand_sweeps(const std::vector<SuiteCase>& cases) {
  std::vector<SuiteCase> expanded;
  CaseBudget budget;
  for (const SuiteCase& sweep : cases) {
    add_combinations(sweep, expanded, budget);
  }
  std::map<std::string, std::string> places;
  for (const SuiteCase& one : expanded) {
    if (const auto [first, is_new] = places.emplace(one.name, one.place); !is_new) {
      throw UsageError(formatted(
          "{}a second case is named '{}'. {}", one.place, one.name,
          first->second == one.place ? "Give each value of a list once." : "Give each its own name."));
    }
  }
  return expanded;
}

std::vector<SuiteCase> filter_cases(const std::vector<SuiteCase>& cases,
                                    std::span<const std::string> patterns) {
  const std::vector<std::string> names = mapped(cases, &SuiteCase::name);
  std::vector<bool> wanted(cases.size(), patterns.empty());
  for (const std::string& pattern : patterns) {
    const std::vector<size_t> chosen = selected_by(pattern, names);
    if (chosen.empty() || pattern.empty()) {
      throw UsageError(formatted("--filter: '{}' selects no case. {}--list_cases shows their names.", pattern,
                                 did_you_mean(pattern, names)));
    }
    for (const size_t index : chosen) {
      wanted[index] = true;
    }
  }
  std::vector<SuiteCase> kept;
  for (size_t index = 0; index < cases.size(); ++index) {
    if (wanted[index]) {
      kept.push_back(cases[index]);
    }
  }
  return kept;
}

}  // namespace cnnbench::suite

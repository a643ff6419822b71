#include "report/secrets.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <utility>

#include "base/mapped.h"
#include "base/text.h"

namespace cnnbench::report {
namespace {

constexpr std::string_view kHidden = "...";

// Each list is of words in lower case, between spaces.
constexpr std::string_view kSecretNameEndings[] = {
    "token",      "secret", "secrets", "password", "passwd",  "pass",        "passphrase",
    "credential", "key",    "auth",    "cookie",   "webhook", "credentials", "signature"};
constexpr std::string_view kSecretNameParts = " pw pwd pat creds jwt bearer authorization dsn sig ";
constexpr std::string_view kLookalikeParts = " bypass compass pkey monkey wckey ";
// With one of these at its end, a name tells where a secret is or how it is used.
constexpr std::string_view kEndingsAboutSecrets =
    " file path dir sock stdin type mode method name user timeout ttl length size limit count ";
constexpr std::string_view kSwitchPrefixes = " no use ask with without skip disable enable ";
constexpr std::string_view kSwitchValues = " 0 1 true false yes no on off none ";
// With one of these parts, a variable is a setting, whatever its value looks like.
constexpr std::string_view kSettingNameParts =
    " omp gomp kmp mkl dnnl onednn cuda cudnn cublas nvidia nccl ucx ompi pmix mpi mpich fi gloo horovod "
    "slurm xla grpc ld lc lang tz glibc malloc cnnbench path pythonpath home dir root file mode model level "
    "threads devices host addr port flags options opts args config version arch backend name label tag "
    "project experiment net network dataset engine image node partition queue branch commit policy ";
// With or without a number after it, such a word is no password. Any other word of that length may be one.
constexpr std::string_view kWordsOfSettings =
    " resnet vgg inception alexnet densenet mobilenet googlenet overfeat cifar imagenet synthetic tensorflow "
    "pytorch python cuda ubuntu node gpu cpu host worker run job trial test build batch nightly release "
    "baseline candidate experiment benchmark production development reference performance powersave "
    "throughput interleave automatic infiniband float bfloat ";
constexpr std::string_view kTokenPrefixes[] = {"hf_",   "ghp_",  "gho_", "ghs_", "github_pat_", "glpat-",
                                               "xoxb-", "xoxp-", "sk-",  "AKIA", "nvapi-",      "eyJ"};

constexpr std::string_view kBeforeVariables = " env export -x -e -E --setenv -genv -env --genv ";
constexpr std::string_view kBeforeListsOfVariables = " --export --env --envs ";
constexpr std::string_view kBeforeNameAndValue =
    " -genv -env --genv --setenv setenv -mca --mca -gmca --gmca --prtemca --pmixmca ";

bool is_listed(std::string_view list, std::string_view word) {
  return word.find(' ') == std::string_view::npos &&
         list.find(" " + std::string(word) + " ") != std::string_view::npos;
}

bool is_letter_or_digit(unsigned char c) { return std::isalnum(c) != 0; }
bool is_name_character(unsigned char c) { return is_letter_or_digit(c) || c == '_' || c == '-'; }
bool is_small_letter(unsigned char c) { return std::islower(c) != 0; }
bool is_name(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_name_character); }

// Its runs of letters and digits, in lower case.
std::vector<std::string> parts_of(std::string_view text) {
  std::string spaced = lower_case(text);
  std::ranges::replace_if(spaced, [](char c) { return !is_letter_or_digit(c); }, ' ');
  std::vector<std::string> parts = split(spaced, ' ');
  std::erase(parts, "");
  return parts;
}

std::string_view without_final_number(std::string_view part) {
  return part.substr(0, part.find_last_not_of("0123456789") + 1);
}

bool is_existing_path(std::string_view value) {
  std::error_code ignored;
  return value.find('/') != std::string_view::npos && std::filesystem::exists(value, ignored);
}

// Settings are made of numbers and short words, such as "0,1", "compact" and "mlx5_0:1", or are paths.
bool looks_like_a_setting(std::string_view value) {
  if (value.starts_with('/') || value.starts_with("./") || value.starts_with("~/")) {
    return true;
  }
  constexpr size_t kLongestChecked = 256;
  return std::ranges::all_of(parts_of(value.substr(0, kLongestChecked)), [](const std::string& part) {
    const auto letters = std::ranges::count_if(part, is_small_letter);
    const size_t longest = letters == 0 ? 12 : letters == std::ssize(part) ? 8 : 6;
    return (part.size() <= longest && !names_a_secret(part)) ||
           is_listed(kWordsOfSettings, without_final_number(part));
  });
}

enum class Secrecy : uint8_t { kNone, kPossible, kCertain };

// Part of a command, which knows the place of each of its characters in the whole.
struct Excerpt {
  std::string text;
  std::vector<size_t> places;

  Excerpt from(size_t start) const {
    return {text.substr(start), {places.begin() + static_cast<ptrdiff_t>(start), places.end()}};
  }
};

// As a shell splits it, with ";" for whatever ends a command.
std::vector<Excerpt> words_of_script(const Excerpt& script) {
  std::vector<Excerpt> words(1);
  char quote = 0;
  for (size_t i = 0; i < script.text.size(); ++i) {
    const char c = script.text[i];
    if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && std::string_view(";|&()\n \t\r").find(c) != std::string_view::npos) {
      if (c == '\n' || std::isspace(static_cast<unsigned char>(c)) == 0) {
        words.push_back({";", {script.places[i]}});
      }
      words.emplace_back();
    } else {
      i += c == '\\' && quote != '\'' && i + 1 < script.text.size() ? 1 : 0;
      words.back().text += script.text[i];
      words.back().places.push_back(script.places[i]);
    }
  }
  std::erase_if(words, [](const Excerpt& word) { return word.text.empty(); });
  return words;
}

// Marks the secret characters of a command. Those of a script within it keep their quotes.
class SecretFinder {
 public:
  struct Found {
    std::string name;  // with what joins it to the value, if they are one word
    std::string value;
    Secrecy secrecy = Secrecy::kNone;
  };

  Excerpt add_text(std::string_view text) {
    Excerpt excerpt{.text = std::string(text)};
    for (size_t i = 0; i < text.size(); ++i) {
      excerpt.places.push_back(marks_.size() + i);
    }
    marks_.resize(marks_.size() + text.size());
    return excerpt;
  }

  void search_words(const std::vector<Excerpt>& words) {
    Expected expected = Expected::kVariable;
    bool takes_password = false;  // after -p
    bool takes_login = false;     // after -u
    for (size_t i = 0; i < words.size(); ++i) {
      const Excerpt& word = words[i];
      const std::string before = i > 0 ? words[i - 1].text : "";
      const bool is_value = !word.text.starts_with('-') && word.text != ";";
      if (i > 1 && is_listed(kBeforeNameAndValue, words[i - 2].text) && is_name(before)) {
        mark(word, 0, word.text.size(), secrecy_of(before, word.text, words[i - 2].text.ends_with("env")));
      } else if (is_value && is_name(before) && before.starts_with('-') && !is_switch(before)) {
        mark(word, 0, word.text.size(), secrecy_of(before, word.text, /*is_variable=*/false));
      }
      // Usually "-e TOKEN" passes our own variable on, and the next word is an image or a program.
      if (i > 1 && is_value &&
          expected_after(words[i - 2].text, Expected::kAnything) != Expected::kAnything && is_name(before) &&
          names_a_secret(before) && std::getenv(before.c_str()) == nullptr && is_name(word.text) &&
          !looks_like_a_setting(word.text) && word.text.find_first_of("0123456789") != std::string::npos) {
        mark(word, 0, word.text.size(), Secrecy::kCertain);
      }
      if (takes_password && (before == "-p" || (word.text.starts_with("-p") && word.text.size() > 2))) {
        mark(word, before == "-p" ? 0 : 2, word.text.size(), Secrecy::kCertain);
        takes_password = false;
      } else if (takes_login && (before == "-u" || before == "--user")) {
        mark(word, word.text.find(':') + 1, word.text.size(), Secrecy::kCertain);
      }
      const bool is_script = before.starts_with('-') && before.ends_with('c') && before.size() <= 5 &&
                             !is_listed(kBeforeVariables, before);
      search_word(word, is_script ? Expected::kAnything : expected);

      const std::string program = word.text.substr(word.text.rfind('/') + 1);
      takes_password = (takes_password && word.text != ";" && program != "ssh") || program == "sshpass" ||
                       program == "login";
      takes_login = (takes_login && word.text != ";") || program == "curl";
      // More variables may follow "env A=1" and "env -i".
      const bool goes_on = expected == Expected::kVariable &&
                           (!is_value || word.text.find('=') != std::string::npos || before == "-u");
      expected = goes_on || word.text == ";" ? Expected::kVariable : Expected::kAnything;
      expected = expected_after(program, expected);
    }
  }

  std::string without(const Excerpt& excerpt, Secrecy least) const {
    std::string text;
    for (size_t i = 0; i < excerpt.text.size(); ++i) {
      if (marks_[excerpt.places[i]] < least) {
        text += excerpt.text[i];
      } else if (i == 0 || marks_[excerpt.places[i - 1]] < least) {
        text += kHidden;
      }
    }
    return text;
  }

  const std::vector<Found>& found() const { return found_; }

 private:
  enum class Expected : uint8_t { kAnything, kVariable, kListOfVariables };

  static Expected expected_after(std::string_view word, Expected otherwise) {
    if (is_listed(kBeforeListsOfVariables, word)) {
      return Expected::kListOfVariables;
    }
    return is_listed(kBeforeVariables, word) ? Expected::kVariable : otherwise;
  }

  static bool is_switch(std::string_view option) {
    const std::vector<std::string> parts = parts_of(option);
    return parts.empty() || is_listed(kSwitchPrefixes, parts.front());
  }

  Secrecy secrecy_of(std::string_view name, std::string_view value, bool is_variable) const {
    // In a script, the shell fetches such a value from elsewhere.
    if (value.empty() || value == kHidden || (scripts_open_ > 0 && value.starts_with('$'))) {
      return Secrecy::kNone;
    }
    if (names_a_secret(name)) {
      return is_listed(kSwitchValues, lower_case(value)) || is_existing_path(value) ? Secrecy::kNone
                                                                                    : Secrecy::kCertain;
    }
    const auto is_of_setting = [](const std::string& part) { return is_listed(kSettingNameParts, part); };
    const bool is_setting = std::ranges::any_of(parts_of(name), is_of_setting) ||
                            (name.starts_with("TF_") && !name.starts_with("TF_VAR_"));
    // A URL's secrets have places of their own.
    return is_variable && !is_setting && !looks_like_a_setting(value) &&
                   value.substr(0, 16).find("://") == std::string_view::npos
               ? Secrecy::kPossible
               : Secrecy::kNone;
  }

  void mark(const Excerpt& word, size_t start, size_t end, Secrecy secrecy, size_t name_size = 0) {
    if (secrecy == Secrecy::kNone || start >= end) {
      return;
    }
    for (size_t i = start; i < end; ++i) {
      marks_[word.places[i]] = std::max(marks_[word.places[i]], secrecy);
    }
    found_.push_back(
        {word.text.substr(start - name_size, name_size), word.text.substr(start, end - start), secrecy});
  }

  void search_word(const Excerpt& word, Expected expected) {
    constexpr int kDeepest = 8;
    if (depth_ == kDeepest) {
      return mark(word, 0, word.text.size(), Secrecy::kPossible);
    }
    ++depth_;
    const size_t equals = word.text.find('=');
    const std::string name = word.text.substr(0, equals);
    const bool is_option = name.starts_with('-');
    if (equals != std::string::npos && is_name(name) && (is_option || expected == Expected::kVariable)) {
      const Excerpt value = word.from(equals + 1);
      mark(word, equals + 1, word.text.size(), secrecy_of(name, value.text, !is_option), equals + 1);
      search_word(value, expected_after(name, Expected::kAnything));
    } else if (word.text.find_first_of(" \t\n") != std::string::npos &&
               expected != Expected::kListOfVariables) {
      ++scripts_open_;
      search_words(words_of_script(word));
      --scripts_open_;
      search_fields(word);
    } else {
      search_assignments(word, expected == Expected::kListOfVariables);
      search_fields(word);
      search_urls(word);
      search_tokens(word);
    }
    --depth_;
  }

  static size_t start_of_name(std::string_view text, size_t end) {
    while (end > 0 && is_name_character(text[end - 1])) {
      --end;
    }
    return end;
  }

  // A value may hold commas too, so it ends only where another NAME=, or a NAME in capitals, follows.
  static size_t end_of_value(std::string_view text, size_t start, const char* separators) {
    for (size_t at = start; (at = text.find_first_of(separators, at)) != std::string_view::npos; ++at) {
      const std::string_view next = text.substr(at + 1, text.find_first_of(",;&=", at + 1) - at - 1);
      if (is_name(next) && (text.substr(at + 1 + next.size()).starts_with('=') ||
                            (std::isupper(static_cast<unsigned char>(next[0])) != 0 &&
                             std::ranges::none_of(next, is_small_letter)))) {
        return at;
      }
    }
    return text.size();
  }

  // "ALL,A=1,TOKEN=x" and "?a=1&token=x"
  void search_assignments(const Excerpt& word, bool are_variables) {
    const std::string_view text = word.text;
    for (size_t equals = 0, end = 0; (equals = text.find('=', equals)) != std::string_view::npos;) {
      const size_t start = start_of_name(text, equals);
      const std::string_view name = text.substr(start, equals - start);
      end = end > equals ? end : end_of_value(text, equals, are_variables ? "," : ",;&");
      // Neither "CPUQuota=50%" nor "slot:PE=4" sets a variable.
      const bool is_like_a_variable = name.size() > 1 && !text.substr(0, start).ends_with(':') &&
                                      std::ranges::none_of(name.substr(0, name.find('_')), is_small_letter);
      const Secrecy secrecy = secrecy_of(name, text.substr(equals + 1, end - equals - 1),
                                         !name.empty() && (are_variables || is_like_a_variable));
      mark(word, equals + 1, end, secrecy, name.size() + 1);
      equals = secrecy == Secrecy::kCertain ? end : equals + 1;
    }
  }

  // An HTTP header such as "Authorization: Bearer x", and "token": "x" in JSON.
  void search_fields(const Excerpt& word) {
    const std::string_view text = word.text;
    for (size_t colon = 1; (colon = text.find(':', colon)) != std::string_view::npos; ++colon) {
      const bool is_json = text[colon - 1] == '"';
      const size_t name_end = colon - (is_json ? 1 : 0);
      const size_t name_start = start_of_name(text, name_end);
      size_t start = text.find_first_not_of(" \"", colon + 1);
      if (start == std::string_view::npos || (!is_json && (name_start > 0 || start == colon + 1)) ||
          !names_a_secret(text.substr(name_start, name_end - name_start))) {
        continue;
      }
      const size_t end = is_json ? std::min(text.find('"', start), text.size()) : text.size();
      start = is_json ? start : std::max(start, text.rfind(' ') + 1);
      mark(word, start, end, secrecy_of("token", text.substr(start, end - start), /*is_variable=*/false));
      colon = end;
    }
  }

  // "scheme://user:password@host", and "https://token@host"
  void search_urls(const Excerpt& word) {
    const std::string_view text = word.text;
    for (size_t scheme_end = 0; (scheme_end = text.find("://", scheme_end)) != std::string_view::npos;) {
      const bool is_http =
          text.substr(0, scheme_end).ends_with("http") || text.substr(0, scheme_end).ends_with("https");
      const size_t start = scheme_end += 3;
      const std::string_view authority = text.substr(start, text.find('/', start) - start);
      const size_t at = authority.rfind('@');
      // "docker://ubuntu:24.04@sha256:..." names an image.
      if (at == std::string_view::npos || authority.substr(at).starts_with("@sha256:")) {
        continue;
      }
      const size_t colon = authority.substr(0, at).find(':');
      const size_t secret = colon != std::string_view::npos ? colon + 1 : is_http ? 0 : at;
      mark(word, start + secret, start + at,
           secrecy_of("password", authority.substr(secret, at - secret), /*is_variable=*/false), secret);
    }
  }

  // Those of well-known services, wherever they stand.
  void search_tokens(const Excerpt& word) {
    constexpr size_t kShortest = 20;
    const std::string_view text = word.text;
    for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
      const bool has_dots = text.substr(start).starts_with("eyJ");  // a JSON Web Token
      for (end = start;
           end < text.size() && (is_name_character(text[end]) || (has_dots && text[end] == '.'));) {
        ++end;
      }
      const std::string_view run = text.substr(start, end - start);
      if (std::ranges::any_of(kTokenPrefixes,
                              [&](std::string_view prefix) { return run.starts_with(prefix); }) &&
          run.size() >= kShortest && lower_case(run) != run) {
        mark(word, start, end, Secrecy::kCertain);
      }
    }
  }

  std::vector<Secrecy> marks_;
  std::vector<Found> found_;
  int depth_ = 0;
  int scripts_open_ = 0;
};

}  // namespace

bool names_a_secret(std::string_view name) {
  const std::vector<std::string> parts = parts_of(name);
  if (parts.empty() || is_listed(kEndingsAboutSecrets, parts.back()) || name == "PWD") {
    return false;
  }
  return std::ranges::any_of(parts, [](std::string_view part) {
    part = without_final_number(part);
    return is_listed(kSecretNameParts, part) ||
           (!is_listed(kLookalikeParts, part) &&
            std::ranges::any_of(kSecretNameEndings,
                                [&](std::string_view ending) { return part.ends_with(ending); }));
  });
}

std::string command_without_secrets(std::string_view line) {
  SecretFinder finder;
  const Excerpt whole = finder.add_text(line);
  finder.search_words(words_of_script(whole));
  return finder.without(whole, Secrecy::kPossible);
}

CommandSecrets::CommandSecrets(std::span<const std::string> words) {
  SecretFinder finder;
  const std::vector<Excerpt> excerpts =
      mapped(words, [&](const std::string& word) { return finder.add_text(word); });
  finder.search_words(excerpts);
  for (const Excerpt& word : excerpts) {
    shown_.push_back(finder.without(word, Secrecy::kPossible));
    identifying_.push_back(finder.without(word, Secrecy::kCertain));
  }
  for (const auto& [name, value, secrecy] : finder.found()) {
    // What is only possibly secret may be a word that the run prints in its own right.
    if (secrecy == Secrecy::kCertain || name.empty()) {
      add_value(name, value);
    } else {
      replacements_[name + value] = name + std::string(kHidden);
    }
  }
}

void CommandSecrets::add_value(const std::string& lead, std::string_view value) {
  constexpr size_t kShortestAlone = 5;  // a shorter one would be found in any text
  for (const std::string& line : split(value, '\n')) {
    if (line.size() >= kShortestAlone) {
      replacements_[line] = kHidden;
    } else if (!lead.empty() && line == value) {
      replacements_[lead + line] = lead + std::string(kHidden);
    }
  }
}

void CommandSecrets::add_environment() {
  constexpr size_t kShortest = 8;  // tells a token from a switch, such as AUTH=basic
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view value = text.substr(text.find('=') + 1);
    if (value.size() >= kShortest && names_a_secret(text.substr(0, text.find('='))) &&
        !is_existing_path(value)) {
      add_value("", value);
    }
  }
  for (std::string& word : shown_) {
    word = scrubbed(std::move(word));
  }
}

std::string CommandSecrets::scrubbed(std::string text) const {
  // Backwards, so that a secret goes before another that it starts with.
  for (const auto& [secret, replacement] : replacements_ | std::views::reverse) {
    std::string clean;
    size_t done = 0;
    for (size_t at = 0; (at = text.find(secret, done)) != std::string::npos; done = at + secret.size()) {
      clean.append(text, done, at - done).append(replacement);
    }
    if (done > 0) {
      text = clean.append(text, done);
    }
  }
  return text;
}

}  // namespace cnnbench::report

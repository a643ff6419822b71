#include <algorithm>
#include <cmath>
#include <ctime>

#include "flags/flag.h"
#include "results/stored/stored_result.h"

namespace cnnbench::results {
namespace {

// `name` may be a negated one. An unknown flag has no traits.
bool flag_is(const std::string& name, flags::FlagTrait trait) {
  const flags::Flag* flag = flags::find_flag(name);
  if (flag == nullptr && name.starts_with("no")) {
    flag = flags::find_flag(name.substr(2));
  }
  return flag != nullptr && flag->is(trait);
}

std::string fault_of(const StoredResult& result, bool keep_diverged) {
  if (result.has_warning("interrupted")) {
    return "it was interrupted, so its result is partial";
  }
  if (result.has_warning("checksum_changed")) {
    return "a repeated step changed its checksum";
  }
  if (!keep_diverged) {
    if (result.has_warning("non_finite_loss") || result.has_warning("non_finite_logits") ||
        std::ranges::any_of(result.losses, [](double loss) { return !std::isfinite(loss); })) {
      return "it diverged; --keep_diverged takes its speed anyway";
    }
    // The trivial model has one hidden unit, which is often dead from the start, and only times the input.
    if (result.has_warning("constant_logits") && result.fact("model") != "trivial") {
      return "its network was dead; --keep_diverged takes its speed anyway";
    }
  }
  // Wide enough for any machine, and narrow enough that no ratio overflows.
  return result.images_per_second > 1e-9 && result.images_per_second < 1e15 ? "" : "it has no speed";
}

// The value of `count` digits at `at`, or -1.
int digits_at(std::string_view text, size_t at, size_t count) {
  int value = 0;
  for (size_t i = at; i < at + count; ++i) {
    if (i >= text.size() || text[i] < '0' || text[i] > '9') {
      return -1;
    }
    value = 10 * value + (text[i] - '0');
  }
  return value;
}

}  // namespace

void set_fact(Facts& facts, const char* name, const std::string& value) {
  if (!value.empty()) {
    facts[name] = value;
  }
}

void adopt_arguments(std::vector<std::string> arguments, StoredResult& result) {
  for (const std::string& argument : arguments) {
    if (!argument.starts_with("--")) {
      continue;
    }
    const size_t equals = std::min(argument.find('='), argument.size());
    const std::string name = argument.substr(2, equals - 2);
    if (!flag_is(name, flags::kHasOwnFact) && !flag_is(name, flags::kOutputOnly)) {
      Facts& facts = flag_is(name, flags::kProcedural) ? result.procedure : result.configuration;
      facts["--" + name] = equals == argument.size() ? "given" : argument.substr(equals + 1);
    }
  }
  result.arguments = std::move(arguments);
}

void adopt_batch(int64_t batch_size, int64_t global_batch_size, int64_t batches_per_step,
                 StoredResult& result) {
  if (batch_size <= 0) {
    return;
  }
  result.batch_size = batch_size;
  result.configuration["batch_size"] = std::to_string(batch_size);
  if (batches_per_step > 1) {
    result.configuration["batches_per_step"] = std::to_string(batches_per_step);
  }
  if (global_batch_size >= batch_size) {
    result.global_batch_size = global_batch_size;
    result.replicas = global_batch_size / batch_size / std::max<int64_t>(1, batches_per_step);
    result.configuration["global_batch_size"] = std::to_string(global_batch_size);
    result.configuration["replicas"] = std::to_string(result.replicas);
  }
}

std::string device_kind(std::string_view device) {
  const auto names = [&](std::string_view kind) { return device.find(kind) != std::string_view::npos; };
  return names("gpu:") || names("GPU:") ? "gpu" : "cpu";
}

void find_fault(StoredResult& result, bool keep_diverged) {
  if (result.usable()) {
    result.fault = fault_of(result, keep_diverged);
  }
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

double unix_seconds_in(std::string_view text) {
  for (size_t at = text.find("20"); at != std::string_view::npos; at = text.find("20", at + 1)) {
    const size_t dash = text.substr(std::min(at + 4, text.size())).starts_with('-') ? 1 : 0;
    const size_t end = at + 8 + 2 * dash;
    std::tm time{};
    time.tm_year = digits_at(text, at, 4) - 1900;
    time.tm_mon = digits_at(text, at + 4 + dash, 2) - 1;
    time.tm_mday = digits_at(text, end - 2, 2);
    const bool stands_alone = (at == 0 || digits_at(text, at - 1, 1) < 0) && digits_at(text, end, 1) < 0;
    if (!stands_alone || time.tm_year < 110 || time.tm_mon < 0 || time.tm_mon > 11 || time.tm_mday < 1 ||
        time.tm_mday > 31) {
      continue;
    }
    if (digits_at(text, end + 7, 2) >= 0 && text[end + 3] == ':') {
      time.tm_hour = std::max(0, digits_at(text, end + 1, 2));
      time.tm_min = std::max(0, digits_at(text, end + 4, 2));
      time.tm_sec = digits_at(text, end + 7, 2);
    }
    return static_cast<double>(timegm(&time));
  }
  return kNoFigure;
}

}  // namespace cnnbench::results

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "results/stored/stored_result.h"

namespace cnnbench {

// What result files and logs have in common, so that both yield the same facts.

// An empty value is unknown, and makes no fact.
void set_fact(Facts& facts, const char* name, const std::string& value);

// Keeps the command line, and makes a fact of each flag that no other fact covers.
void adopt_arguments(std::vector<std::string> arguments, StoredResult& result);

// Sizes that are not positive are unknown.
void adopt_batch(int64_t batch_size, int64_t global_batch_size, int64_t batches_per_step,
                 StoredResult& result);

// "gpu" or "cpu", from a name such as "/job:worker/replica:0/task:1/gpu:0".
std::string device_kind(std::string_view device);

// Gives the result a fault if it has none yet, and its warnings or figures call for one.
void find_fault(StoredResult& result, bool keep_diverged);

// What the names of one series share, such as "cn007" and "cn012".
std::string without_digits(std::string name);

// The first date in the text, as in "2018-11-09 17:04:05", "2018-11-09" or "20181109", taken as UTC. Else
// kNoFigure.
double unix_seconds_in(std::string_view text);

}  // namespace cnnbench

#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "results/stored/console_log.h"
#include "results/stored/reader.h"
#include "support/temporary_folder.h"

namespace cnnbench::results {

inline std::string sample_file(const std::string& name) {
  return read_file_if_present(std::filesystem::path(CNNBENCH_RESULTS_DATA) / name).value();
}

inline std::string with_replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  for (size_t at = text.find(old_part); at != std::string::npos;
       at = text.find(old_part, at + new_part.size())) {
    text.replace(at, old_part.size(), new_part);
  }
  return text;
}

inline const std::string kOriginalLog =
    "TensorFlow:  1.12\nModel:       resnet50\nDataset:     imagenet (synthetic)\nMode:        training\n"
    "SingleSess:  False\nBatch size:  128 global\n             64 per device\nNum batches: 20\nNum epochs:  "
    "0.00\n"
    "Devices:     ['/gpu:0', '/gpu:1']\nData format: NCHW\nOptimizer:   sgd\nVariables:   replicated\n"
    "AllReduce:   None\n==========\nRunning warm up\nDone warm up\nStep\tImg/sec\ttotal_loss\n"
    "1\timages/sec: 640.0 +/- 0.0 (jitter = 0.0)\t7.717\n10\timages/sec: 631.5 +/- 1.0 (jitter = "
    "2.0)\t7.690\n"
    "20\timages/sec: 630.1 +/- 0.8 (jitter = 2.1)\t7.512\n--------\ntotal images/sec: 629.52\n--------\n";

inline const std::string kHorovodLog = with_replaced(kOriginalLog, "'/gpu:", "'horovod/gpu:");

// Each line once for each prefix, as from processes that run in step.
inline std::string written_by(const std::string& log, const std::vector<std::string>& prefixes) {
  std::string mixed;
  for (const std::string& line : split(log, '\n')) {
    for (const std::string& prefix : prefixes) {
      mixed += prefix + line + "\n";
    }
  }
  return mixed;
}

inline StoredResults import_log(std::string_view text) {
  RunRecords records = read_console_log(text);
  merge_workers(records);
  StoredResults results;
  for (RunRecord& record : records) {
    results.push_back(std::move(record.result));
  }
  return results;
}

// A speed for each usable run, and 0 for each other.
inline std::vector<double> speeds_of(const StoredResults& runs) {
  std::vector<double> speeds;
  for (const StoredResult& run : runs) {
    speeds.push_back(run.usable() ? run.images_per_second : 0);
  }
  return speeds;
}

inline std::vector<double> speeds_in(const std::string& contents, const std::string& name = "run.log") {
  const TemporaryFolder folder;
  return speeds_of(read_results(folder.write(name, contents)).results);
}

inline const std::string kHeaderOnly = kOriginalLog.substr(0, kOriginalLog.find("Running"));
inline const std::string kStepsOnly = kOriginalLog.substr(kOriginalLog.find("Step\t"));

inline std::string with_total(const std::string& log, double total) {
  return with_replaced(log, "629.52", formatted("{:.2f}", total));
}

// Of a job with two workers of two GPUs each.
inline std::string worker_log(int task, double total, bool synchronous = true) {
  std::string log = with_replaced(with_total(kOriginalLog, total), "128 global", "256 global");
  log = with_replaced(log, "'/gpu:", formatted("'/job:worker/replica:0/task:{}/gpu:", task));
  return with_replaced(log, "AllReduce:   None", synchronous ? "Sync:        True" : "Sync:        False");
}

inline std::vector<std::string> fact_of_each(const std::string& log, const std::string& name) {
  std::vector<std::string> values;
  for (const StoredResult& run : import_log(log)) {
    values.push_back(run.fact(name));
  }
  return values;
}

inline std::vector<double> speeds_in_files(const std::vector<std::pair<std::string, std::string>>& files) {
  const TemporaryFolder folder;
  std::vector<std::filesystem::path> paths;
  paths.reserve(files.size());
  for (const auto& [name, contents] : files) {
    paths.push_back(folder.write(name, contents));
  }
  std::vector<double> speeds = speeds_of(read_results(folder.path()).results);
  EXPECT_THAT(speeds_of(read_results(paths).results), testing::UnorderedElementsAreArray(speeds));
  return speeds;
}

}  // namespace cnnbench::results

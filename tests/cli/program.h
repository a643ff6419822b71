#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/files.h"
#include "formats/safetensors.h"
#include "support/temporary_folder.h"

namespace cnnbench::cli {

using Json = nlohmann::json;

inline const std::string kRule(64, '-');

struct Finished {
  int status = 0;
  std::string output;
  std::string errors;
};

class Executable : public testing::Test {
 protected:
  // In a folder of its own, where `cnnbench` is the program and `small` a short run of it.
  Finished shell(const std::string& script) const {
    const std::string command =
        "cd '" + folder_.path().string() +
        "' && cnnbench() { '" CNNBENCH_PROGRAM "' \"$@\"; } && small() { " +
        "cnnbench --device=cpu --num_intra_threads=1 --batch_size=4 --num_warmup_batches=1 --num_batches=3 " +
        "--kernel_choice=fixed --init_learning_rate=1e-9 --json=result.json \"$@\"; } && { " + script +
        "; } >output 2>errors";
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    return {.status = WEXITSTATUS(status), .output = contents("output"), .errors = contents("errors")};
  }

  std::string contents(const std::string& name) const {
    return read_file_if_present(folder_.path() / name).value();
  }
  Json result() const { return Json::parse(contents("result.json")); }

  std::vector<double> losses_of(const std::string& flags) const {
    const Finished run = shell("small " + flags);
    EXPECT_EQ(run.status, 0) << run.errors;
    return result()["steps"]["loss"];
  }

  // Weights of the trivial model for CIFAR-10, all with one value.
  void write_weights(const std::string& name, float value) const {
    const std::vector<formats::TensorDeclaration> tensors = {
        {"affine0/weights", {{3072, 1}}}, {"affine0/biases", {{1}}},         {"affine1/weights", {{1, 4096}}},
        {"affine1/biases", {{4096}}},     {"affine2/weights", {{4096, 11}}}, {"affine2/biases", {{11}}}};
    formats::write_safetensors(
        folder_.path() / name, tensors, [&](size_t /*index*/, std::span<std::byte> bytes) {
          std::fill_n(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float), value);
        });
  }

  TemporaryFolder folder_;
};

}  // namespace cnnbench::cli

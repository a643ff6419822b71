#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "cli/program.h"
#include "results/stored/reader.h"
#include "suite/suite_run.h"

namespace cnnbench::suite {

inline const std::string kTinyRun =
    "--device=cpu --data_name=cifar10 --model=alexnet --num_intra_threads=1 --num_warmup_batches=0 "
    "--num_batches=2 --kernel_choice=fixed";

// A stand-in for the benchmark, as fast as its first argument.
inline constexpr std::string_view kFakeBenchmark =
    R"(for word; do case $word in --json=*) file=${word#*=};; esac; done
echo "$1" >> "${0%/*}/calls"
echo "{\"schema_version\": 1, \"images_per_sec\": $1.$(($$ % 100 + 100)), \"steps\": {\"seconds\": [0.$$]}}" > "$file"
)";

class Suites : public cli::Executable {
 protected:
  Suites() { folder_.write("fake", kFakeBenchmark); }

  cli::Finished suite(const std::string& flags = "") const {
    return shell("cnnbench suite s.toml --output_dir=out " + flags);
  }
  cli::Json stored(const std::string& name, int trial = 1, const char* file = "result.json") const {
    return cli::Json::parse(
        contents("out" / SuiteFolder::case_folder(name) / formatted("trial-{}", trial) / file));
  }
  // Those of the stand-in since this was last asked.
  std::string calls() const { return shell("touch calls; xargs < calls; rm calls").output; }
  results::StoredResults all_stored() const { return results::read_results(folder_.path() / "out").results; }
};

}  // namespace cnnbench::suite

#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.h"
#include "models/export/onnx_export.h"
#include "run/controller.h"
#include "run/run_config.h"
#include "run/step_loop.h"
#include "run/watchers/watchers.h"

// The phases of one worker's run, which benchmark.cpp calls in turn.

namespace cnnbench::run {

struct Run : RunState {
  Run(const RunConfig& run_config, const Job& own_job, LogRelay& log_relay)
      : RunState{.console = log_relay.console()}, config(run_config), job(own_job), relay(log_relay) {}

  bool trains() const { return config.setup.mode != measure::Mode::kEvaluation; }  // or runs forward passes
  bool evaluates() const { return !trains() || config.setup.mode == measure::Mode::kTrainingAndEvaluation; }
  StepLoop& main() { return trains() ? training : evaluation; }  // whose steps the run reports

  const RunConfig& config;
  const Job& job;
  LogRelay& relay;
  Devices devices{config.devices(), job};
  StepLoop training{devices, job};
  StepLoop evaluation{devices, job};  // shares the training's variables
  Watchers watchers{*this};
};

// The warm-up, the timed steps that are left to do, and the evaluations among and after them. Also for
// forward passes alone. A signal ends it after the step under way, and makes the result partial.
void train(Run& run);

// Scores the present weights on the validation data, from its start, prints the lines and adds an Evaluation
// to the result. A signal makes the result partial; in training, that evaluation is then dropped.
void evaluate(Run& run, int64_t global_step, const Stopwatch& since_first_step);

// Puts the main loop's times into the result, with those of the other workers. `barrier_seconds` were spent
// between the steps, waiting for those. Every worker calls it.
void report_timings(Run& run, measure::Timings timings, double barrier_seconds);

// Writes the output files, then prints the summary and the ruled total. Returns false if the run has failed,
// and the console has been told why.
bool conclude(Run& run);

// Writes --save_weights. Diverged weights that would replace sound ones go beside those, with a RunError.
void write_weights_file(Run& run);

// What --save_onnx writes. Throws a RunError if the model has no such form.
models::OnnxExport onnx_export(const RunConfig& config);

// False if the run had nothing left to do, or was stopped before its first figure.
bool has_measurement(const measure::Result& result);

}  // namespace cnnbench::run

#pragma once

#include "run/run.h"

namespace cnnbench {

// Writes the output files, then prints the summary and the ruled total. Returns false if the run has failed,
// and the console has been told why.
bool conclude(Run& run);

// Writes --save_weights. Diverged weights that would replace sound ones go beside those, with a RunError.
void write_weights_file(Run& run);

// False if the run had nothing left to do, or was stopped before its first figure.
bool has_measurement(const Result& result);

}  // namespace cnnbench

#pragma once

#include <string>
#include <vector>

#include "engines/cuda/lowering/site.h"

// What convolutions and dense layers share.

namespace cnnbench::cuda {

// The node's two inputs and its output as row-major matrices, of which a tensor's channels are the columns.
struct RowProduct {
  bool transpose_a = false;
  bool transpose_b = false;
};

// Appends the library's algorithms.
void add_candidates(std::vector<Candidate>& candidates, const std::string& library, const Problem& problem,
                    const Site& site);
// Throws a RunError if there is no candidate.
Candidate choose_product(const std::vector<Candidate>& candidates, const Problem& problem, Site& site);

MatmulProblem matmul_problem(RowProduct product, const Site& site);
void call_matmul(RowProduct product, const Algorithm& algorithm, Site& site);

// Fills in the tiles.
Launch transposing(TransposeTiles kernel, int64_t matrices);

}  // namespace cnnbench::cuda

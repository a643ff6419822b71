#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "engines/cuda/lowering/site.h"
#include "graph/op.h"

namespace cnnbench::engines::cuda {

// Each lower() adds the calls of one node to its site.

// batch_norm.cpp
void lower(const BatchNorm& op, Site& site);
void lower(const BatchNormGradient& op, Site& site);
void lower(const Normalize& op, Site& site);
void lower(const UpdateMovingStatistics& op, Site& site);

// convolution.cpp
void lower(const Conv& op, Site& site);
void lower(const ConvInputGradient& op, Site& site);
void lower(const ConvWeightGradient& op, Site& site);
void lower(const GeneralConv& op, Site& site);
void lower(const GeneralInputGradient& op, Site& site);
void lower(const GeneralWeightGradient& op, Site& site);

// elementwise.cpp
void lower(const Add& op, Site& site);
void lower(const BiasAdd& op, Site& site);
void lower(const Concat& op, Site& site);
void lower(const Copy& op, Site& site);
void lower(const Dropout& op, Site& site);
void lower(const Fill& op, Site& site);
void lower(const LocalResponseNorm& op, Site& site);
void lower(const LocalResponseNormGradient& op, Site& site);
void lower(const Relu& op, Site& site);
void lower(const ReluGradient& op, Site& site);
void lower(const SliceChannels& op, Site& site);
void lower(const SumRows& op, Site& site);

// gemm.cpp
void lower(const BatchMatMul& op, Site& site);
void lower(const Flatten& op, Site& site);
void lower(const MatMul& op, Site& site);
void lower(const Unflatten& op, Site& site);

// generic.cpp
void lower(const Constant& op, Site& site);
void lower(const Contraction& work, Site& site);
void lower(const Gather& op, Site& site);
void lower(const GatherGradient& op, Site& site);
void lower(const Mapping& work, Site& site);
void lower(const Resample& op, Site& site);

// training.cpp
void lower(const Accumulate& op, Site& site);
void lower(const AdamRate& op, Site& site);
void lower(const CheckFinite& op, Site& site);
void lower(const L2Penalty& op, Site& site);
void lower(const SoftmaxCrossEntropy& op, Site& site);
void lower(const SoftmaxCrossEntropyGradient& op, Site& site);
void lower(const Update& op, Site& site);

// windows.cpp
void lower(const AveragePool& op, Site& site);
void lower(const AveragePoolGradient& op, Site& site);
void lower(const DepthwiseConv& op, Site& site);
void lower(const DepthwiseInputGradient& op, Site& site);
void lower(const DepthwiseWeightGradient& op, Site& site);
void lower(const MaxPool& op, Site& site);
void lower(const MaxPoolGradient& op, Site& site);
void lower(const SpatialMean& op, Site& site);
void lower(const SpatialMeanGradient& op, Site& site);

void lower(const MappingOp auto& op, Site& site) {
  lower(op.mapping(site.graph().types(site.node().inputs)), site);
}
void lower(const ContractionOp auto& op, Site& site) {
  lower(op.contraction(site.graph().types(site.node().inputs)), site);
}

// Declaring an overload above is what makes the engine support an op.
template <typename Kind>
concept HasLowering = requires(Kind op, Site site) { lower(op, site); };

// Norms, biases, adds and ReLUs, which one kernel applies, and what that kernel leaves for later ones.

// Gives the kernel the node's epilogue and first output, and launches it unless it is deferred.
void launch_with_epilogue(Affine kernel, Site& site);

// A norm whose only reader adds it to another norm is left to that one.
bool is_deferred_norm(const Site& site);
bool has_deferred_addend(const Site& site);

// For a kernel that also sweeps the `others`.
ReluRecord relu_record(const Relu& relu, Value output, std::initializer_list<Rows> others, const Site& site);

// What convolutions and dense layers share.

// The node's two inputs and its output as row-major matrices, of which a tensor's channels are the columns.
struct RowGemm {
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t batch = 1;  // each tensor's rows make this many matrices
};

// Appends the library's algorithms.
void add_candidates(std::vector<Candidate>& candidates, const std::string& library, const Problem& problem,
                    const Site& site);
// Throws a RunError if there is no candidate.
Candidate choose_algorithm(const std::vector<Candidate>& candidates, const Problem& problem, Site& site);

MatmulProblem matmul_problem(RowGemm product, const Site& site);
void call_matmul(RowGemm product, const Algorithm& algorithm, Site& site);

// Fills in the tiles.
Launch transposing(TransposeTiles kernel, int64_t matrices);

}  // namespace cnnbench::engines::cuda

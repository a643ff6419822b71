#pragma once

#include "cli/flag.h"

namespace cnnbench {

// The values of Flag::acts.

extern const Condition kWhenTraining;
extern const Condition kWhenWarmupIsUnset;
extern const Condition kWithMomentum;
extern const Condition kWithRmsprop;
extern const Condition kWithAdam;
extern const Condition kWithGivenRate;
extern const Condition kWithResnetRate;

extern const Condition kUnlessReplaying;
extern const Condition kWithData;
extern const Condition kWithDistortions;

extern const Condition kWithSixteenBits;
extern const Condition kWithTrace;
extern const Condition kWithBenchmarkLog;
extern const Condition kWithEval;
extern const Condition kWithAnyEvaluation;

extern const Condition kWithSeveralReplicas;
extern const Condition kWhenReplicated;
extern const Condition kInCluster;

extern const Condition kWithSsd;
extern const Condition kWithNcf;
extern const Condition kInAllReduceBenchmark;
extern const Condition kInConvnetCommand;

}  // namespace cnnbench

#pragma once

#include <string>
#include <vector>

#include "flags/checkpoints.h"
#include "flags/cluster.h"
#include "flags/flag.h"
#include "flags/input.h"
#include "flags/tensorflow.h"
#include "flags/training.h"

// Flags that are accepted only for the sake of old command lines.

namespace cnnbench::flags {

inline constexpr FlagGroup kTensorFlowTuningGroup{
    .position = 210,
    .title = "TensorFlow's Python and servers",
    .no_effect_because = "belongs to TensorFlow's Python side or its servers, which no engine uses"};

inline const BooleanFlag kUseTfLayers(kTensorFlowTuningGroup, "use_tf_layers",
                                      "Build the network from tf.layers.", {.default_text = "true"});
inline const BooleanFlag kComputeLrOnCpu(kTensorFlowTuningGroup, "compute_lr_on_cpu",
                                         "Compute the learning rate on the CPU.");
inline const BooleanFlag kSyncOnFinish(kTensorFlowTuningGroup, "sync_on_finish",
                                       "End a step only when all devices are idle.");
inline const IntegerFlag kAllreduceMergeScope(
    kTensorFlowTuningGroup, "allreduce_merge_scope",
    "The number of all-reduce ops that the graph optimizer may merge.", {.default_text = "1"});
inline const TextFlag kServerProtocol(kTensorFlowTuningGroup, "server_protocol",
                                      "The transport between TensorFlow servers.", {.default_text = "grpc"});
inline const NameFlag kHorovodDevice(
    kTensorFlowTuningGroup, "horovod_device",
    "The device for Horovod's all-reduce. cnnbench only prints it in the header.",
    {.choices = "cpu,gpu", .traits = kJoinsReplicas});
inline const TextFlag kTfprofFile(kTensorFlowTuningGroup, "tfprof_file", "A file for tfprof's profile.");
inline const TextFlag kDebugger(kTensorFlowTuningGroup, "debugger",
                                "Start tfdbg: cli, or TensorBoard's HOST:PORT.");

inline constexpr FlagGroup kGpuTuningGroup{
    .position = 220,
    .title = "TensorFlow's use of GPUs",
    .no_effect_because = "tunes TensorFlow's copies between GPUs, or TensorRT, which no engine uses"};

inline const NameFlag kNetworkTopology(kGpuTuningGroup, "network_topology",
                                       "How the GPUs are linked, for --hierarchical_copy.",
                                       {.default_text = "dgx1", .choices = "dgx1,gcp_v100"});
inline const IntegerFlag kTrtMaxWorkspaceSizeBytes(kGpuTuningGroup, "trt_max_workspace_size_bytes",
                                                   "The workspace that TensorRT may take.",
                                                   {.default_text = "4294967296"});

inline constexpr FlagGroup kInputTuningGroup{
    .position = 230,
    .title = "TensorFlow's input pipeline",
    .no_effect_because = "tunes TensorFlow's input pipeline, and cnnbench has its own"};

inline const BooleanFlag kUseDatasets(kInputTuningGroup, "use_datasets",
                                      "Read through tf.data, not RecordInput.", {.default_text = "true"});
inline const BooleanFlag kDatasetsUsePrefetch(kInputTuningGroup, "datasets_use_prefetch",
                                              "Let tf.data prefetch batches to the GPUs.",
                                              {.default_text = "true"});
inline const IntegerFlag kDatasetsPrefetchBufferSize(kInputTuningGroup, "datasets_prefetch_buffer_size",
                                                     "Batches to prefetch.", {.default_text = "1"});
inline const BooleanFlag kDatasetsSloppyParallelInterleave(
    kInputTuningGroup, "datasets_sloppy_parallel_interleave",
    "Take records in whatever order the shards deliver them.");
inline const IntegerFlag kDatasetsParallelInterleavePrefetch(kInputTuningGroup,
                                                             "datasets_parallel_interleave_prefetch",
                                                             "Shards to open early.");
inline const IntegerFlag kMultiDeviceIteratorMaxBufferSize(kInputTuningGroup,
                                                           "multi_device_iterator_max_buffer_size",
                                                           "Batches buffered for each device.",
                                                           {.default_text = "1"});
inline const BooleanFlag kFuseDecodeAndCrop(kInputTuningGroup, "fuse_decode_and_crop",
                                            "Decode no more of a JPEG than its crop.",
                                            {.default_text = "true"});
inline const BooleanFlag kUsePython32Barrier(
    kInputTuningGroup, "use_python32_barrier",
    "Use Python's own Barrier class in the thread that stages input.");

inline constexpr FlagGroup kLoggingGroup{
    .position = 250,
    .title = "absl's logging",
    .no_effect_because = "sets up absl's logging, and cnnbench writes all its messages to standard error"};

inline const IntegerFlag kVerbosity(kLoggingGroup, "verbosity", "How much to log. Also -v.",
                                    {.default_text = "-1", .minimum = -kLargestCount});
inline const TextFlag kLogDir(kLoggingGroup, "log_dir", "The folder for log files.");
inline const BooleanFlag kLogtostderr(kLoggingGroup, "logtostderr", "Log to standard error instead.");
inline const BooleanFlag kAlsologtostderr(kLoggingGroup, "alsologtostderr", "Log to standard error as well.");
inline const TextFlag kStderrthreshold(kLoggingGroup, "stderrthreshold",
                                       "The severity from which messages reach standard error.",
                                       {.default_text = "fatal"});

inline constexpr FlagGroup kRenamedGroup{
    .position = 260, .title = "Earlier names", .traits = kNotRecorded | kEarlierName};

inline const RealFlag kLearningRate(kRenamedGroup, "learning_rate", "Now --init_learning_rate.",
                                    {.successor = &kInitLearningRate});
inline const BooleanFlag kUseNccl(kRenamedGroup, "use_nccl",
                                  "Now --all_reduce_spec=nccl, with --variable_update=replicated.",
                                  {.default_text = "true", .successor = &kAllReduceSpec});
inline const BooleanFlag kNccl(kRenamedGroup, "nccl", "The same as --use_nccl.",
                               {.successor = &kAllReduceSpec});
inline const BooleanFlag kUseDataSets(kRenamedGroup, "use_data_sets", "Now --use_datasets.",
                                      {.successor = &kUseDatasets});
inline const BooleanFlag kCacheData(kRenamedGroup, "cache_data", "Now --datasets_repeat_cached_sample.",
                                    {.successor = &kDatasetsRepeatCachedSample});
inline const TextFlag kPretrainDir(
    kRenamedGroup, "pretrain_dir",
    "A checkpoint, or a folder of them, to start from if --train_dir has none. Nothing is written to it.",
    {.path = PathUse::kFolder, .traits = kChiefsFile | kHoldsCheckpoints, .successor = &kTrainDir});
inline const IntegerFlag kGpuPendingCap(kRenamedGroup, "gpu_pending_cap", "Now --gpu_kt_max_pending.",
                                        {.default_text = "0", .successor = &kGpuKtMaxPending});
inline const BooleanFlag kUseSyntheticGpuImages(kRenamedGroup, "use_synthetic_gpu_images",
                                                "The same as leaving out --data_dir.",
                                                {.successor = &kDataDir});

inline constexpr FlagGroup kRetiredGroup{
    .position = 270,
    .title = "Retired flags",
    .no_effect_because = "is no longer a flag of tf_cnn_benchmarks either"};

inline const BooleanFlag kFlushStdout(kRetiredGroup, "flush_stdout",
                                      "Flushed standard output after each line, which cnnbench always does.");
inline const TextFlag kResultStorage(kRetiredGroup, "result_storage",
                                     "Named a place to store the result. Use --json.");
inline const BooleanFlag kEnableLayoutOptimizer(kRetiredGroup, "enable_layout_optimizer",
                                                "Let Grappler change layouts.");
inline const IntegerFlag kDatasetsPrefetchThreadpoolSize(kRetiredGroup, "datasets_prefetch_threadpool_size",
                                                         "Threads that fetched batches ahead.",
                                                         {.default_text = "1"});
inline const BooleanFlag kUseMultiDeviceIterator(kRetiredGroup, "use_multi_device_iterator",
                                                 "Chose how batches reached the devices.",
                                                 {.default_text = "true"});

// Replaces each flag of earlier releases of tf_cnn_benchmarks with its successor, and returns a note for
// each. Throws a UsageError if the successor is given too, with another value.
std::vector<std::string> translate_legacy_flags(FlagValues& flags);

}  // namespace cnnbench::flags

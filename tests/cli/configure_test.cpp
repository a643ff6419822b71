#include "flags/configure.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "base/resources.h"
#include "cli/command_line.h"
#include "cli/flag_parser.h"
#include "report/run_log.h"

namespace cnnbench::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct ConfiguredRun {
  run::RunConfig config;
  std::vector<std::string> notes;
};

ConfiguredRun configured(const std::string& line) {
  ConfiguredRun run;
  run.config = flags::configure(parse_flags(words_of(line)),
                                [&](const std::string& note) { run.notes.push_back(note); });
  return run;
}

ConfiguredRun on_cpu(const std::string& line) { return configured("--device=cpu " + line); }

void expect_refusals(const std::string& common, std::span<const Expectation> cases) {
  for (const Expectation& expectation : cases) {
    const std::string line = common + " " + std::string(expectation.line);
    EXPECT_THAT(refusal_of([&] { configured(line); }), HasSubstr(expectation.text)) << line;
  }
}

constexpr const char* kCluster = "--dry_run --job_name=worker --worker_hosts=a:1,b:1 --ps_hosts=c:1";

std::vector<int64_t> evaluation_steps(const std::string& flag) {
  const run::RunConfig config =
      on_cpu("--data_name=cifar10 --batch_size=3000 --eval_during_training_" + flag).config;
  std::vector<int64_t> steps;
  for (int64_t step = 1; step <= 50; ++step) {
    if (config.evaluation.is_due(step)) {
      steps.push_back(step);
    }
  }
  return steps;
}

TEST(Configure, SchedulesEvaluations) {
  EXPECT_THAT(evaluation_steps("every_n_steps=20"), ElementsAre(20, 40));
  EXPECT_THAT(evaluation_steps("every_n_epochs=1"), ElementsAre(17, 34, 50));
  EXPECT_THAT(evaluation_steps("every_n_epochs=0.9"), ElementsAre(15, 30, 45));
  EXPECT_THAT(evaluation_steps("every_n_epochs=1e-300"), testing::SizeIs(50));
  EXPECT_THAT(evaluation_steps("at_specified_steps=9,2,2,0"), ElementsAre(2, 9));
  EXPECT_THAT(evaluation_steps("at_specified_epochs=0,0.5,3"), ElementsAre(9, 50));
  EXPECT_EQ(on_cpu("--eval_during_training_every_n_epochs=0").config.setup.mode, measure::Mode::kTraining);
}

TEST(Configure, ChoosesTheLengthOfAnEvaluation) {
  const auto length = [](const std::string& line) {
    const run::EvaluationLength found =
        on_cpu("--dry_run --data_name=cifar10 --batch_size=100 " + line).config.evaluation.length;
    return std::vector{found.steps, found.passes};
  };
  const std::string alone = "--eval --train_dir=t --data_dir=d ";
  EXPECT_THAT(length("--eval --train_dir=t"), ElementsAre(100, 0));
  EXPECT_THAT(length(alone), ElementsAre(0, 1));
  EXPECT_THAT(length(alone + "--num_batches=7"), ElementsAre(7, 0));
  EXPECT_THAT(length(alone + "--num_batches=7 --num_eval_epochs=2"), ElementsAre(0, 2));
  EXPECT_THAT(length(alone + "--num_epochs=0.5 --eval_batch_size=1000"), ElementsAre(5, 0));
  const std::string during = "--eval_during_training_every_n_steps=5 --data_dir=d ";
  EXPECT_THAT(length(during + "--num_epochs=90"), ElementsAre(0, 1));
  EXPECT_THAT(length(during + "--num_batches=7"), ElementsAre(7, 1));
  EXPECT_THAT(length(during + "--num_epochs=90 --num_eval_batches=3"), ElementsAre(3, 0));
  EXPECT_THAT(length(during + "--num_eval_epochs=0.5 --gradient_accumulation_steps=5"), ElementsAre(50, 0));
}

TEST(Configure, DefaultsAreTheOriginals) {
  const auto [config, notes] = on_cpu("");
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_EQ(config.model.name, "trivial");
  EXPECT_EQ(config.step.batch_size, 32);
  EXPECT_EQ(config.step.classes, 1001);
  EXPECT_EQ(config.step.data_format, graph::DataFormat::kNchw);
  EXPECT_EQ(config.step.optimizer.kind, graph::OptimizerKind::kSgd);
  EXPECT_EQ(config.step.optimizer.weight_decay, 4e-5F);
  EXPECT_FALSE(config.step.optimizer.clip);
  EXPECT_EQ(config.setup.warmup_steps, 10);
  EXPECT_EQ(config.setup.timed_steps, 100);
  EXPECT_EQ(config.setup.seed, 1234);
  EXPECT_EQ(config.threads, usable_cpus());
  EXPECT_EQ(config.rate(0), 0.005);
}

TEST(Configure, FlagsReachTheirConfigs) {
  const auto [config, notes] = on_cpu(
      "--optimizer=momentum --momentum=0.5 --gradient_clip=2 --loss_type_to_report=base_loss "
      "--data_format=NHWC "
      "--data_dir=d --datasets_num_private_threads=3 --datasets_parallel_interleave_cycle_length=4 "
      "--num_intra_threads=1 --autotune_threshold=3 --display_perf_ewma=0.25 --num_epochs=0.001 "
      "--disable_passes=" +
      std::string(engines::kCpuEngine.passes.front()));
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_EQ(config.step.optimizer.kind, graph::OptimizerKind::kMomentum);
  EXPECT_EQ(config.step.optimizer.momentum, 0.5);
  EXPECT_EQ(config.step.optimizer.clip, 2);
  EXPECT_FALSE(config.step.loss_includes_decay);
  EXPECT_EQ(config.step.data_format, graph::DataFormat::kNhwc);
  EXPECT_EQ(config.input.path, "d");
  EXPECT_EQ(config.input.threads, 3);
  EXPECT_EQ(config.input.cycle_length, 4);
  EXPECT_EQ(config.threads, 1);
  EXPECT_EQ(config.setup.warmup_steps, 45);
  EXPECT_EQ(config.setup.timed_steps, 41);  // 1281 examples
  EXPECT_EQ(config.display.smoothing, 0.25);
  EXPECT_THAT(config.engine.disabled_passes, ElementsAre(std::string(engines::kCpuEngine.passes.front())));
}

TEST(Configure, RateFlagsCountEpochsInGlobalBatches) {
  const std::string common = "--data_name=cifar10 --batch_size=4000 ";  // 12.5 steps an epoch
  const graph::RateSchedule pieces =
      on_cpu(common + "--piecewise_learning_rate_schedule=1;1;2;3;4").config.rate;
  EXPECT_THAT((std::vector{pieces(11), pieces(12), pieces(36), pieces(37)}), ElementsAre(1, 2, 2, 4));

  const graph::RateSchedule stairs =
      on_cpu(common +
             "--init_learning_rate=8 --num_epochs_per_decay=1 --minimum_learning_rate=3 "
             "--learning_rate_decay_factor=0.5 --num_learning_rate_warmup_epochs=0.35")
          .config.rate;
  EXPECT_THAT((std::vector{stairs(0), stairs(1), stairs(4), stairs(11), stairs(12), stairs(24)}),
              ElementsAre(0, 2, 8, 8, 4, 3));

  EXPECT_DOUBLE_EQ(on_cpu("--model=resnet50 --batch_size=512 --resnet_base_lr=0.05").config.rate(20000), 0.1);
}

TEST(Configure, LegacyFlagsBecomeTheirSuccessors) {
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->is(flags::kEarlierName)) {
      const auto [config, notes] = on_cpu("--dry_run --" + std::string(flag->name) + "=1");
      EXPECT_THAT(notes.at(0), HasSubstr(flag->name));
    }
  }
  EXPECT_EQ(on_cpu("--learning_rate 0.25").config.rate(0), 0.25);
  EXPECT_EQ(on_cpu("--nccl True --variable_update=replicated").config.setup.all_reduce, "nccl");
  EXPECT_EQ(on_cpu("--data_dir=d --use_synthetic_gpu_images").config.input.kind,
            input::InputKind::kSynthetic);
}

TEST(Configure, FlagsWithoutEffectGetOneNoteEach) {
  for (const std::string flag :
       {"--xla", "--kmp_blocktime", "--flush_stdout", "--distortions", "--momentum", "--fp16_vars",
        "--local_parameter_device=cpu", "--variable_update=replicated", "--variable_update=independent",
        "--variable_update=horovod", "--num_learning_rate_warmup_epochs", "--resnet_base_lr"}) {
    const std::string line = flag.find('=') == std::string::npos ? flag + "=1" : flag;
    EXPECT_THAT(on_cpu(line + " " + line).notes, ElementsAre(HasSubstr(flag)));
  }
  EXPECT_THAT(on_cpu("--kmp_blocktime=0").notes, ElementsAre(HasSubstr("--kmp_blocktime has no effect")));
  EXPECT_THAT(on_cpu("--forward_only --optimizer=adam").notes, ElementsAre(HasSubstr("only in training")));
}

TEST(Configure, TensorFlowsFlagsActOnItsEngine) {
  const auto [config, notes] = configured(
      "--dry_run --engine=tensorflow --xla --num_inter_threads=3 --rewriter_config=a:b --allow_growth "
      "--gpu_memory_frac_for_testing=0.5 --forward_only --freeze_when_forward_only --graph_file=g "
      "--libtensorflow=own --gpu_thread_mode=gpu_shared --num_gpus=2");
  EXPECT_THAT(notes, IsEmpty());
  const engines::TensorFlowOptions& options = config.engine.tensorflow;
  EXPECT_EQ(config.engine.record, &engines::kTensorFlowEngine);
  EXPECT_EQ(config.engine.library, "own");
  EXPECT_EQ(config.engine.graph_file, "g");
  EXPECT_TRUE(options.xla && options.freezes && options.gpu.allow_growth);
  EXPECT_EQ(options.inter_op_threads, 3);
  EXPECT_EQ(options.rewriter_config, "a:b");
  EXPECT_EQ(options.gpu.memory_fraction, 0.5);
  EXPECT_EQ(config.engine.layout, graph::DataFormat::kNchw);
  EXPECT_THAT(options.environment, testing::Contains(testing::Pair("TF_GPU_THREAD_COUNT", "4")));

  EXPECT_THAT(on_cpu("--dry_run --engine=tensorflow").notes, ElementsAre(HasSubstr("NCHW only with --mkl")));
  EXPECT_THAT(on_cpu("--dry_run --engine=tensorflow --mkl --allow_growth").notes,
              ElementsAre(HasSubstr("only with --engine=tensorflow on a GPU")));
  constexpr Expectation kCases[] = {
      {kCluster, "mpirun -np 2 cnnbench --engine=tensorflow --variable_update=horovod"},
      {"--libtensorflow=", "names no file"},
      {"--num_inter_threads=99999", "at most 4096"}};
  expect_refusals("--dry_run --engine=tensorflow", kCases);
}

TEST(Configure, ClippingToZeroGetsANote) {
  EXPECT_THAT(on_cpu("--gradient_clip=0").notes, ElementsAre(HasSubstr("nothing is learnt")));
  EXPECT_THAT(on_cpu("--gradient_clip=1e-60").notes, ElementsAre(HasSubstr("nothing is learnt")));
  EXPECT_THAT(on_cpu("--gradient_clip=0 --forward_only").notes, ElementsAre(HasSubstr("only in training")));
}

TEST(Configure, DefaultsOfMissingFeaturesPassQuietly) {
  EXPECT_THAT(on_cpu("--data_dir=d --nodistortions --job_name= --eval=false --precision=fp32 --num_gpus=1 "
                     "--resize_method=bilinear --use_fp16=False --ps_hosts= --num_batches=0")
                  .notes,
              IsEmpty());
}

TEST(Configure, EveryFlagCanBeGivenAlone) {
  for (const flags::Flag* flag : flags::all_flags()) {
    const std::string value = flag->type == flags::FlagType::kChoice ? flag->choice_list().back() : "1";
    const std::string refusal =
        refusal_of([&] { on_cpu("--dry_run --" + std::string(flag->name) + "=" + value); });
    EXPECT_THAT(refusal, testing::AnyOf("accepted", HasSubstr(flag->name), HasSubstr("flag file")));
  }
}

TEST(Configure, RefusesWhatThisVersionLacks) {
  constexpr Expectation kCases[] = {
      {"--precision=fp16", "has no such arithmetic. Give --precision="},
      {"--precision=bf16 --engine=reference", "the reference engine has no such arithmetic"},
  };
  expect_refusals("--device=cpu", kCases);
}

TEST(Configure, NeverTakesAnotherDataSetForImageNet) {
  constexpr Expectation kCases[] = {{"--data_name=coco", "for coco"},
                                    {"--data_dir=/data/coco --model=ssd300", "lacks that model"},
                                    {"--data_name=librispeech --model=deepspeech2", "lacks that model"}};
  expect_refusals("--dry_run", kCases);
}

TEST(Configure, RefusesContradictions) {
  constexpr Expectation kCases[] = {
      {"--model=resnet5O", "Did you mean resnet50?"},
      {"--model=resnet50 --data_name=cifar10", "is for --data_name=imagenet, not cifar10"},
      {"--disable_passes=nothing", "has no pass 'nothing'"},
      {"--eval --forward_only", "--eval cannot be combined with --forward_only"},
      {"--eval", "--eval needs --train_dir or --load_weights"},
      {"--num_batches=1 --num_epochs=1", "cannot be combined"},
      {"--save_model_secs=1 --save_model_steps=1", "cannot be combined"},
      {"--nodry_run --device=cpu --train_dir=gs://bucket/run", "is a URL"},
      {"--json=out --save_batch=./out", "name the same file"},
      {"--load_weights=w --json=w", "name the same file"},
      {"--load_weights=w --save_weights=w --json=/dev/null --save_batch=/dev/null", "accepted"},
      {"--learning_rate=1 --init_learning_rate=2", "contradicts"},
      {"--num_epochs_per_decay=1 --init_learning_rate=1", "Add --learning_rate_decay_factor"},
      {"--minimum_learning_rate=1", "Add --init_learning_rate"},
      {"--num_epochs_per_decay=1e-9 --init_learning_rate=1 --learning_rate_decay_factor=1",
       "less than one step"},
      {"--piecewise_learning_rate_schedule=1 --init_learning_rate=0", "Leave out --init_learning_rate=0"},
      {"--piecewise_learning_rate_schedule=1;2", "even number of fields"},
      {"--piecewise_learning_rate_schedule=nan", "'nan' is no learning rate"},
      {"--piecewise_learning_rate_schedule=1;0.5;2", "'0.5' cannot be the next epoch"},
      {"--piecewise_learning_rate_schedule=1;9;2;8;3", "'8' cannot be the next epoch"},
      {"--use_fp16 --precision=fp32", "cannot be combined"},
      {"--use_fp16 --fp16_loss_scale=1e-45", "at least 1e-15"},
      {"--use_fp16 --fp16_loss_scale=1e-300", "at least 1e-15"},
      {"--use_fp16 --fp16_loss_scale=1e-15", "accepted"},
      {"--use_fp16 --fp16_loss_scale=0", "accepted"},
      {"--use_fp16 --fp16_vars --gradient_repacking=2", "cannot be combined"},
      {"--use_fp16 --fp16_enable_auto_loss_scale --variable_update=horovod", "needs --variable_update"},
      {"--fp16_enable_auto_loss_scale --variable_update=horovod", "accepted"},
      {"--eval_during_training_every_n_steps=1 --eval_during_training_at_specified_steps=1", "cannot be"},
      {"--eval_during_training_at_specified_steps=0 --forward_only", "cannot be combined"},
      {"--stop_at_top_1_accuracy=0.5", "needs one of the --eval_during_training_*"},
      {"--forward_only --freeze_when_forward_only --train_dir=d", "cannot be combined"},
      {"--trt_mode=int8", "lacks TensorRT"},
      {"--gpu_thread_mode=global --per_gpu_thread_count=1", "cannot be combined"},
      {"--debugger=x", "cli or HOST:PORT"},
      {"--ml_perf_compliance_logging", "needs --model=resnet50_v1.5"},
      {"--num_gpus=0", "give --device=cpu"},
      {"--hierarchical_copy", "needs --num_gpus of 2"},
      {"--staged_vars --variable_update=replicated", "needs --variable_update=parameter_server"},
      {"--staged_vars --data_dir=d", "needs --nodatasets_use_prefetch"},
      {"--variable_update=horovod --num_gpus=2", "cannot be combined"},
      {"--variable_update=distributed_replicated", "needs --job_name"},
      {"--variable_update=distributed_all_reduce", "needs --all_reduce_spec"},
      {"--variable_update=collective_all_reduce --all_reduce_spec=collective", "two or more replicas"},
      {"--variable_update=replicated --all_reduce_spec=pscpu:32k:xring#2", "a single algorithm"},
      {"--all_reduce_spec=ring", "Did you mean xring?"},
      {"--all_reduce_spec=xring#0", "number of shards"},
      {"--all_reduce_spec=pscpu:32k", "between two algorithms"},
      {"--job_name=worker", "needs --worker_hosts"},
  };
  expect_refusals("--dry_run", kCases);

  constexpr Expectation kClusterCases[] = {
      {"--variable_update=replicated", "cannot be combined with --job_name=worker"},
      {"--variable_update=distributed_replicated --nocross_replica_sync", "cannot be combined"},
      {"--variable_update=distributed_all_reduce --all_reduce_spec=xring", "needs --controller_host"},
      {"--all_reduce_spec=nccl", "a second method"},
      {"--task_index=2", "more entries in --worker_hosts"},
      {"--ps_hosts=", "needs --ps_hosts"},
      {"--ps_hosts=c", "HOST:PORT in place of 'c'"},
      {"--job_name=controller", "needs --variable_update=distributed_all_reduce"},
  };
  expect_refusals(kCluster, kClusterCases);
}

TEST(Configure, NeverLetsTheCpuPassForAGpu) {
  const auto [config, notes] = configured("");
  EXPECT_THAT(config.setup.devices, ElementsAre("/cpu:0"));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("running on the CPU")));
  constexpr Expectation kCases[] = {{"--device=gpu", "Give --device=cpu"},
                                    {"--num_gpus=1", "Give --device=cpu"},
                                    {"--dry_run --engine=reference --device=gpu", "Give --device=cpu"}};
  expect_refusals("", kCases);
}

TEST(DryRun, ShowsTheHeaderOfTheIntendedMachine) {
  constexpr Expectation kCases[] = {
      {"--num_gpus=2", "Batch size:  64 global\n             32 per device\n"},
      {"--num_gpus=2", "Devices:     ['/gpu:0', '/gpu:1']\n"},
      {"--num_gpus=2 --device=cpu", "Devices:     ['/cpu:0', '/cpu:1']\n"},
      {"--data_dir=/data/flowers", "Dataset:     imagenet\n"},
      {"--data_dir=/data/cifar10", "Dataset:     cifar10\n"},
      {"--num_gpus=8 --batch_size=256 --num_epochs=90", "Num batches: 56302\nNum epochs:  90.00\n"},
      {"--batch_group_size=4", "per device\n             4 batches per prepocessing group\nNum"},
      {"--use_fp16", "Data format: NCHW\nPrecision:   fp16\n"},
      {"--rewriter_config=x", "NCHW\nRewriterConfig: x\nOptimizer:"},
      {"--variable_update=replicated", "Variables:   replicated\nAllReduce:   None\n=========="},
      {"--staged_vars", "Staged vars: True\n=========="},
      {"--variable_update=horovod --horovod_device=gpu", "Horovod on:  gpu\n=========="},
      {"--variable_update=horovod", "Devices:     ['horovod/gpu:0']\n"},
      {"--eval_during_training_every_n_epochs=1", "Mode:        training + evaluation\n"},
      {"--eval --load_weights=w --eval_batch_size=5 --num_eval_batches=7",
       "evaluation\nSingleSess:  False\nBatch size:  5 global\n             5 per device\nNum batches: 7\n"},
      {"--eval --train_dir=t --data_dir=d", "Num batches: 1563\nNum epochs:  1.00\n"},
  };
  for (const auto& [line, text] : kCases) {
    EXPECT_THAT(report::format_header(configured("--dry_run " + std::string(line)).config.setup),
                HasSubstr(text));
  }
}

TEST(DryRun, CountsTheWorkersOfACluster) {
  const auto [config, notes] = configured(std::string(kCluster) + " --task_index=1 --nocross_replica_sync");
  EXPECT_EQ(config.setup.global_batch_size, 64);
  EXPECT_THAT(config.setup.devices, ElementsAre("/job:worker/replica:0/task:1/gpu:0"));
  EXPECT_THAT(report::format_header(config.setup), HasSubstr("parameter_server\nSync:        False\n"));
  EXPECT_THAT(notes, IsEmpty());

  const measure::RunSetup one_session =
      configured(std::string(kCluster) +
                 " --variable_update=distributed_all_reduce --all_reduce_spec=xring "
                 "--controller_host=d:1")
          .config.setup;
  EXPECT_TRUE(one_session.single_session);
  EXPECT_THAT(one_session.devices,
              ElementsAre("job:worker/replica:0/task0/gpu:0", "job:worker/replica:0/task1/gpu:0"));
}

}  // namespace
}  // namespace cnnbench::cli

#include <algorithm>

#include "base/text.h"
#include "suite/suite.h"

namespace cnnbench::suite {
namespace {

struct BenchmarkClass {
  std::string_view name;
  std::string_view flags;
  std::string_view fp16_flags;
  std::string methods;  // without "benchmark_", between spaces. A flag belongs to the method before it.
};

// What a word of a method's name asks for.
constexpr std::pair<std::string_view, std::string_view> kMethodWords[] = {
    {"fp16", "--use_fp16"},
    {"xla", "--xla"},
    {"xlacompile", "--xla_compile"},
    {"fake", "--data_dir={fake_data} --data_name=imagenet"},
    {"fakedistort", "--data_dir={fake_data} --data_name=imagenet --distortions"},
    {"real", "--data_dir={root_data_dir}/imagenet"},
    {"4gpu", "--num_gpus=4"},
    {"8gpu", "--num_gpus=8"},
    {"gpureplicated", "--variable_update=replicated --all_reduce_spec=nccl --gradient_repacking=2"},
    {"max", "--num_warmup_batches=0 --num_batches=10"}};

std::vector<BenchmarkClass> benchmark_classes() {
  constexpr std::string_view kResnetFp16 =
      "--batch_size=256 --loss_type_to_report=base_loss --compute_lr_on_cpu --single_l2_loss_op";
  const std::string cpu_inference = "synth_forward_batch1 synth_forward_batch16";
  const std::string inference =
      "synth_forward_batch128 fp16_synth_forward_batch128 fp16_synth_forward_batch16 "
      "xla_synth_forward_batch128 fp16_xla_synth_forward_batch128 fp16_xla_synth_forward_batch16";
  const std::string one_gpu = "synth_1gpu_gpuparams fp16_synth_1gpu_gpuparams fp16_xla_synth_1gpu_gpuparams ";
  const std::string xla_inputs = "xla_synth_1gpu_gpuparams xla_fake_1gpu_gpuparams xla_real_1gpu_gpuparams ";
  const std::string searches = "synth_1gpu_max_batch_size xla_synth_1gpu_max_batch_size ";
  return {
      {"Resnet50BenchmarksInferenceCpu",
       "--model=resnet50 --forward_only --device=cpu --data_format=NHWC --num_warmup_batches=5 "
       "--num_batches=50",
       "", cpu_inference},
      {"FrozenResnet50BenchmarksInferenceCpu",
       "--model=resnet50 --forward_only --device=cpu --data_format=NHWC --num_warmup_batches=5 "
       "--num_batches=50 --freeze_when_forward_only",
       "", cpu_inference},
      {"Resnet50BenchmarksInference", "--model=resnet50 --forward_only", "", inference},
      {"FrozenResnet50BenchmarksInference", "--model=resnet50 --forward_only --freeze_when_forward_only", "",
       inference},
      {"Resnet50Benchmarks", "--model=resnet50 --batch_size=128 --optimizer=momentum", kResnetFp16,
       one_gpu + xla_inputs + searches +
           "fake_1gpu_gpuparams synth_4gpu_gpureplicated synth_8gpu_gpureplicated fake_8gpu_gpureplicated "
           "fp16_synth_1gpu_gpuparams_batch128 fp16_fake_1gpu_gpuparams fp16_synth_4gpu_gpureplicated "
           "fp16_synth_8gpu_gpureplicated fp16_fake_8gpu_gpureplicated fp16_fakedistort_8gpu_gpureplicated "
           "ng_xla_batch64_synth_1gpu_gpuparams fp16_xla_batch64_synth_1gpu_gpuparams "
           "fp16_xla_batch128_synth_1gpu_gpuparams xla_fakedistort_1gpu_gpuparams"},
      {"Resnet50v15Benchmarks", "--model=resnet50_v1.5 --optimizer=momentum", kResnetFp16,
       "fp16_synth_1gpu_gpuparams fp16_batch128_synth_1gpu_gpuparams fp16_fake_1gpu_gpuparams "
       "fp16_xla_synth_1gpu_gpuparams fp16_xla_batch128_synth_1gpu_gpuparams "
       "fp16_xla_compile_synth_1gpu_gpuparams fp16_xla_compile_fake_1gpu_gpuparams "
       "fp16_xla_compile_batch128_synth_1gpu_gpuparams --num_batches=200 "
       "fp16_batch256_synth_8gpu_gpuparams "
       "fp16_xla_batch256_synth_8gpu_gpuparams --num_batches=200 "
       "fp16_synth_8gpu_gpureplicated --num_batches=200 "
       "fp16_fake_8gpu_gpureplicated --num_batches=200 "
       "fp16_xla_synth_8gpu_gpureplicated --num_batches=200 "
       "fp16_xla_compile_synth_8gpu_gpureplicated --num_batches=200 "
       "fp16_xla_compile_fake_8gpu_gpureplicated --num_batches=200"},
      {"Vgg16Benchmarks", "--model=vgg16 --batch_size=128", "",
       one_gpu + xla_inputs + "synth_8gpu_gpureplicated --nocompact_gradient_transfer"},
      {"AlexnetBenchmarks", "--model=alexnet --batch_size=512", "",
       one_gpu + "xla_synth_1gpuparams xla_fake_1gpuparams xla_real_1gpuparams "
                 "synth_8gpu_gpureplicated --nocompact_gradient_transfer "
                 "fake_8gpu_gpureplicated --nocompact_gradient_transfer"},
      {"InceptionV3Benchmarks", "--model=inception3 --batch_size=64", "", one_gpu + xla_inputs + searches},
      {"TrivialBenchmarks", "--model=trivial --num_gpus=8 --variable_update=independent", "",
       "fake_64batch --batch_size=64 fake_128batch --batch_size=128 fake_256batch --batch_size=256 "
       "fakedistort_128batch --batch_size=128"}};
}

std::vector<std::string> words_between_spaces(std::string_view text) {
  std::vector<std::string> words = split(text, ' ');
  std::erase(words, "");
  return words;
}

void add_flags(std::string_view flags, SuiteCase& one) {
  for (Setting& setting : settings_from_words(words_between_spaces(flags), one.place)) {
    one.set(std::move(setting));
  }
}

SuiteCase benchmark_method(const BenchmarkClass& owner, std::string method) {
  SuiteCase one{.name = formatted("leading_indicators_test.{}.benchmark_{}", owner.name, method),
                .trials = 1,
                .finds_largest_batch = method.ends_with("max_batch_size")};
  // With --num_gpus, a machine without a GPU fails, and does not pass as a slow one.
  add_flags("--num_gpus=1", one);
  add_flags(owner.flags, one);
  add_flags(method.starts_with("fp16") ? owner.fp16_flags : "", one);
  if (const size_t place = method.find("_compile"); place != std::string::npos) {
    method.erase(place, 1);
  }
  for (const std::string& word : split(method, '_')) {
    for (const auto& [known, flags] : kMethodWords) {
      add_flags(word == known ? flags : "", one);
    }
    if (word.starts_with("batch") && word != "batch") {
      add_flags("--batch_size=" + word.substr(5), one);
    }
  }
  return one;
}

// The benchmarks of PerfZero's leading_indicators_test whose models we have.
Suite perfzero_suite() {
  Suite suite{.name = "perfzero"};
  for (const BenchmarkClass& owner : benchmark_classes()) {
    for (const std::string& word : words_between_spaces(owner.methods)) {
      if (word.starts_with("--")) {
        add_flags(word, suite.cases.back());
      } else {
        suite.cases.push_back(benchmark_method(owner, word));
      }
    }
  }
  return suite;
}

// Both run for set times, which suit a laptop and a GPU alike. The rate is low because a fast machine repeats
// its one synthetic batch for thousands of steps, and must not diverge.

constexpr std::string_view kQuickSuite = R"(
run_seconds = 3
num_warmup_batches = 2
time_limit = "10 min"

[case.resnet50]
model = "resnet50_v1.5"
batch_size = 8
init_learning_rate = 1e-5

[case.resnet50_latency]
model = "resnet50_v1.5"
batch_size = 1
forward_only = true

[case.mobilenet]
model = "mobilenet"
batch_size = 16
init_learning_rate = 1e-5

[case.cifar_resnet20]
data_name = "cifar10"
model = "resnet20"
batch_size = 128
init_learning_rate = 1e-5
)";

constexpr std::string_view kStandardSuite = R"(
run_seconds = 20
num_warmup_batches = 3
model = ["resnet50", "resnet50_v1.5", "resnet152", "inception3", "vgg16", "alexnet", "googlenet", "mobilenet"]

[case.training]
init_learning_rate = 1e-5

[case.inference]
forward_only = true
)";

constexpr std::string_view kModernSuite = R"(
run_seconds = 20
num_warmup_batches = 3
model = ["resnet50_torchvision", "resnext50_32x4d", "efficientnet_b0", "mobilenet_v3_large", "convnext_tiny",
         "vit_b_16", "unet"]

[case.training]
init_learning_rate = 1e-5

[case.inference]
forward_only = true
)";

constexpr BuiltInSuite kBuiltInSuites[] = {
    {"quick", "Four short cases, to see whether a machine is well",
     [] { return parse_suite(split(kQuickSuite, '\n'), "quick"); }},
    {"standard", "Training and inference of eight models, at their usual batch sizes",
     [] { return parse_suite(split(kStandardSuite, '\n'), "standard"); }},
    {"modern", "Training and inference of seven newer models, from ResNeXt to ViT and U-Net",
     [] { return parse_suite(split(kModernSuite, '\n'), "modern"); }},
    {"perfzero", "PerfZero's predefined benchmarks, most of which need 1 to 8 GPUs", perfzero_suite}};

}  // namespace

std::span<const BuiltInSuite> built_in_suites() { return kBuiltInSuites; }

}  // namespace cnnbench::suite

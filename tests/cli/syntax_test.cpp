#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/random.h"
#include "cli/command_line.h"
#include "cli/flag_parser.h"
#include "cli/help.h"
#include "engines/registry.h"
#include "flags/configure.h"
#include "support/temporary_folder.h"

namespace cnnbench::cli {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// How the line is understood, or why it is not.
std::string reading_of(const std::string& line) {
  try {
    return join(parse_flags(words_of(line)).values.arguments(), " ");
  } catch (const flags::FlagSyntaxError& error) {
    return std::string("refused: ") + error.what();
  }
}

TEST(Syntax, ReadsEveryForm) {
  constexpr Expectation kCases[] = {
      {"--model=a", "--model=a"},
      {"--model a", "--model=a"},
      {"-model=a=b", "--model=a=b"},
      {"-label --other --title=--strict", "--label=--other --title=--strict"},
      {"--model=a --strict --model=b --", "--strict --model=b"},
      {"--train_dir=None --label=", "--train_dir=None --label="},
      {"--strict --nodropout -noxla", "--strict --nodropout --noxla"},
      {"--strict=T --xla=0 --mkl=FALSE --eval=1", "--strict --noxla --nomkl --eval"},
      {"--distortions False --xla True --mkl", "--nodistortions --xla --mkl"},
      {"--batch_size=010 --num_batches=0x1F --display_every=0o17",
       "--batch_size=10 --num_batches=31 --display_every=15"},
      {"--batch_size -1 --num_batches=+1_000", "--batch_size=-1 --num_batches=1000"},
      {"--momentum=.5 --weight_decay=1E-2 --gradient_clip=inf",
       "--momentum=0.5 --weight_decay=0.01 --gradient_clip=inf"},
      {"--device=CPU --data_format=nhwc --job_name=", "--device=cpu --data_format=NHWC --job_name="},
      {"--gpu_indices=0,1 --gpu_indices=2,0x3", "--gpu_indices=2,3"},
      {"-v 1 -h", "--verbosity=1 --help"},
      {"--a --undefok=a,b --nob --a=1 --strict --undefok c --c", "--strict"},
  };
  for (const auto& [line, reading] : kCases) {
    EXPECT_EQ(reading_of(std::string(line)), reading);
  }
}

TEST(Syntax, ExplainsEveryMistake) {
  constexpr Expectation kCases[] = {
      {"--num_gus 8", "Unknown command line flag 'num_gus'. Did you mean --num_gpus?"},
      {"--eval-dir=x", "Did you mean --eval_dir?"},
      {"--batch=1", "Did you mean --batch_size?"},
      {"--no-distortions", "Did you mean --nodistortions?"},
      {"--nobatch_size", "Did you mean --batch_size?"},
      {"--enable_dmo=False", "'enable_dmo'. --help"},
      {"--data_format=NWHC", "Did you mean NHWC? Choose from NHWC, NCHW."},
      {"--variable_update=parameter", "Did you mean parameter_server?"},
      {"--optimizer=", "no such value"},
      {"device=cpu", "'device=cpu' is neither a flag nor a flag's value. Did you mean --device?"},
      {"\u2014model=a", "Did you mean --model? Write --name=value, with two plain hyphens"},
      {"modles", "Did you mean the command models?"},
      {"--strict layers", "put it first"},
      {"resnet50", "Did you mean --model=resnet50?"},
      {"-- --strict", "'--strict' is neither"},
      {"-", "'-' is neither"},
      {"--nostrict True", "'True' is neither"},
      {"--undefok=a --a 1", "'1' is neither"},
      {"--strict=yes", "--strict=yes: give true or false"},
      {"--nostrict=true", "takes no value"},
      {"--model", "--model needs a value"},
      {"--label --strict", "--label needs a value"},
      {"--benchmark_methods=a.B.c", "PerfZero's. Give its methods to 'cnnbench suite perfzero' as --filter"},
      {"--benchmark_num_trials 3", "Give --trials"},
      {"--execution_label=x", "Give --label"},
      {"--num_gpus= 1", "--num_gpus=: give a whole number"},
      {"--num_batches=1e3", "whole number"},
      {"--num_batches=3.0", "whole number"},
      {"--num_batches=1__0", "whole number"},
      {"--batch_size=+-1", "whole number"},
      {"--tf_random_seed=99999999999999999999", "whole number"},
      {"--weight_decay=None", "--weight_decay=None: give a number"},
      {"--init_learning_rate=nan", "give a number"},
      {"--init_learning_rate=inf", "give at most"},
      {"--num_batches=-1", "give at least 0"},
      {"--display_every=0", "give at least 1"},
      {"--batch_size=2147483648", "give at most 2147483647"},
      {"--num_intra_threads=100000", "give at most 4096"},
      {"--gpu_indices=0,x", "--gpu_indices=x: give a whole number"},
  };
  for (const auto& [line, message] : kCases) {
    EXPECT_THAT(reading_of(std::string(line)), HasSubstr(message));
  }
}

// Whatever the words, the parser refuses them or yields arguments that mean the same when read again.
TEST(Syntax, RandomWordsAreRefusedOrRoundTrip) {
  const std::vector<std::string> values = {"",     "0",     "1",   "-1", "True", "f",   "0x",
                                           "0x10", "1_0",   "_",   ".5", "1e-9", "nan", "cpu",
                                           "NHWC", "1, 2,", "a=b", "--", "\xFF", "="};
  std::vector<const flags::Flag*> flags(flags::all_flags().begin(), flags::all_flags().end());
  std::erase(flags, &flags::kFlagfile);  // which would read whatever has such a name
  Random random(7);
  const auto any_of = [&](const auto& items) { return items[random.below(std::ssize(items))]; };
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<std::string> words;
    for (int64_t count = 1 + random.below(3); count > 0; --count) {
      const std::string name(any_of(flags)->name);
      const std::vector<std::string> forms = {"--" + name, "--no" + name, "-" + name + "=" + any_of(values),
                                              "--" + name + "=" + any_of(values), any_of(values)};
      words.push_back(any_of(forms));
    }
    std::vector<std::string> first;
    if (refusal_of([&] { first = parse_flags(words).values.arguments(); }) == "accepted") {
      ++accepted;
      ASSERT_EQ(parse_flags(first).values.arguments(), first) << join(words, " ");
    }
  }
  EXPECT_GT(accepted, 100);
}

class FlagFile : public testing::Test {
 protected:
  std::string flag_for(const std::string& name) const {
    return "--flagfile=" + (folder_.path() / name).string();
  }
  std::string with_file(const std::string& name, const std::string& contents) const {
    folder_.write(name, contents);
    return flag_for(name);
  }

  TemporaryFolder folder_;
};

TEST_F(FlagFile, IsSplicedInWhereItStands) {
  const std::string inner = with_file("inner", "--batch_size\n8\n--model=b");
  const std::string outer =
      with_file("outer", "# comment\n\n  --model=a  \n// comment\n" + inner + "\n--xla\n");
  EXPECT_EQ(reading_of("--batch_size=1 " + outer + " False --strict"),
            "--batch_size=8 --model=b --noxla --strict");
  EXPECT_EQ(reading_of(inner + " " + inner), "--batch_size=8 --model=b");
}

TEST_F(FlagFile, ReadsPastedCommandsAsAShellWould) {
  for (const char* contents : {
           "--label=a --batch_size=8 --noxla",
           "--label a -batch_size 8\t--xla false",
           "--label=a\u00A0--batch_size=8\u00A0--noxla\u00A0",
           "--label=\"a\"\n--batch_size='8'\n--noxla",
           "--label= a  # it's nightly; --strict\n--batch_size=8 // per device\n--noxla #off",
           "./cnnbench --label=a \\\n  --batch_size=8\\\n  --noxla",
           "python3 -u tf_cnn_benchmarks.py \\\r\n  --label \\\r\n  a --batch_size 8 \\ \r\n  --noxla",
           "cnnbench\n--label\na --batch_size=8\n--noxla",
       }) {
    EXPECT_EQ(reading_of(with_file("flags", contents)), "--label=a --batch_size=8 --noxla") << contents;
  }
}

TEST_F(FlagFile, KeepsValuesThatHoldSpaces) {
  for (const std::string line :
       {"--label=Bob's run #3 - a > b", "--data_dir=/my images/2024 - all",
        "--launcher=srun -N {n} --gres=gpu:1", "--rewriter_config=optimizers: \"constfold\"",
        "--piecewise_learning_rate_schedule=0.1; 30; 0.01"}) {
    EXPECT_EQ(reading_of(with_file("flags", line)), line);
  }
  EXPECT_EQ(reading_of(with_file("flags", "--label='with --xla # twice' # why")),
            "--label=with --xla # twice");
  EXPECT_EQ(reading_of(with_file("flags", "--label\ncnnbench\n--title\nmy run")),
            "--label=cnnbench --title=my run");
}

TEST_F(FlagFile, NoTextFlagSwallowsTheRestOfItsLine) {
  for (const flags::Flag* flag : flags::all_flags()) {
    if (flag->type == flags::FlagType::kText && flag != &flags::kFlagfile) {
      const std::string line = "--" + std::string(flag->name) + "=x --batch_size=8";
      EXPECT_EQ(parse_flags(words_of(with_file("flags", line))).values[flags::kBatchSize], 8) << line;
    }
  }
  constexpr Expectation kRefused[] = {{"--label=a --batch_sise=8", "Did you mean --batch_size?"},
                                      {"--label=a \u2013batch_size=8", "two plain hyphens"},
                                      {"--json=r.json 2>&1 | tee log", "no shell reads"},
                                      {"--xla \\\n--label=a > log", "no shell reads"},
                                      {"--train_dir=$HOME/run", "a variable"},
                                      {"--label=\"a", "not closed"},
                                      {"mpirun -np 2 cnnbench --xla", "'mpirun' is neither"}};
  for (const auto& [contents, message] : kRefused) {
    EXPECT_THAT(reading_of(with_file("flags", std::string(contents))), HasSubstr(message));
  }
}

TEST_F(FlagFile, RandomTextIsRefusedOrRoundTrips) {
  const std::vector<std::string> pieces = {"--label", "--xla", "-",  "=",    " ",        " ",
                                           "\n",      "\\",    "\"", "'",    "#",        "//",
                                           "a",       "\t",    "~",  "\xC2", "cnnbench", "--json="};
  Random random(11);
  int accepted = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string contents = "--title=";
    for (int64_t count = random.below(8); count > 0; --count) {
      contents += pieces[random.below(std::ssize(pieces))];
    }
    std::vector<std::string> first;
    if (refusal_of([&] { first = parse_flags(words_of(with_file("flags", contents))).values.arguments(); }) ==
        "accepted") {
      ++accepted;
      ASSERT_EQ(parse_flags(first).values.arguments(), first) << contents;
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST_F(FlagFile, GetsANoteIfEmpty) {
  EXPECT_THAT(parse_flags(words_of(with_file("a", "# --xla\n"))).notes.at(0), HasSubstr("holds no flags"));
}

TEST_F(FlagFile, MayComeFromAnyEditor) {
  using std::string_literals::operator""s;
  for (const std::string& contents :
       {"\xEF\xBB\xBF-xla\r\n-v=1\r\n"s, "-xla\r-v=1"s, "\xFF\xFE-\0x\0l\0a\0\r\0\n\0-\0v\0=\0\x31\0"s,
        "\xFE\xFF\0-\0x\0l\0a\0\n\0-\0v\0=\0\x31"s}) {
    EXPECT_EQ(reading_of(with_file("flags", contents)), "--xla --verbosity=1");
  }
}

TEST_F(FlagFile, ErrorsGiveTheFileAndLine) {
  EXPECT_THAT(reading_of(with_file("a", "#\r\n\r\n--batch_size=x")), HasSubstr("/a:3: --batch_size=x"));
  EXPECT_THAT(reading_of(with_file("a", "--modle=x")), HasSubstr("/a:1: Unknown command line flag 'modle'"));
  EXPECT_THAT(reading_of(with_file("a", "\n--train_dir=")), HasSubstr("/a:2: --train_dir= names no file"));
  EXPECT_THAT(reading_of(with_file("a", "\n" + flag_for("gone"))),
              ContainsRegex("/a:2: .*/gone': No such file"));
  with_file("b", "--xla\n" + flag_for("./a"));
  EXPECT_THAT(reading_of(with_file("a", flag_for("b"))), ContainsRegex("/b:2: .*includes itself"));
}

TEST_F(FlagFile, RefusesWhatIsNoFileOfFlags) {
  EXPECT_THAT(reading_of(flag_for("")), HasSubstr("Is a directory"));
  EXPECT_THAT(reading_of(with_file("a", std::string(2 << 20, 'x'))), HasSubstr("larger than"));
  EXPECT_THAT(reading_of(with_file("a", std::string(3, '\0'))), HasSubstr("not UTF-8 text"));
  std::string doubling = with_file("0", "");
  for (int level = 1; level < 40; ++level) {
    doubling = with_file(std::to_string(level), doubling + "\n" + doubling);
  }
  EXPECT_THAT(reading_of(doubling), HasSubstr("Include fewer"));
}

TEST(Help, NamesEveryFlagAndDescribesTheIdleOnesOnlyInFull) {
  const std::string brief = help_text(/*full=*/false);
  const std::string full = help_text(/*full=*/true);
  const std::string xml = help_xml();
  for (const flags::Flag* flag : flags::all_flags()) {
    EXPECT_THAT(brief, HasSubstr(flag->name));
    EXPECT_THAT(xml, HasSubstr("<name>" + std::string(flag->name) + "</name>"));
  }
  EXPECT_THAT(brief, HasSubstr("Values: trivial"));
  EXPECT_THAT(brief, Not(HasSubstr(flags::kUseTfLayers.help)));
  EXPECT_THAT(full, HasSubstr(flags::kUseTfLayers.help));
}

TEST(Help, ListsThePassesOfEachEngineOnce) {
  const std::vector<std::string> listed = flags::kDisablePasses.known_values();
  for (const engines::EngineRecord* kind : {&engines::kCpuEngine, &engines::kCudaEngine}) {
    for (const std::string_view pass : kind->passes) {
      EXPECT_THAT(listed, testing::Contains(pass).Times(1));
    }
  }
}

TEST(Help, ReferenceInTheDocsIsCurrent) {
  const std::string page = read_file_if_present(CNNBENCH_FLAGS_PAGE).value();
  const std::string marker = "<!-- The rest of this page is generated from the flag table. -->\n\n";
  ASSERT_THAT(page, HasSubstr(marker));
  const std::string current = page.substr(0, page.find(marker)) + marker + help_markdown() + "\n";
  if (std::getenv("CNNBENCH_UPDATE_DOCS") != nullptr) {
    write_file(CNNBENCH_FLAGS_PAGE, current);
  }
  EXPECT_TRUE(read_file_if_present(CNNBENCH_FLAGS_PAGE) == current)
      << "docs/flags.md is stale. Run this test with CNNBENCH_UPDATE_DOCS=1 to rewrite it.";
}

}  // namespace
}  // namespace cnnbench::cli

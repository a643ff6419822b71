#include "results/stored/console_log.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "results/stored/log_lines.h"

namespace cnnbench::results {
namespace {

constexpr int64_t kMostProcessesInALog = 100'000;

template <typename Visit>
void for_each_log_line(std::string_view text, Visit visit) {
  const bool squeezed = has_squeezed_header(text);
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    visit(text.substr(0, end), read_log_line(text.substr(0, end), /*whole=*/end < text.size(), squeezed));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

bool is_past_header(const LoggedRun& run) {
  return !run.steps.empty() || !run.totals.empty() || run.training_ended || !std::isnan(run.top_1);
}

bool awaits_total(const LoggedRun& run) {
  return !run.training_ended && std::ssize(run.totals) < run.processes();
}

// Sorts the lines of a log into runs. Lines of several processes may alternate, with or without a prefix that
// says who speaks.
class RunSplitter {
 public:
  explicit RunSplitter(const LogWriters& writers) : writers_(writers), streams_(writers.count()) {}

  void add(std::string_view text, const LogLine& line) {
    ++line_number_;
    const std::optional<size_t> writer =
        line.is_anchor() && !line.quoted ? writers_.of_anchor(line.prefix) : writers_.of_other_line(text);
    Stream& stream = streams_[writer.value_or(last_writer_)];
    if (line.kind == LogLine::Kind::kNoise || line.quoted) {
      (writer ? stream.finder : common_finder_).add_line(text, writers_.most_fields());
    } else if (line.is_anchor()) {
      last_writer_ = *writer;
      collect_commands(stream);
      add_anchor(line, stream);
    } else {
      add_message(line, stream);
    }
    if (const double time = unix_seconds_of_line(text, line); !std::isnan(time)) {
      add_time(time, stream);
    }
  }

  RunRecords records() const {
    RunRecords all;
    for (const LoggedRun& run : runs_) {
      const bool began = !run.totals.empty() || !run.steps.empty() ||
                         (run.header.contains("per device") && run.processes() > 0);
      // A step line that lost its prefix where two processes collided.
      const bool stray =
          writers_.count() > 1 && run.header.empty() && run.totals.empty() && run.steps.size() == 1;
      if (began && !stray) {
        std::ranges::move(interpret_logged_run(run), std::back_inserter(all));
      }
    }
    return all;
  }

 private:
  struct Launch {
    std::shared_ptr<const EchoedCommands> commands;
    int64_t number = 0;
  };

  // The lines of one writer.
  struct Stream {
    LoggedRun* run = nullptr;
    std::vector<LoggedRun*> unfinished;  // just before that run. Their processes died, or are still to print.
    std::set<std::string_view> titles;   // that this run has printed, and not merely inherited
    bool has_own_time = false;
    CommandFinder finder;
    Launch launch;            // the last that had this writer's prefix
    int64_t used_launch = 0;  // each is for one run of each writer
    std::string gpu;          // the GPU and the time were printed before the next header
    double time = kNoFigure;
  };

  void collect_commands(Stream& stream) {
    for (const auto& [finder, launch] :
         {std::pair(&common_finder_, &common_launch_), {&stream.finder, &stream.launch}}) {
      finder->add_output();
      if (std::shared_ptr<const EchoedCommands> commands = finder->take()) {
        *launch = {std::move(commands), ++launches_};
      }
    }
  }

  const Launch& latest_launch(const Stream& stream) const {
    return stream.launch.number > common_launch_.number ? stream.launch : common_launch_;
  }

  // A message that mentions flags, in the midst of a run, is no command.
  bool has_new_command(const Stream& stream) const {
    const Launch& launch = latest_launch(stream);
    return launch.number > stream.used_launch &&
           (launch.commands->back()->program == EchoedCommand::Program::kOriginal || stream.run == nullptr ||
            !awaits_total(*stream.run));
  }

  void count_process() {
    if (++processes_ > kMostProcessesInALog) {
      throw RunError(
          formatted("it holds the output of more than {} processes. Split it.", kMostProcessesInALog));
    }
  }

  LoggedRun& start_run(Stream& stream) {
    const Launch& launch = latest_launch(stream);
    const bool is_new = launch.number > stream.used_launch;
    if (stream.run == nullptr || !awaits_total(*stream.run)) {
      stream.unfinished.clear();
    } else {
      stream.unfinished.push_back(stream.run);
    }
    const auto writer = static_cast<size_t>(&stream - streams_.data());
    LoggedRun& run = runs_.emplace_back(
        LoggedRun{.host = writers_.host(writer),
                  .gpu = std::exchange(stream.gpu, ""),
                  .unix_seconds = std::exchange(stream.time, kNoFigure),
                  .share = {.writer = writers_.count() > 1 ? static_cast<int64_t>(writer) : -1,
                            .launch = is_new ? launch.number : 0,
                            .first_line = line_number_}});
    if (is_new || (launch.commands != nullptr && launch.commands->back()->repeats)) {
      run.commands = launch.commands;
    } else {
      common_launch_ = {};  // nor is it for a writer who appears only later
    }
    stream.used_launch = launches_;
    stream.run = &run;
    stream.titles.clear();
    stream.has_own_time = false;
    return run;
  }

  // For the next run of the same process, or of one whose header began alike.
  void start_like_last_run(Stream& stream) {
    const LoggedRun& last = *stream.run;
    LoggedRun& run = start_run(stream);
    run.header = last.header;
    run.devices = last.devices;
    run.commands = run.commands == nullptr ? last.commands : run.commands;
    run.headers = 1;
  }

  void add_anchor(const LogLine& line, Stream& stream) {
    if (line.kind == LogLine::Kind::kHeader) {
      add_header(line, stream);
    } else if (line.kind == LogLine::Kind::kStep) {
      add_step(line, stream);
    } else {
      add_total(line.numbers[0], stream);
    }
    if (stream.run != nullptr) {
      stream.run->share.last_line = line_number_;
    }
  }

  void add_header(const LogLine& line, Stream& stream) {
    const std::string title(line.name);
    const bool opens = title == "TensorFlow" || title == "cnnbench" || title == "Model";
    if (stream.run == nullptr || is_past_header(*stream.run) || (opens && has_new_command(stream))) {
      if (!opens && title != "Batch size") {
        return;
      }
      start_run(stream);
    } else if (stream.titles.contains(line.name) && title != "Devices" &&
               stream.run->header[title] != line.text) {
      // The run before died after its header. The lines that agreed with it so far were this run's too.
      LoggedRun& last = *stream.run;
      if (opens) {
        start_run(stream).header = title == "Model" ? versions_in(last.header) : Facts();
      } else {
        start_like_last_run(stream);
        last.headers = std::max<int64_t>(1, last.headers - 1);
      }
    }
    LoggedRun& run = *stream.run;
    if (title == "Model") {
      count_process();
      ++run.headers;
    } else if (title == "Batch size") {
      run.headers = std::max<int64_t>(1, run.headers);
      require_plain_line_ends(line.text, run);
    }
    stream.titles.insert(line.name);
    run.set_header(line.name, line.text);
  }

  static Facts versions_in(Facts header) {
    std::erase_if(header,
                  [](const auto& line) { return line.first != "TensorFlow" && line.first != "cnnbench"; });
    return header;
  }

  // Text after a value would become part of it.
  static void require_plain_line_ends(std::string_view batch, const LoggedRun& run) {
    const size_t word = batch.find("global");
    const std::string_view ending = word == std::string_view::npos ? "" : trim(batch.substr(word + 6));
    const auto model = run.header.find("Model");
    if (!ending.empty() && model != run.header.end() &&
        model->second.find(ending.front()) != std::string::npos &&
        std::isalnum(static_cast<unsigned char>(ending.front())) == 0) {
      throw RunError(
          formatted("it is a log with more text after each line ('{}'), as in a table or a web page. Save "
                    "the plain log.",
                    ending.substr(0, 20)));
    }
  }

  // This run has more lines than its processes can have printed, so the processes of the run before it were
  // still alive. Joins the two runs, and returns whether there was such a run.
  static bool revive_unfinished(Stream& stream) {
    if (stream.unfinished.empty()) {
      return false;
    }
    LoggedRun& run = *stream.run;
    LoggedRun& earlier = *stream.unfinished.back();
    stream.unfinished.pop_back();
    run.headers = run.processes() + earlier.processes() + run.servers;
    const auto without_devices = [](Facts header) {
      header.erase("Devices");
      return header;
    };
    run.mixed |= without_devices(run.header) != without_devices(earlier.header);
    if (!run.mixed) {
      run.share.tasks.merge(earlier.share.tasks);
      run.saw_non_finite_loss |= earlier.saw_non_finite_loss;
      if (earlier.commands != nullptr && run.commands != nullptr &&
          run.commands->size() < kMostCommandsInARow) {
        EchoedCommands both = *earlier.commands;
        both.insert(both.end(), run.commands->begin(), run.commands->end());
        run.commands = std::make_shared<const EchoedCommands>(std::move(both));
      } else {
        run.commands = run.commands == nullptr ? earlier.commands : run.commands;
      }
    }
    earlier = {};
    return true;
  }

  bool step_starts_run(double number, Stream& stream) {
    if (stream.run == nullptr) {
      return true;
    }
    const LoggedRun& run = *stream.run;
    if (run.totals.empty() && (run.steps.empty() || number > run.steps.back()[0])) {
      stream.used_launch = launches_;  // what looked like a command was not, since the run goes on
      return false;
    }
    if (has_new_command(stream)) {
      return true;
    }
    if (!run.totals.empty()) {
      return !awaits_total(run) && !revive_unfinished(stream);
    }
    // Without a header, the processes are counted by the first step lines that come in a row.
    const bool is_surplus = number <= run.steps.front()[0] && run.first_steps >= run.processes();
    return is_surplus && (run.headers == 0 || !revive_unfinished(stream)) && run.steps.size() > 1;
  }

  void add_step(const LogLine& line, Stream& stream) {
    const double number = line.numbers[0];
    LoggedRun& run = step_starts_run(number, stream) ? start_run(stream) : *stream.run;
    run.saw_non_finite_loss |= !std::isfinite(line.numbers[2]);
    if (run.steps.empty() || number == run.steps.front()[0]) {
      if (++run.first_steps > run.headers) {
        count_process();
      }
    }
    if (run.steps.empty() || number > run.steps.back()[0]) {
      run.steps.push_back(line.numbers);
    }
  }

  // A paste often keeps the header and steps of one worker, and the totals of all.
  static bool is_another_workers(double total, const LoggedRun& run) {
    return !run.totals.empty() && std::abs(total / run.totals.front() - 1) < 0.01 &&
           std::ssize(run.totals) < run.workers();
  }

  void add_total(double total, Stream& stream) {
    const LoggedRun* run = stream.run;
    const bool goes_on = run != nullptr && !(is_past_header(*run) && has_new_command(stream));
    if (goes_on && (awaits_total(*run) || (run->totals.empty() && !run->training_ended))) {
      // The total that was due.
    } else if (goes_on && is_another_workers(total, *run)) {
      count_process();
    } else if ((run == nullptr || goes_on) && full_totals_.contains(total) &&
               (stream.unfinished.empty() || run->workers() == 1)) {
      return;  // a script repeats it, as with grep
    } else if (!goes_on || !revive_unfinished(stream)) {
      count_process();
      start_run(stream);
    }
    stream.run->totals.push_back(total);
    if (!stream.run->header.empty() || !stream.run->steps.empty()) {
      full_totals_.insert(total);
    }
  }

  void add_message(const LogLine& line, Stream& stream) {
    using enum LogLine::Kind;
    if (line.kind == kGpu) {
      std::string& gpu = stream.run != nullptr && !is_past_header(*stream.run) ? stream.run->gpu : stream.gpu;
      gpu = gpu.empty() ? line.text : gpu;
      return;
    }
    if (stream.run == nullptr) {
      return;
    }
    if (line.kind == kAccuracy && !awaits_total(*stream.run) && !stream.run->totals.empty() &&
        !std::isnan(stream.run->top_1)) {
      count_process();
      start_like_last_run(stream);  // the next pass of an evaluation that polls
    }
    LoggedRun& run = *stream.run;
    run.training_ended |= line.kind == kTrainingEnd && run.totals.empty() && !run.steps.empty();
    run.servers += line.kind == kServing ? 1 : 0;
    if (line.kind == kSummary && run.header.contains("cnnbench")) {
      run.set_header(line.name, line.text.substr(0, line.text.rfind(", ")));
    } else if (line.kind == kAccuracy) {
      run.top_1 = line.numbers[0];
      run.top_5 = line.numbers[1];
    } else if (line.kind == kWarning &&
               std::ranges::count(run.warnings, line.name, &measure::Warning::code) == 0) {
      run.warnings.push_back({.code = std::string(line.name), .message = std::string(line.text)});
    }
  }

  // A run has the first time among its own lines, or else the last one since the run before.
  void add_time(double time, Stream& stream) const {
    LoggedRun* run = stream.run;
    if (run == nullptr ||
        (!awaits_total(*run) && is_past_header(*run) && run->share.last_line < line_number_)) {
      stream.time = time;
    } else if (!std::exchange(stream.has_own_time, true)) {
      run->unix_seconds = time;
    }
  }

  const LogWriters& writers_;
  std::vector<Stream> streams_;
  std::deque<LoggedRun> runs_;  // streams point into it
  size_t last_writer_ = 0;
  int64_t line_number_ = 0;
  int64_t processes_ = 0;
  std::set<double> full_totals_;  // of runs that have more than a total
  // For commands without a writer's prefix, such as the one that started all ranks.
  CommandFinder common_finder_;
  Launch common_launch_;
  int64_t launches_ = 0;
};

}  // namespace

RunRecords read_console_log(std::string_view text) {
  const std::string plain = plain_log_text(text);
  std::vector<AnchorLine> anchors;
  bool quotes_speed = false;
  bool quotes_header = false;
  for_each_log_line(plain, [&](std::string_view, const LogLine& line) {
    if (line.quoted) {
      quotes_speed |= line.kind == LogLine::Kind::kStep || line.kind == LogLine::Kind::kTotal;
      quotes_header |= line.name == "Batch size" && line.text.find(" global") != std::string_view::npos;
    } else if (line.is_anchor()) {
      anchors.push_back({line.prefix, line.position()});
    }
  });
  RunRecords records;
  if (!anchors.empty() && !quotes_header) {
    const LogWriters writers(anchors);
    RunSplitter sorter(writers);
    for_each_log_line(plain, [&](std::string_view line, const LogLine& read) { sorter.add(line, read); });
    records = sorter.records();
  }
  // A script may quote a speed that it has just printed, which is no reason to refuse the log.
  if (quotes_header || (quotes_speed && records.empty())) {
    throw RunError(
        "it is a log wrapped in JSON or in quotes, as Docker, CloudWatch and notebooks store one. Save the "
        "plain "
        "text, for example with docker logs, or with jq -j .log.");
  }
  return records;
}

}  // namespace cnnbench::results

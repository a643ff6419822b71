#include "report/surroundings_json.h"

#include <type_traits>
#include <variant>

#include "report/json_values.h"
#include "report/shell_command.h"
#include "report/version.h"

namespace cnnbench {
namespace {

using Json = nlohmann::ordered_json;

Json texts_json(const NamedTexts& texts) {
  Json json = Json::object();
  for (const auto& [name, text] : texts) {
    json[name] = text;
  }
  return json;
}

Json flags_json(const Result& result) {
  Json json;
  for (const FlagSetting& flag : result.provenance.flags) {
    std::visit(
        [&entry = json[flag.name]]<typename T>(const T& value) {
          if constexpr (!std::is_same_v<T, std::monostate>) {
            entry = value;
          }
        },
        flag.value);
  }
  json["num_intra_threads"] = result.engine.threads;  // chosen only once the replicas have their CPUs
  return json;
}

Json machine_json(const Result& result) {
  const MachineFacts& machine = result.machine;
  Json json;
  json["cpu"] = result.cpu_name;
  json["hostname"] = known_or_null(machine.hostname);
  json["architecture"] = known_or_null(machine.architecture);
  json["sockets"] = known_or_null(machine.sockets);
  json["physical_cores"] = known_or_null(machine.physical_cores);
  json["logical_cpus"] = known_or_null(machine.logical_cpus);
  json["usable_cpus"] = known_or_null(machine.usable_cpus);
  json["numa_nodes"] = known_or_null(machine.numa_nodes);
  json["memory_bytes"] = known_or_null(machine.memory_bytes);
  json["cpu_quota"] = value_or_null(machine.cpu_quota);
  json["governor"] = known_or_null(machine.governor);
  json["huge_pages"] = known_or_null(machine.huge_pages);
  json["kernel"] = known_or_null(machine.kernel);
  json["os"] = known_or_null(machine.os);
  return json;
}

Json software_json() {
  const Revision revision = source_revision();
  Json json;
  json["revision"] = known_or_null(revision.commit);
  json["modified"] = value_or_null(revision.modified);
  json["compiler"] = compiler_version();
  json["libraries"] = texts_json(library_versions());
  return json;
}

Json process_json(const Result& result) {
  const std::optional<Usage>& usage = result.usage;
  Json json;
  json["max_rss_bytes"] = result.peak_memory_bytes;
  json["max_vms_bytes"] = result.peak_virtual_bytes;
  // Divided first, as most_cores is, or rounding could put the mean above the maximum.
  json["cpu_percent"] = usage ? Json(100 * (usage->own_seconds / usage->seconds)) : Json();
  json["max_cpu_percent"] = usage ? Json(100 * usage->most_cores) : Json();
  return json;
}

Json disturbances_json(const Usage& usage) {
  Json json;
  json["seconds"] = usage.seconds;
  json["cpus"] = usage.cpus;
  json["other_load"] = usage.others_seconds ? Json(usage.share_of_cpus(*usage.others_seconds)) : Json();
  json["lost_to_others"] = usage.lost_seconds ? Json(usage.share_of_wanted(*usage.lost_seconds)) : Json();
  json["stolen"] = usage.stolen_seconds ? Json(usage.share_of_cpus(*usage.stolen_seconds)) : Json();
  json["throttled_seconds"] = value_or_null(usage.throttled_seconds);
  json["thermal_throttle_events"] = value_or_null(usage.thermal_throttle_events);
  json["swapped_pages"] = value_or_null(usage.swapped_pages);
  json["major_faults"] = usage.major_faults;
  return json;
}

}  // namespace

void add_surroundings(const Result& result, Json& json) {
  const Provenance& provenance = result.provenance;
  std::vector<std::string> words = result.setup.arguments;
  words.insert(words.begin(), "cnnbench");
  json["config"]["flags"] = flags_json(result);
  json["label"] = known_or_null(provenance.label);
  json["command"] = shell_command(words);
  json["working_directory"] = known_or_null(provenance.working_directory);
  json["start_time"] = provenance.start_time;
  json["start_unix_seconds"] = provenance.start_unix_seconds;
  json["machine"] = machine_json(result);
  json["software"] = software_json();
  json["environment"] = texts_json(provenance.environment);
  json["process"] = process_json(result);
  json["disturbances"] = result.usage ? disturbances_json(*result.usage) : Json();
}

}  // namespace cnnbench

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "formats/input_file.h"
#include "formats/protobuf.h"
#include "formats/record.h"

namespace cnnbench {

// The encoded scalar, histogram or image of each tag, by step.
using Events = std::map<std::string, std::map<int64_t, std::string>>;

inline void add_event(std::string_view event, Events& events) {
  int64_t step = 0;
  for (formats::WireReader reader(event); const auto field = reader.next_field();) {
    if (field->number == 2) {
      step = static_cast<int64_t>(formats::WireReader(field->payload).read_varint());
    }
  }
  formats::WireReader summary(formats::WireReader(event).next_bytes_field(5).value_or(""));
  while (const auto value = summary.next_bytes_field(1)) {
    formats::WireReader fields(*value);
    const std::string tag(fields.next_bytes_field(1).value());
    events[tag][step] = fields.next_field().value().payload;
  }
}

// Of all event files in the folder.
inline Events read_events(const std::filesystem::path& folder) {
  Events events;
  for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().filename().string().starts_with("events.out.tfevents.")) {
      for (formats::TfRecordReader reader(file.path()); const auto record = reader.next();) {
        add_event(record->bytes, events);
      }
    }
  }
  return events;
}

inline std::map<int64_t, float> scalars_of(const Events& events, const std::string& tag) {
  std::map<int64_t, float> scalars;
  for (const auto& [step, bytes] : events.at(tag)) {
    scalars[step] = formats::load_little_endian<float>(bytes);
  }
  return scalars;
}

}  // namespace cnnbench

#include "formats/example.h"

#include "base/text.h"
#include "formats/input_file.h"
#include "formats/protobuf.h"

// An Example's field 1 holds map entries, each in a field 1 again. An entry has the name in field 1 and the
// feature in field 2. A feature has one list, whose field number tells its kind, and whose values are in
// field 1.

namespace cnnbench::formats {
namespace {

struct ListKind {
  int64_t field_number;
  WireType element;  // when not packed
  std::string_view noun;
};

constexpr ListKind kStrings = {.field_number = 1, .element = WireType::kBytes, .noun = "bytes"};
constexpr ListKind kFloats = {.field_number = 2, .element = WireType::kFixed32, .noun = "floats"};
constexpr ListKind kIntegers = {.field_number = 3, .element = WireType::kVarint, .noun = "integers"};

std::string_view last_bytes_field(std::string_view message, int64_t number) {
  std::string_view last;
  WireReader reader(message);
  while (const auto payload = reader.next_bytes_field(number)) {
    last = *payload;
  }
  return last;
}

// Empty if absent. As in any map, the last entry of a name wins.
std::string_view find_feature(std::string_view example, std::string_view name) {
  std::string_view feature;
  WireReader maps(example);
  while (const auto map = maps.next_bytes_field(1)) {
    WireReader entries(*map);
    while (const auto entry = entries.next_bytes_field(1)) {
      if (last_bytes_field(*entry, 1) == name) {
        feature = last_bytes_field(*entry, 2);
      }
    }
  }
  return feature;
}

// Calls visit(payload) for each element of the named list, or for each packed run of elements.
template <typename Visit>
void visit_list(std::string_view example, std::string_view name, const ListKind& kind, const Visit& visit) {
  const std::string_view feature = find_feature(example, name);
  for (const ListKind& other : {kStrings, kFloats, kIntegers}) {
    if (other.field_number != kind.field_number && WireReader(feature).next_bytes_field(other.field_number)) {
      throw FormatError(formatted("feature '{}' holds {}, not {}", name, other.noun, kind.noun));
    }
  }
  WireReader lists(feature);
  while (const auto list = lists.next_bytes_field(kind.field_number)) {
    WireReader elements(*list);
    while (const auto field = elements.next_field()) {
      if (field->number == 1 && (field->type == kind.element || field->type == WireType::kBytes)) {
        visit(field->payload);
      }
    }
  }
}

}  // namespace

std::vector<std::string_view> Example::strings(std::string_view name) const {
  std::vector<std::string_view> values;
  visit_list(bytes_, name, kStrings, [&](std::string_view payload) { values.push_back(payload); });
  return values;
}

std::vector<float> Example::floats(std::string_view name) const {
  std::vector<float> values;
  visit_list(bytes_, name, kFloats, [&](std::string_view payload) {
    for (WireReader run(payload); !run.at_end();) {
      values.push_back(run.read_float());
    }
  });
  return values;
}

std::vector<int64_t> Example::integers(std::string_view name) const {
  std::vector<int64_t> values;
  visit_list(bytes_, name, kIntegers, [&](std::string_view payload) {
    for (WireReader run(payload); !run.at_end();) {
      values.push_back(static_cast<int64_t>(run.read_varint()));
    }
  });
  return values;
}

void ExampleWriter::add_string(std::string_view name, std::string_view value) {
  add_feature(name, kStrings.field_number, WireWriter().add_bytes(1, value));
}

void ExampleWriter::add_integer(std::string_view name, int64_t value) {
  add_feature(name, kIntegers.field_number, WireWriter().add_integer(1, value));
}

void ExampleWriter::add_feature(std::string_view name, int kind, const WireWriter& list) {
  features_.add_message(1,
                        WireWriter().add_bytes(1, name).add_message(2, WireWriter().add_message(kind, list)));
}

}  // namespace cnnbench::formats

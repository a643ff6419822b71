#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "formats/json_nesting.h"

// A file is a 64-bit length, a JSON header of that length, and the tensors' bytes. The header maps each
// name to its "dtype", its "shape" and its two "data_offsets", which count from the end of the header.

namespace cnnbench::formats {
namespace {

using Json = nlohmann::json;

constexpr const char* kMetadataKey = "__metadata__";
constexpr int64_t kHeaderLengthBytes = 8;
// Room for about 100,000 tensors. Parsed JSON takes many times the memory of its text.
constexpr int64_t kMaxHeaderBytes = int64_t{16} << 20;

std::string dtype_of(ElementType element) {
  switch (element) {
    case ElementType::kInt32:
      return "I32";
    case ElementType::kUint8:
      return "U8";
    case ElementType::kBfloat16:
      return "BF16";
    case ElementType::kFloat16:
      return "F16";
    case ElementType::kFloat32:
      break;
  }
  return "F32";
}

std::string read_header_text(const InputFile& file) {
  if (file.size() < kHeaderLengthBytes) {
    throw FormatError(formatted("it has only {} bytes", file.size()));
  }
  uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::cmp_greater(length, file.size() - kHeaderLengthBytes)) {
    throw FormatError(formatted("it declares a header of {} bytes, but has {} in all", length, file.size()));
  }
  if (length > kMaxHeaderBytes) {
    throw FormatError(
        formatted("its header of {} bytes is over the limit of {}", length, format_bytes(kMaxHeaderBytes)));
  }
  return file.read_string(kHeaderLengthBytes, static_cast<int64_t>(length));
}

Json parse_header(const std::string& text) {
  require_shallow_json(text);
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) {
    throw FormatError("its header is not a JSON object");
  }
  return header;
}

std::vector<int64_t> list_of_sizes(const std::string& name, const Json& tensor, const char* key) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<int64_t>(value.get<uint64_t>());
  };
  const auto list = tensor.find(key);
  if (list == tensor.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    throw FormatError(formatted("tensor '{}' needs \"{}\", a list of whole numbers from 0", name, key));
  }
  return list->get<std::vector<int64_t>>();
}

}  // namespace

SafetensorsReader::SafetensorsReader(std::filesystem::path path) : file_(std::move(path)) {
  try {
    read_header();
  } catch (const FormatError& fault) {
    throw RunError(formatted("'{}' is damaged or is not a safetensors file: {}. Copy or save it again.",
                             file_.path().string(), fault.what()));
  }
}

void SafetensorsReader::read_header() {
  const std::string text = read_header_text(file_);
  const int64_t data_start = kHeaderLengthBytes + std::ssize(text);
  const int64_t data_bytes = file_.size() - data_start;
  const Json header = parse_header(text);
  for (const auto& [name, tensor] : header.items()) {
    if (name == kMetadataKey) {
      for (const auto& [key, value] : tensor.items()) {
        if (value.is_string()) {
          metadata_[key] = value.get<std::string>();
        }
      }
      continue;
    }
    const auto dtype = tensor.find("dtype");
    if (dtype == tensor.end() || !dtype->is_string()) {
      throw FormatError(formatted("tensor '{}' has no \"dtype\"", name));
    }
    const std::vector<int64_t> offsets = list_of_sizes(name, tensor, "data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) {
      throw FormatError(formatted("the \"data_offsets\" of tensor '{}' are not a start and an end", name));
    }
    if (offsets[1] > data_bytes) {
      throw FormatError(formatted("tensor '{}' ends at byte {} of the data, of which there are only {}", name,
                                  offsets[1], data_bytes));
    }
    entries_[name] = {.dtype = dtype->get<std::string>(),
                      .shape = Shape(list_of_sizes(name, tensor, "shape")),
                      .offset = data_start + offsets[0],
                      .bytes = offsets[1] - offsets[0]};
  }

  // The format leaves no gaps and shares no bytes, which is what exposes a wrong offset.
  std::vector<std::pair<int64_t, int64_t>> extents = {{file_.size(), 0}};
  for (const auto& [name, entry] : entries_) {
    extents.emplace_back(entry.offset, entry.bytes);
  }
  std::ranges::sort(extents);
  int64_t covered = data_start;
  for (const auto& [offset, bytes] : extents) {
    if (offset != covered) {
      throw FormatError(formatted("byte {} belongs to {}", std::min(offset, covered),
                                  offset < covered ? "two tensors" : "no tensor"));
    }
    covered += bytes;
  }
}

std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    names.push_back(name);
  }
  return names;
}

bool SafetensorsReader::contains(const std::string& name) const { return entries_.contains(name); }

std::optional<Shape> SafetensorsReader::shape(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? std::nullopt : std::optional(found->second.shape);
}

std::optional<std::string> SafetensorsReader::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? std::nullopt : std::optional(found->second);
}

HostTensor SafetensorsReader::read(const std::string& name, const TensorType& expected) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw RunError(formatted("'{}' has no tensor '{}'. Add it as {}, or use a file saved for this model.",
                             file_.path().string(), name, expected.to_string()));
  }
  const Entry& entry = found->second;
  const std::string subject = formatted("tensor '{}' in '{}'", name, file_.path().string());
  if (entry.dtype != dtype_of(expected.element)) {
    throw RunError(formatted("{} has dtype {}, but {} is needed. Convert it to {}.", subject, entry.dtype,
                             dtype_of(expected.element), expected.to_string()));
  }
  if (entry.shape != expected.shape) {
    throw RunError(formatted(
        "{} has shape {}, but {} is needed. Give the --model and --batch_size that the file was made for.",
        subject, entry.shape.to_string(), expected.shape.to_string()));
  }
  if (entry.bytes != expected.bytes()) {
    throw RunError(formatted("{} has {} bytes, but {} takes {}. Copy or save the file again.", subject,
                             entry.bytes, expected.to_string(), expected.bytes()));
  }
  HostTensor tensor(expected);
  file_.read(entry.offset, tensor.bytes());
  return tensor;
}

void write_safetensors(const std::filesystem::path& path, std::span<const TensorDeclaration> tensors,
                       const std::function<void(size_t index, std::span<std::byte> bytes)>& fill,
                       const SafetensorsMetadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) {
    header[kMetadataKey] = metadata;
  }
  int64_t offset = 0;
  for (const auto& [name, type] : tensors) {
    header[name] = {{"dtype", dtype_of(type.element)},
                    {"shape", type.shape.sizes()},
                    {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), kHeaderLengthBytes),
              ' ');  // aligns the data for readers that map it
  const uint64_t length = text.size();

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(text)));
  for (size_t index = 0; index < tensors.size(); ++index) {
    HostTensor tensor(tensors[index].type);
    fill(index, tensor.bytes());
    file.write(tensor.bytes());
  }
  file.commit();
}

}  // namespace cnnbench::formats

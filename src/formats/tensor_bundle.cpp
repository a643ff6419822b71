#include "formats/tensor_bundle.h"

#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table_builder.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "formats/protobuf.h"
#include "formats/record.h"

namespace cnnbench::formats {

// The file is data blocks, a block that lists where those are, and a footer that says where that one is.
// LevelDB writes it, but does not read it here: it allocates whatever size a block claims, and a key's length
// can overflow its bounds check.

namespace {

using leveldb::Status;

constexpr size_t kFooterBytes = 48;
constexpr std::string_view kMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
constexpr size_t kBlockBytes = 262144;  // as TensorFlow's

class TableParser {
 public:
  explicit TableParser(std::string_view file) : file_(file) {}

  SortedTable parse() {
    if (file_.size() < kFooterBytes || !file_.ends_with(kMagic)) {
      throw FormatError("it does not end as an index does, so it is cut short or is another kind of file");
    }
    WireReader footer(file_.substr(file_.size() - kFooterBytes));
    read_block(footer);  // for filters, of which TensorFlow has none
    SortedTable table;
    for (const auto& [last_key, place] : read_block(footer)) {
      WireReader handle(place);
      table.merge(read_block(handle));
    }
    return table;
  }

 private:
  // `handle` gives its offset and size. A byte for the kind of compression and a checksum follow it.
  std::string_view verified_block(WireReader& handle) {
    const uint64_t offset = handle.read_varint();
    const uint64_t size = handle.read_varint();
    if (offset > file_.size() || size > file_.size() || offset + size + 5 > file_.size()) {
      throw FormatError(formatted("it has no room for a block of {} bytes at byte {}", size, offset));
    }
    spend(size);
    if (masked_crc32c(file_.substr(offset, size + 1)) !=
        load_little_endian<uint32_t>(file_.substr(offset + size + 1))) {
      throw FormatError(formatted("its block at byte {} does not match its checksum", offset));
    }
    if (file_[offset + size] != 0) {
      throw FormatError(formatted("its block at byte {} is compressed", offset));
    }
    return file_.substr(offset, size);
  }

  SortedTable read_block(WireReader& handle) {
    // After the entries come 32-bit offsets for seeking, and their count.
    const std::string_view block = verified_block(handle);
    const uint64_t offsets =
        block.size() < 4 ? 0 : load_little_endian<uint32_t>(block.substr(block.size() - 4));
    if (4 * (offsets + 1) > block.size()) {
      throw FormatError("a block is shorter than its own list of offsets");
    }
    SortedTable entries;
    std::string key;
    for (WireReader reader(block.substr(0, block.size() - 4 * (offsets + 1))); !reader.at_end();) {
      const uint64_t repeated_bytes = reader.read_varint();
      const uint64_t new_bytes = reader.read_varint();
      const uint64_t value_bytes = reader.read_varint();
      if (repeated_bytes > key.size()) {
        throw FormatError("a key repeats more than the one before it has");
      }
      constexpr uint64_t kNodeBytes = 128;
      spend(repeated_bytes + kNodeBytes);
      key.resize(repeated_bytes);
      key += reader.take(new_bytes);
      entries.emplace(key, reader.take(value_bytes));
    }
    return entries;
  }

  // Keys repeat each other and blocks can be listed twice, so the file's size bounds neither memory nor time.
  void spend(uint64_t bytes) {
    spent_bytes_ += bytes;
    if (spent_bytes_ > kMaxTableBytes) {
      throw FormatError("its entries are over the limit of " + format_bytes(kMaxTableBytes));
    }
  }

  std::string_view file_;
  uint64_t spent_bytes_ = 0;
};

struct MemoryFile final : leveldb::WritableFile {
  Status Append(const leveldb::Slice& data) override {
    bytes.append(data.data(), data.size());
    return Status::OK();
  }
  Status Close() override { return Status::OK(); }
  Status Flush() override { return Status::OK(); }
  Status Sync() override { return Status::OK(); }

  std::string bytes;
};

}  // namespace

SortedTable parse_sorted_table(std::string_view bytes) { return TableParser(bytes).parse(); }

std::string serialize_sorted_table(const SortedTable& table) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  options.block_size = kBlockBytes;
  MemoryFile file;
  leveldb::TableBuilder builder(options, &file);
  for (const auto& [key, value] : table) {
    builder.Add(key, value);
  }
  builder.Finish();  // only the file can fail, and this one does not
  return std::move(file.bytes);
}

namespace {

namespace fs = std::filesystem;

// The field numbers of BundleHeaderProto, which has the empty key, and of BundleEntryProto.
enum HeaderField : uint8_t { kShardCount = 1, kEndianness = 2, kVersion = 3 };
enum EntryField : uint8_t { kType = 1, kShape, kShard, kOffset, kSize, kChecksum, kSlices };

constexpr int64_t kMaxShards = 512;
constexpr int64_t kMaxTextBytes = int64_t{16} << 20;
constexpr const char* kRemedy = "Copy the checkpoint again, or use an earlier one.";

fs::path shard_path(const fs::path& prefix, int64_t shard, int64_t shards) {
  return formatted("{}.data-{:05}-of-{:05}", prefix.string(), shard, shards);
}

uint32_t checksum_of(std::span<const std::byte> bytes) {
  return masked_crc32c({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

float widen_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1F;
  const int fraction = bits & 0x3FF;
  float size = std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 0x400 + fraction), exponent - 25);
  if (exponent == 0x1F) {
    size = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  }
  return bits >> 15 == 0 ? size : -size;
}

float widen_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

int64_t bytes_of(BundleType type) {
  switch (type) {
    case BundleType::kInt64:
      return 8;
    case BundleType::kUint8:
      return 1;
    case BundleType::kBfloat16:
    case BundleType::kFloat16:
      return 2;
    case BundleType::kFloat32:
    case BundleType::kInt32:
      break;
  }
  return 4;
}

std::string serialize_entry(const BundleTensor& tensor, int64_t offset, std::span<const std::byte> bytes) {
  WireWriter entry;
  entry.add_integer(kType, static_cast<int64_t>(tensor.type))
      .add_message(kShape, shape_message(tensor.shape));
  if (offset != 0) {
    entry.add_integer(kOffset, offset);
  }
  return entry.add_integer(kSize, std::ssize(bytes)).add_fixed32(kChecksum, checksum_of(bytes)).bytes();
}

// A V1 checkpoint is one table of LevelDB's, as the index of a bundle is.
bool is_v1_file(const fs::path& path) {
  constexpr std::string_view kTableEnd = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
  if (std::error_code ignored; path.extension() == ".index" || !fs::is_regular_file(path, ignored)) {
    return false;
  }
  const InputFile file(path);
  const int64_t count = std::ssize(kTableEnd);
  return file.size() >= count && file.read_string(file.size() - count, count) == kTableEnd;
}

}  // namespace

fs::path bundle_index_path(const fs::path& prefix) { return prefix.string() + ".index"; }

bool has_bundle_files(const fs::path& prefix) {
  const auto exists = [](const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
  };
  return exists(bundle_index_path(prefix)) || exists(shard_path(prefix, 0, 1)) || exists(prefix) ||
         exists(prefix.string() + ".meta");
}

void refuse_v1_checkpoint(const fs::path& path) {
  // TensorFlow lists a sharded one as a pattern, with question marks for the number of the shard.
  std::string first_shard = path.string();
  if (const size_t pattern = first_shard.rfind("-?????"); pattern != std::string::npos) {
    first_shard.replace(pattern, 6, "-00000");
  } else {
    first_shard += "-00000-of-00001";
  }
  if (is_v1_file(path) || is_v1_file(first_shard)) {
    throw RunError(
        formatted("'{}' is a checkpoint in TensorFlow's old single-file format, V1, which cnnbench does not "
                  "read. Restore it in TensorFlow and save it again, which writes the V2 format.",
                  path.string()));
  }
}

BundleReader::BundleReader(fs::path prefix) : prefix_(std::move(prefix)) {
  int64_t shards = 0;
  try {
    shards = read_index();
  } catch (const FormatError& error) {
    throw RunError(formatted("cannot read the checkpoint index '{}': {}. {}",
                             bundle_index_path(prefix_).string(), error.what(), kRemedy));
  }
  for (int64_t shard = 0; shard < shards; ++shard) {
    shards_.push_back(std::make_unique<InputFile>(shard_path(prefix_, shard, shards)));
  }
  for (const auto& [name, entry] : entries_) {
    const InputFile& file = *shards_[entry.shard];
    if (entry.bytes > file.size() - entry.offset) {
      throw RunError(
          formatted("'{}' is cut short: it has {} bytes, but tensor '{}' takes {} from byte {}. {}",
                    file.path().string(), file.size(), name, entry.bytes, entry.offset, kRemedy));
    }
  }
}

BundleReader::Entry BundleReader::parse_entry(std::string_view bytes) {
  Entry entry{.type = integer_field(bytes, kType),
              .shape = parse_shape_message(WireReader(bytes).next_bytes_field(kShape).value_or("")),
              .shard = integer_field(bytes, kShard),
              .offset = integer_field(bytes, kOffset),
              .bytes = integer_field(bytes, kSize),
              .partitioned = WireReader(bytes).next_bytes_field(kSlices).has_value()};
  for (WireReader reader(bytes); const auto field = reader.next_field();) {
    if (field->number == kChecksum && field->type == WireType::kFixed32) {
      entry.checksum = load_little_endian<uint32_t>(field->payload);
    }
  }
  return entry;
}

int64_t BundleReader::read_index() {
  const InputFile file(bundle_index_path(prefix_));
  if (file.size() > kMaxTableBytes) {
    throw FormatError(
        formatted("its {} bytes are over the limit of {}", file.size(), format_bytes(kMaxTableBytes)));
  }
  SortedTable table = parse_sorted_table(file.read_string(0, file.size()));

  const auto header = table.extract("");
  const int64_t shards = header ? integer_field(header.mapped(), kShardCount) : 0;
  if (shards < 1 || shards > kMaxShards) {
    throw FormatError(formatted("it declares {} data files, and 1 to {} can be read", shards, kMaxShards));
  }
  if (integer_field(header.mapped(), kEndianness) != 0) {
    throw FormatError("it was written on a big-endian machine");
  }
  for (const auto& [name, value] : table) {
    Entry entry = parse_entry(value);
    if (entry.shard < 0 || entry.shard >= shards || entry.offset < 0 || entry.bytes < 0) {
      throw FormatError(formatted("tensor '{}' lies outside the data files", name));
    }
    entries_.emplace(name, std::move(entry));
  }
  return shards;
}

std::vector<std::string> BundleReader::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    names.push_back(name);
  }
  return names;
}

const BundleReader::Entry& BundleReader::find(const std::string& name, const Shape& shape) const {
  constexpr const char* kOtherModel = "Give the --model and --data_name that it was trained with.";
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw RunError(
        formatted("the checkpoint '{}' has no tensor '{}'. {}", prefix_.string(), name, kOtherModel));
  }
  const Entry& entry = found->second;
  if (entry.shape != shape) {
    throw RunError(formatted("tensor '{}' in the checkpoint '{}' has shape {}, but {} is needed. {}", name,
                             prefix_.string(), entry.shape.to_string(), shape.to_string(), kOtherModel));
  }
  if (entry.partitioned) {
    throw RunError(
        formatted("tensor '{}' in the checkpoint '{}' is partitioned. Save it whole in TensorFlow.", name,
                  prefix_.string()));
  }
  return entry;
}

void BundleReader::read_bytes(const std::string& name, std::span<std::byte> bytes) const {
  const Entry& entry = entries_.at(name);
  if (entry.bytes != std::ssize(bytes)) {
    throw RunError(formatted("'{}' gives tensor '{}' {} bytes, but its shape takes {}. {}",
                             bundle_index_path(prefix_).string(), name, entry.bytes, bytes.size(), kRemedy));
  }
  const InputFile& file = *shards_[entry.shard];
  file.read(entry.offset, bytes);
  if (checksum_of(bytes) != entry.checksum) {
    throw RunError(formatted("'{}' is damaged: tensor '{}' at byte {} does not match its checksum. {}",
                             file.path().string(), name, entry.offset, kRemedy));
  }
}

void BundleReader::refuse_type(const std::string& name, std::string_view needed) const {
  throw RunError(
      formatted("tensor '{}' in the checkpoint '{}' has TensorFlow's data type {}. Convert it to {}.", name,
                prefix_.string(), entries_.at(name).type, needed));
}

HostTensor BundleReader::read_floats(const std::string& name, const Shape& shape) const {
  const Entry& entry = find(name, shape);
  HostTensor tensor({shape});
  if (entry.is(BundleType::kFloat32)) {
    read_bytes(name, tensor.bytes());
  } else if (entry.is(BundleType::kFloat16) || entry.is(BundleType::kBfloat16)) {
    std::vector<uint16_t> narrow(shape.elements());
    read_bytes(name, std::as_writable_bytes(std::span(narrow)));
    std::ranges::transform(narrow, tensor.values<float>().begin(),
                           entry.is(BundleType::kFloat16) ? widen_float16 : widen_bfloat16);
  } else {
    refuse_type(name, "float32");
  }
  return tensor;
}

int64_t BundleReader::read_integer(const std::string& name) const {
  const auto read_as = [&](auto number) {
    read_bytes(name, std::as_writable_bytes(std::span(&number, 1)));
    return int64_t{number};
  };
  const Entry& entry = find(name, {});
  if (!entry.is(BundleType::kInt64) && !entry.is(BundleType::kInt32)) {
    refuse_type(name, "int64");
  }
  return entry.is(BundleType::kInt64) ? read_as(int64_t{}) : read_as(int32_t{});
}

std::string BundleReader::read_text(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  if (!entry.is(BundleType::kUint8)) {
    refuse_type(name, "uint8");
  }
  if (entry.bytes > kMaxTextBytes) {
    throw RunError(formatted("tensor '{}' in the checkpoint '{}' is over the limit of {}. {}", name,
                             prefix_.string(), format_bytes(kMaxTextBytes), kRemedy));
  }
  std::string text(entry.bytes, '\0');
  read_bytes(name, std::as_writable_bytes(std::span(text)));
  return text;
}

void write_bundle(const fs::path& prefix, std::vector<BundleTensor> tensors) {
  std::ranges::sort(tensors, {}, &BundleTensor::name);  // so the files equal TensorFlow's, byte for byte
  SortedTable index;
  index[""] =
      WireWriter().add_integer(kShardCount, 1).add_message(kVersion, WireWriter().add_integer(1, 1)).bytes();

  AtomicFile data(shard_path(prefix, 0, 1));
  int64_t offset = 0;
  for (const BundleTensor& tensor : tensors) {
    std::vector<std::byte> bytes(tensor.shape.elements() * bytes_of(tensor.type));
    tensor.fill(bytes);
    data.write(bytes);
    index[tensor.name] = serialize_entry(tensor, offset, bytes);
    offset += std::ssize(bytes);
  }
  remove_bundle(prefix);  // an older index must never describe the new data
  try {
    data.commit();
    write_file(bundle_index_path(prefix), serialize_sorted_table(index));
  } catch (const RunError&) {
    remove_bundle(prefix);
    throw;
  }
}

void remove_bundle(const fs::path& prefix) {
  std::error_code ignored;
  fs::remove(bundle_index_path(prefix), ignored);
  fs::remove(shard_path(prefix, 0, 1), ignored);
}

}  // namespace cnnbench::formats

#include "formats/sorted_table.h"

#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <memory>

#include "base/format.h"
#include "base/text.h"
#include "formats/bytes.h"
#include "formats/protobuf.h"

// The file is data blocks, a block that lists where those are, and a footer that says where that one is.

namespace cnnbench {
namespace {

using leveldb::Slice;
using leveldb::Status;

constexpr size_t kFooterBytes = 48;
constexpr size_t kBlockTrailerBytes = 5;  // the kind of compression, and a checksum
constexpr std::string_view kMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";
constexpr size_t kBlockBytes = 262144;  // as TensorFlow's

class MemoryReader final : public leveldb::RandomAccessFile {
 public:
  explicit MemoryReader(std::string_view bytes) : bytes_(bytes) {}

  Status Read(uint64_t offset, size_t count, Slice* result, char* /*scratch*/) const override {
    const std::string_view part = offset > bytes_.size() ? "" : bytes_.substr(offset, count);
    *result = Slice(part.data(), part.size());
    return Status::OK();
  }

 private:
  std::string_view bytes_;
};

struct MemoryWriter final : leveldb::WritableFile {
  Status Append(const Slice& data) override {
    bytes.append(data.data(), data.size());
    return Status::OK();
  }
  Status Close() override { return Status::OK(); }
  Status Flush() override { return Status::OK(); }
  Status Sync() override { return Status::OK(); }

  std::string bytes;
};

// Reads a block's offset and size, and cuts `unclaimed`, the end of `file`, down to what follows the block.
std::string_view claim_block(WireReader& handle, std::string_view file, std::string_view& unclaimed) {
  const uint64_t offset = handle.read_varint();
  const uint64_t size = handle.read_varint();
  if (offset < file.size() - unclaimed.size() || offset > file.size() || size > file.size() ||
      offset + size + kBlockTrailerBytes > file.size()) {
    throw FormatError(formatted("it has no room for a block of {} bytes at byte {}", size, offset));
  }
  if (file[offset + size] != 0) {
    throw FormatError(formatted("its block at byte {} is compressed or damaged", offset));
  }
  unclaimed = file.substr(offset + size);
  return file.substr(offset, size);
}

// LevelDB allocates whatever size a block claims before it looks at the file, so the claims are checked
// first.
void check_block_sizes(std::string_view file) {
  if (file.size() < kFooterBytes || !file.ends_with(kMagic)) {
    throw FormatError("it does not end as an index does, so it is cut short or is another kind of file");
  }
  WireReader footer(file.substr(file.size() - kFooterBytes));
  std::string_view unclaimed = file;
  claim_block(footer, file, unclaimed);  // for filters, of which TensorFlow has none
  const std::string_view list = claim_block(footer, file, unclaimed);

  // A block ends with 32-bit offsets for seeking, and their count.
  const uint64_t offsets = list.size() < 4 ? 0 : load_little_endian<uint32_t>(list.substr(list.size() - 4));
  if (4 * (offsets + 1) > list.size()) {
    throw FormatError("its list of blocks is damaged");
  }
  // LevelDB starts at the first of those offsets, and the loop below at 0.
  const size_t entry_bytes = list.size() - 4 * (offsets + 1);
  if (load_little_endian<uint32_t>(list.substr(entry_bytes)) != 0) {
    throw FormatError("its list of blocks starts in the wrong place");
  }
  unclaimed = file;
  for (WireReader entries(list.substr(0, entry_bytes)); !entries.at_end();) {
    entries.read_varint();  // how much of the key repeats the one before
    const uint64_t key_bytes = entries.read_varint();
    const uint64_t value_bytes = entries.read_varint();
    entries.take(key_bytes);
    WireReader handle(entries.take(value_bytes));
    claim_block(handle, file, unclaimed);
  }
}

void check(const Status& status) {
  if (!status.ok()) {
    throw FormatError("it is damaged (" + status.ToString() + ")");
  }
}

}  // namespace

SortedTable parse_sorted_table(std::string_view bytes) {
  check_block_sizes(bytes);
  MemoryReader file(bytes);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  check(leveldb::Table::Open(options, &file, bytes.size(), &opened));
  const std::unique_ptr<leveldb::Table> owner(opened);

  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> entry(owner->NewIterator(reading));
  constexpr size_t kBytesPerEntry = 128;  // for the map's node
  SortedTable table;
  size_t unpacked = 0;
  for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
    unpacked += entry->key().size() + entry->value().size() + kBytesPerEntry;
    if (unpacked > kMaxTableBytes) {
      throw FormatError("its entries are over the limit of " + format_bytes(kMaxTableBytes));
    }
    table.emplace_hint(table.end(), entry->key().ToString(), entry->value().ToString());
  }
  check(entry->status());
  return table;
}

std::string serialize_sorted_table(const SortedTable& table) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;
  options.block_size = kBlockBytes;
  MemoryWriter file;
  leveldb::TableBuilder builder(options, &file);
  for (const auto& [key, value] : table) {
    builder.Add(key, value);
  }
  check(builder.Finish());
  return std::move(file.bytes);
}

}  // namespace cnnbench

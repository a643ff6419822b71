#include "formats/sorted_table.h"

#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table_builder.h>

#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "formats/bytes.h"
#include "formats/protobuf.h"
#include "formats/tfrecord.h"

// The file is data blocks, a block that lists where those are, and a footer that says where that one is.
// LevelDB writes it, but does not read it here: it allocates whatever size a block claims, and a key's length
// can overflow its bounds check.

namespace cnnbench {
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

}  // namespace cnnbench

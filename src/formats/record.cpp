#include "formats/record.h"

#include "base/format.h"
#include "base/text.h"
#include "formats/input_file.h"

namespace cnnbench {

RunError RecordPlace::error(std::string_view cause, std::string_view remedy) const {
  return RunError{formatted("'{}'{}{}: {}. {}", file, number > 0 ? formatted(", record {}", number) : "",
                            offset ? formatted(" at byte {}", *offset) : "", cause, remedy)};
}

void read_if_deferred(Record& record) {
  if (!record.deferred) {
    return;
  }
  const InputFile file(record.place.file);
  if (file.size() > kMaxRecordBytes) {
    throw record.place.error(
        formatted("its {} bytes are over the limit of {}", file.size(), format_bytes(kMaxRecordBytes)),
        "Store a smaller image.");
  }
  record.bytes = file.read_string(0, file.size());
  record.deferred = false;
}

}  // namespace cnnbench

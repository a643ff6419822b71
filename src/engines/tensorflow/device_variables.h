#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "engines/tensorflow/op_writer.h"
#include "engines/tensorflow/session.h"
#include "graph/graph.h"

namespace cnnbench::engines::tensorflow {

// A tensor that stays in TensorFlow from one run to the next, as one of its variables.
struct DeviceVariable {
  // Those of one kind are fetched together.
  enum class Kind : uint8_t { kVariable, kInput, kGradient };

  Kind kind = Kind::kVariable;
  Shape shape;
  DataType type = DataType::kFloat;  // inside; it is written and read in fp32
  bool is_resource = true;           // or else one of TensorFlow 1's reference variables
  Output handle;

  // Each adds an op, which waits for those in `after`.
  Output read(OpWriter& ops, const Operations& after = {}) const;
  TF_Operation* assign(OpWriter& ops, Output value, const Operations& after = {}) const;
};

// The device variables of one session. Running it once for each would have TensorFlow optimize the graph as
// often, so writes wait for flush(), and a read fetches all of its kind.
class DeviceVariables {
 public:
  DeviceVariables(Session& session, OpWriter& ops, bool resource_variables)
      : session_(session), ops_(ops), resource_variables_(resource_variables) {}

  // Each starts as zeros.
  const DeviceVariable& add(DeviceVariable::Kind kind, const Shape& shape, DataType type = DataType::kFloat);
  // Added if its name is new. Throws a GraphError if it is known with another shape.
  const DeviceVariable& variable(const std::string& name, const Shape& shape);
  bool has_variable(const std::string& name) const { return variables_.contains(name); }

  void write(const DeviceVariable& tensor, std::span<const std::byte> bytes);
  void read(const DeviceVariable& tensor, std::span<std::byte> bytes);
  // Comes before each run of the session that uses any of them.
  void flush();

  // Changes whenever a variable may have.
  uint64_t version() const { return version_; }
  void note_change() { ++version_; }

 private:
  struct Entry : DeviceVariable {
    Output feed;
    TF_Operation* load = nullptr;
    Output fetch;
    bool loaded = false;
    mutable std::optional<Tensor> written;  // and not yet loaded
    mutable std::optional<Tensor> fetched;
  };

  const DeviceVariable& add_entry(const std::string& scope, const DeviceVariable& tensor);
  void fetch_all(DeviceVariable::Kind kind);

  Session& session_;
  OpWriter& ops_;
  bool resource_variables_;
  std::deque<Entry> entries_;
  std::map<std::string, const DeviceVariable*> variables_;
  uint64_t version_ = 0;
};

}  // namespace cnnbench::engines::tensorflow

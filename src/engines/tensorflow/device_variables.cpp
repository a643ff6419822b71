#include "engines/tensorflow/device_variables.h"

#include <cstring>
#include <utility>
#include <vector>

#include "base/text.h"
#include "graph/ops/rules.h"

namespace cnnbench::engines::tensorflow {

Output DeviceVariable::read(OpWriter& ops, const Operations& after) const {
  return is_resource ? ops.add("ReadVariableOp", {handle}, {{"dtype", type}}, after)
                     : ops.add("Identity", {handle}, {}, after);
}

TF_Operation* DeviceVariable::assign(OpWriter& ops, Output value, const Operations& after) const {
  return ops.add(is_resource ? "AssignVariableOp" : "Assign", {handle, value}, {}, after).operation;
}

const DeviceVariable& DeviceVariables::add_entry(const std::string& scope, const DeviceVariable& tensor) {
  Entry entry{tensor};
  ops_.enter(scope);
  const std::string shared_name = std::to_string(entries_.size());
  entry.handle =
      ops_.add(entry.is_resource ? "VarHandleOp" : "VariableV2", {},
               {{"dtype", entry.type}, {"shape", entry.shape}, {"shared_name", shared_name.c_str()}});
  ops_.enter(scope + "/host");
  entry.feed = ops_.placeholder(DataType::kFloat, entry.shape);
  entry.load = entry.assign(ops_, ops_.cast(entry.feed, DataType::kFloat, entry.type));
  entry.fetch = ops_.cast(entry.read(ops_), entry.type, DataType::kFloat);
  return entries_.emplace_back(std::move(entry));
}

// A resource takes over the tensor that is assigned to it, where the older kind would copy it.
const DeviceVariable& DeviceVariables::add(DeviceVariable::Kind kind, const Shape& shape, DataType type) {
  return add_entry(kind == DeviceVariable::Kind::kInput ? "input" : "kept",
                   {.kind = kind, .shape = shape, .type = type});
}

const DeviceVariable& DeviceVariables::variable(const std::string& name, const Shape& shape) {
  if (!has_variable(name)) {
    variables_[name] = &add_entry("v/" + name, {.shape = shape, .is_resource = resource_variables_});
  }
  const DeviceVariable& known = *variables_[name];
  if (known.shape != shape) {
    throw GraphError(formatted("variable '{}' is {} in one program and {} in another", name,
                               known.shape.to_string(), shape.to_string()));
  }
  return known;
}

void DeviceVariables::write(const DeviceVariable& tensor, std::span<const std::byte> bytes) {
  static_cast<const Entry&>(tensor).written.emplace(TensorType{tensor.shape}, bytes);
  if (tensor.kind == DeviceVariable::Kind::kVariable) {
    note_change();
  }
}

void DeviceVariables::read(const DeviceVariable& tensor, std::span<std::byte> bytes) {
  const auto& entry = static_cast<const Entry&>(tensor);
  if (!entry.written && !entry.loaded) {
    std::memset(bytes.data(), 0, bytes.size());
    return;
  }
  if (!entry.written && !entry.fetched) {
    fetch_all(entry.kind);
  }
  const Tensor& newest = entry.written ? *entry.written : entry.fetched.value();
  std::memcpy(bytes.data(), newest.bytes().data(), bytes.size());
}

void DeviceVariables::fetch_all(DeviceVariable::Kind kind) {
  Request request;
  std::vector<Entry*> wanted;
  for (Entry& entry : entries_) {
    if (entry.kind == kind && entry.loaded) {
      wanted.push_back(&entry);
      request.fetches.push_back(entry.fetch);
    }
  }
  Reply reply = session_.run(request);
  for (size_t index = 0; index < wanted.size(); ++index) {
    wanted[index]->fetched = std::move(reply.fetched[index]);
  }
}

void DeviceVariables::flush() {
  Request request;
  for (Entry& entry : entries_) {
    entry.fetched.reset();
    if (!entry.loaded && !entry.written) {
      entry.written.emplace(TensorType{entry.shape});
    }
    if (entry.written) {
      request.feed(entry.feed, *entry.written);
      request.targets.push_back(entry.load);
    }
  }
  if (request.targets.empty()) {
    return;
  }
  session_.run(request);
  for (Entry& entry : entries_) {
    entry.written.reset();
    entry.loaded = true;
  }
}

}  // namespace cnnbench::engines::tensorflow

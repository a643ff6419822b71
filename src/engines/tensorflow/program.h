#pragma once

#include <memory>

#include "engines/registry.h"
#include "engines/tensorflow/device_variables.h"
#include "engines/tensorflow/op_writer.h"
#include "engines/tensorflow/session.h"

namespace cnnbench::engines::tensorflow {

// What the programs of one engine share.
struct Runtime {
  Runtime(const EngineConfig& engine, int threads)
      : config(engine),
        session(session_config(engine, threads)),
        ops(session.graph(), device_name(engine)),
        stored(session, ops, engine.tensorflow.resource_variables) {}

  EngineConfig config;
  Session session;
  OpWriter ops;
  DeviceVariables stored;
};

// Adds the graph to the runtime's, which must outlive the program.
std::unique_ptr<Program> make_program(Runtime& runtime, const Graph& graph);

}  // namespace cnnbench::engines::tensorflow

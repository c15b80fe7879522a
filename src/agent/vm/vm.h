// The virtual machine, which runs the whole language and holds the script's globals.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "agent/vm/environment.h"
#include "agent/vm/value.h"
#include "base/result.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class Vm {
 public:
  // Checks the plan's globals and bytecode. The plan and the environment must outlive the VM.
  static Result<std::unique_ptr<Vm>> create(const wire::Plan& plan, Environment& environment);
  virtual ~Vm() = default;

  // Runs one handler to its end, or to the error that no `try` caught.
  virtual std::optional<HandlerError> run(const wire::Handler& handler, Event& event) = 0;

  // Prints for a handler that ran in the kernel. `format` counts as ir::Program::formats does.
  virtual Status print(uint32_t format, std::span<const Value> arguments) = 0;

  // These move globals between the VM and BPF maps. The first three fail on a full array.
  virtual Status store(uint32_t global, const Key& key, const Value& value) = 0;
  virtual Status increase(uint32_t global, const Key& key, int64_t amount) = 0;
  virtual Status merge(uint32_t global, const Key& key, const Samples& samples) = 0;
  virtual void clear(uint32_t global) = 0;
  // Visits each entry of a global that holds numbers or strings. A scalar has one.
  virtual void for_each(uint32_t global,
                        const std::function<void(const Key&, const Value&)>& visit) const = 0;
};

}  // namespace boardtap::agent

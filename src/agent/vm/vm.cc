#include "agent/vm/vm.h"

#include <utility>

#include "agent/vm/errors.h"
#include "agent/vm/interpreter.h"
#include "agent/vm/printf.h"
#include "agent/vm/text.h"
#include "agent/vm/verify.h"
#include "base/clock.h"

namespace boardtap::agent {
namespace {

using wire::Type;

Error misfit(const char* what, uint32_t index) {
  return {std::string("the plan is damaged: the kernel's data does not fit ") + what + " " +
          std::to_string(index)};
}

Status fitted(const Table& table, bool did) {
  if (did) return ok();
  HandlerError error = array_full(table.global(), wire::kNoPlace);
  return Error{std::move(error.message), std::move(error.advice)};
}

class Machine final : public Vm {
 public:
  explicit Machine(LoadedPlan loaded) : loaded_(std::move(loaded)) {}

  std::optional<HandlerError> run(const wire::Handler& handler, Event& event) override {
    if (handler.function >= loaded_.plan.bytecode.functions.size()) return std::nullopt;
    loaded_.environment.enter(event);
    return interpret(loaded_, handler, event);
  }

  Status print(uint32_t format, std::span<const Value> arguments) override {
    if (format >= loaded_.formats.size() ||
        arguments.size() != loaded_.formats[format].arguments.size()) {
      return misfit("format", format);
    }
    loaded_.environment.print(render(loaded_.formats[format], arguments.data()));
    return ok();
  }

  Status store(uint32_t global, const Key& key, const Value& value) override {
    Table* table = table_for(global, key);
    if (table == nullptr || table->global().type == Type::Stat) return misfit("global", global);
    Value stored = value;
    cut(stored.text, loaded_.plan.limits.string_size - 1);
    return fitted(*table, table->store(key.data(), stored));
  }

  Status increase(uint32_t global, const Key& key, int64_t amount) override {
    Table* table = table_for(global, key);
    if (table == nullptr || table->global().type != Type::Long) return misfit("global", global);
    return fitted(*table, table->increase(key.data(), amount));
  }

  Status merge(uint32_t global, const Key& key, const Samples& samples) override {
    Table* table = table_for(global, key);
    if (table == nullptr) return misfit("global", global);
    if (samples.count == 0) return ok();
    const wire::Global& declared = table->global();
    if (declared.extreme != wire::Extreme::None) {
      const bool is_maximum = declared.extreme == wire::Extreme::Maximum;
      const Entry* old = table->find(key.data());
      const bool passes = old == nullptr || (is_maximum ? samples.max > old->value.number
                                                        : samples.min < old->value.number);
      return passes ? store(global, key, {is_maximum ? samples.max : samples.min}) : ok();
    }
    // Samples holds no squares, so a statistic with a variance cannot be gathered in the kernel.
    if (declared.type != Type::Stat || declared.variance || samples.count < 0 ||
        samples.buckets.size() != buckets_before(declared, declared.histograms.size())) {
      return misfit("global", global);
    }
    return fitted(*table, table->merge(key.data(), samples));
  }

  void clear(uint32_t global) override {
    if (global < loaded_.tables.size()) loaded_.tables[global]->clear();
  }

  void for_each(uint32_t global,
                const std::function<void(const Key&, const Value&)>& visit) const override {
    if (global >= loaded_.tables.size()) return;
    const Table& table = *loaded_.tables[global];
    Key key(table.global().keys.size());
    for (const Entry& entry : table.entries()) {
      for (size_t i = 0; i < key.size(); ++i) key[i] = table.key_of(entry, i);
      visit(key, entry.value);
    }
  }

 private:
  // Null unless there is such a global, with that many keys.
  Table* table_for(uint32_t global, const Key& key) {
    if (global >= loaded_.tables.size()) return nullptr;
    Table* table = loaded_.tables[global].get();
    return table->global().keys.size() == key.size() ? table : nullptr;
  }

  LoadedPlan loaded_;
};

}  // namespace

Result<std::unique_ptr<Vm>> Vm::create(const wire::Plan& plan, Environment& environment) {
  LoadedPlan loaded{plan, environment};
  loaded.random_state = static_cast<uint64_t>(clock_ns(CLOCK_REALTIME));
  for (const std::string& text : plan.bytecode.formats) {
    Result<wire::Format> format = wire::parse_format(text);
    if (!format) return format.error();
    loaded.formats.push_back(std::move(*format));
  }
  BOARDTAP_TRY(verify(plan, loaded.formats));
  for (const std::string& text : plan.bytecode.patterns) {
    Result<wire::Pattern> pattern = wire::Pattern::compile(text);
    if (!pattern) return pattern.error();
    loaded.patterns.push_back(std::move(*pattern));
  }
  for (const wire::Global& global : plan.globals) {
    loaded.tables.push_back(std::make_unique<Table>(global));
  }
  return std::unique_ptr<Vm>(std::make_unique<Machine>(std::move(loaded)));
}

}  // namespace boardtap::agent

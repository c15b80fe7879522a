#include "agent/vm/system_calls.h"

#include "wire/runtime/call_text.h"

namespace boardtap::agent {

void call_name(IntrinsicCall& call) {
  const int64_t key = call.arguments[0].number;
  const wire::CallDescription* found = wire::find_call(call.hit.calls, key);
  call.result.text = found != nullptr ? found->name : wire::unknown_call_name(key);
}

// Of calls that share a name, such as getuid and getuid32, programs make the later one.
void call_number(IntrinsicCall& call) {
  call.result.number = -1;
  for (const wire::CallDescription& each : call.hit.calls.calls) {
    if (each.key < wire::kCompatCall && each.name == call.arguments[0].text) {
      call.result.number = each.key;
    }
  }
}

void call_text(IntrinsicCall& call) {
  const Value* next = call.arguments;
  const wire::CallDescription* found = wire::find_call(call.hit.calls, (next++)->number);
  const int64_t argument = (next++)->number;
  wire::CallValues values;
  for (int64_t& word : values.words) word = (next++)->number;
  values.result = (next++)->number;
  for (std::string_view& slot : values.slots) slot = (next++)->text;
  if (found == nullptr || argument >= std::ssize(found->arguments)) return;
  call.result.text = argument < 0 ? wire::arguments_text(call.hit.calls, *found, values)
                                  : wire::argument_text(call.hit.calls, *found,
                                                        static_cast<size_t>(argument), values);
}

}  // namespace boardtap::agent

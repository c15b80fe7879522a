#include "wire/protocol/messages.h"

#include "wire/protocol/codec.h"

namespace boardtap::wire {

std::string encode_message(const ToAgent& message) { return encode(message); }
std::string encode_message(const ToHost& message) { return encode(message); }
Result<ToAgent> decode_to_agent(std::string_view payload) { return decode<ToAgent>(payload); }
Result<ToHost> decode_to_host(std::string_view payload) { return decode<ToHost>(payload); }

}  // namespace boardtap::wire

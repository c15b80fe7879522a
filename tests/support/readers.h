// Reads boardtap's reports, and its exports through the programs that they are for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/command.h"

namespace boardtap::test {

// The values of a JSON object. Those of an object within it are "outer.inner", an array's are
// joined by commas, and a string's escapes are undone.
using Row = std::map<std::string, std::string>;

// The lines of `boardtap report --json PATH OPTIONS...` whose "type" is `type`.
std::vector<Row> report_rows(const std::string& path, const std::string& type,
                             const Words& options = {});

// The values of `keys` in each row, between spaces.
Words columns(const std::vector<Row>& rows, const Words& keys);

// Exports `path` as `format`, beside it, and returns what the reader prints for that.
Outcome read_export(const std::string& path, const std::string& format, const Words& options = {});

// Expects babeltrace2, trace-cmd and protoc each to find the events that the report has, with the
// same times, CPUs, threads and fields.
void expect_exports_agree(const std::string& path);

}  // namespace boardtap::test

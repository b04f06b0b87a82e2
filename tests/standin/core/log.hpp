#pragma once

#include <string>

// NCCL's debug output, in its shape and under its settings.
namespace standin {

// Lines take the form of this version.
void set_log_version(int version);
// `subsystems` is a list such as "INIT,NET".
void info(const char* subsystems, const std::string& message);
// Returns `code`.
int warn(int code, const std::string& message, const std::string& place = "enqueue.cc:100");
const char* last_warning();

}  // namespace standin

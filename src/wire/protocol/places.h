// Where on a board boardtap may keep its folder, in the order in which they are tried.
#pragma once

namespace boardtap::wire {

// One that starts with '$' is the value of that variable.
inline constexpr const char* kPlaces[] = {
    "$TMPDIR", "/tmp", "/var/tmp", "/dev/shm", "/run", "/data/local/tmp", "$HOME", "/dev"};

}  // namespace boardtap::wire

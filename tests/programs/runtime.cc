// Uses the shared C++ library, threads and exceptions, and prints the size of a pointer.
#include <cstdio>
#include <future>
#include <stdexcept>
#include <string>

int main() {
  try {
    std::async(std::launch::async, [] {
      throw std::runtime_error(std::to_string(sizeof(void*)));
    }).get();
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
  }
}
